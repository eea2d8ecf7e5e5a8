//! Compares what one request costs, route by route.

use super::{Comparison, Difference, Figure, Run};
use crate::analysis::digest::{Route, Spent};
use crate::analysis::{Grouping, Place, Tally};
use crate::memory::{self, Grow};
use crate::profile::LabelsId;
use crate::sort;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::LazyCell;

/// One request's cost follows the last one's, so their mean is never surer than this share of it.
const DRIFT: f64 = 0.015;
/// How far off a lone request's cost may be.
const LONE_VARIATION: f64 = 0.5;
/// Two mixes of routes differ if this share of the work would have to move between them.
const OTHER_MIX: f64 = 0.02;
/// How many routes that may be noise are looked at line by line.
const MOST_EXAMINED: usize = 10;
/// A route's formats share their samples' labels. So lines vouch for a route only if it changed by
/// this share of their change.
const LEAST_OF_LINES: f64 = 0.5;
/// Fewer routes say nothing of the speed of the machine.
const LEAST_FOR_PACE: usize = 3;

pub struct RouteChange {
    pub name: String,
    pub is_test: bool,
    /// In one request's seconds, without its waits for the GVL or a CPU.
    pub difference: Difference,
    /// On each side, the requests in a run and the queries in a request.
    pub counts: [f64; 2],
    pub queries: [Option<f64>; 2],
    /// The counts of one request that are higher in every later run than in any earlier one.
    pub grown: Vec<GrownCount>,
    /// What a request would cost had it gained as the other routes did, if its lines grew instead.
    pub expected: Option<f64>,
}

pub struct GrownCount {
    pub noun: &'static str,
    /// Picks this count's part of a route's lines.
    pub is_its: fn(&Spent) -> bool,
    /// The highest run before, and the lowest after.
    pub before: f64,
    pub after: f64,
}

struct Count {
    noun: &'static str,
    of: fn(&Cost) -> Option<f64>,
    is_its: fn(&Spent) -> bool,
    /// The least growth that is no accident.
    least: f64,
}

const QUERIES: Count = Count {
    noun: "queries",
    of: |it| it.queries,
    is_its: |it| matches!(it, Spent::Queries(_)),
    least: 0.5,
};
const ALLOCATIONS: Count = Count {
    noun: "allocations",
    of: |it| it.allocations,
    is_its: |it| *it == Spent::Objects,
    least: 1000.0,
};

impl Count {
    /// The highest of some runs and the lowest of others. No runs have a count of zero.
    fn gap(&self, low: &[Cost], high: &[Cost]) -> Option<(f64, f64)> {
        let all = |runs: &[Cost]| runs.iter().map(self.of).collect::<Option<Vec<_>>>();
        let highest = all(low)?.into_iter().fold(0.0, f64::max);
        Some((highest, all(high)?.into_iter().reduce(f64::min)?))
    }

    fn grown(&self, [before, after]: [&[Cost]; 2], excused: f64) -> Option<GrownCount> {
        let (before, after) = self.gap(before, after)?;
        (after - before >= self.least + excused).then_some(GrownCount {
            noun: self.noun,
            is_its: self.is_its,
            before,
            after,
        })
    }
}

impl GrownCount {
    pub fn exceeds(&self, percent: f64) -> bool {
        self.after > self.before * (1.0 + percent / 100.0)
    }
}

/// What one route's requests cost in one run.
#[derive(Clone, Copy, Default)]
struct Cost {
    is_test: bool,
    count: f64,
    mean: Tally,
    on_cpu: f64,
    queries: Option<f64>,
    allocations: Option<f64>,
}

/// By route, its cost in each run of the first side and then of the second.
pub struct Traffic {
    costs: Vec<(String, Vec<Cost>)>,
    runs_before: usize,
}

impl Traffic {
    pub fn new(sides: &[Vec<Run>; 2]) -> Self {
        let (runs, mut costs) = (
            sides.iter().flatten(),
            FxHashMap::<&str, Vec<Cost>>::default(),
        );
        for (index, run) in runs.clone().enumerate() {
            for route in run.routes {
                costs.make_room(1);
                let by_run = costs
                    .entry(&route.name)
                    .or_insert_with(|| memory::filled(Cost::default(), runs.clone().count()));
                by_run[index] = cost_of(route);
            }
        }
        let mut costs = memory::collect(costs.into_iter().map(|(name, it)| (name.to_owned(), it)));
        sort::by(&mut costs, |a, b| a.0.cmp(&b.0));
        Self {
            costs,
            runs_before: sides[0].len(),
        }
    }

    /// By run, what scales it to the first side's number of requests. None unless each run was
    /// mostly requests.
    pub fn scales(&self, sides: &[Vec<Run>; 2]) -> Option<Vec<f64>> {
        let mostly_serves = |run: &Run| {
            let on_cpu = run.work.items.iter().filter(|item| item.state.uses_cpu());
            let sign = |labels| {
                if labels == LabelsId::default() {
                    -1.0
                } else {
                    1.0
                }
            };
            on_cpu
                .map(|item| sign(item.labels) * item.tally.amount)
                .sum::<f64>()
                >= 0.0
        };
        let runs = sides.iter().flatten();
        let work = Vec::from_iter((0..runs.clone().count()).map(|run| self.work(run).sum::<f64>()));
        let wanted = work[..self.runs_before].iter().sum::<f64>() / self.runs_before as f64;
        let can_scale = runs.clone().all(mostly_serves) && work.iter().all(|&it| it > 0.0);
        can_scale.then(|| work.iter().map(|it| wanted / it).collect())
    }

    /// Whether the first run of each side had its routes in the same proportions.
    pub fn has_same_mix(&self) -> bool {
        let [before, after] = [0, self.runs_before].map(|run| self.work(run).sum::<f64>());
        let pairs = self.work(0).zip(self.work(self.runs_before));
        pairs
            .map(|(old, new)| (new / after - old / before).abs())
            .sum::<f64>()
            <= 2.0 * OTHER_MIX
    }

    /// The mean seconds, in a later run, of the routes that no earlier run has.
    pub fn new_work(&self) -> f64 {
        let halves = self.costs.iter().map(|it| it.1.split_at(self.runs_before));
        let new = halves.filter(|(before, _)| before.iter().all(|it| it.count == 0.0));
        let mean = |runs: &[Cost]| {
            runs.iter().map(|it| it.count * it.mean.amount).sum::<f64>() / runs.len() as f64
        };
        new.map(|(_, after)| mean(after)).sum()
    }

    /// Whichever test first needs some code pays for loading it. So as many objects as other tests
    /// lost may only have moved.
    fn objects_lost_by_tests(&self) -> f64 {
        let lost = self.costs.iter().filter_map(|(_, costs)| {
            let (before, after) = costs.split_at(self.runs_before);
            let after = Vec::from_iter(after.iter().copied().filter(|it| it.count > 0.0));
            let (after, before) = ALLOCATIONS
                .gap(&after, before)
                .filter(|_| before[0].is_test)?;
            Some(before - after).filter(|&lost| lost >= ALLOCATIONS.least)
        });
        lost.sum()
    }

    /// Those that half of each side's runs have, by how much of the time their change makes.
    pub fn changes(&self, comparison: &Comparison) -> Vec<RouteChange> {
        let lost = self.objects_lost_by_tests();
        let mut changes = memory::collect(self.costs.iter().filter_map(|(name, costs)| {
            let halves = <[_; 2]>::from(costs.split_at(self.runs_before));
            let [before, after] = [0, 1].map(|side| {
                let runs = halves[side].iter().zip(&comparison.sides[side]);
                let figure = |(cost, run): (&Cost, &Run)| Figure {
                    tally: cost.mean,
                    adjusted: cost.mean.amount - cost.on_cpu * (1.0 - run.slowness.recip()),
                };
                let own = runs.filter(|it| it.0.count > 0.0);
                let own: (Vec<_>, Vec<_>) = own.map(|it| (*it.0, figure(it))).unzip();
                (2 * own.0.len() >= halves[side].len()).then_some(own)
            });
            let (before, after) = before.zip(after)?;
            let own = [&*before.0, &*after.0];
            let mean = |runs: &[Cost], of: fn(&Cost) -> Option<f64>| {
                Some(runs.iter().map(of).sum::<Option<f64>>()? / runs.len() as f64)
            };
            let is_test = own[0][0].is_test;
            let grown = [
                QUERIES.grown(own, 0.0),
                ALLOCATIONS.grown(own, f64::from(is_test) * lost),
            ];
            Some(RouteChange {
                grown: grown.into_iter().flatten().collect(),
                is_test,
                expected: None,
                name: name.clone(),
                difference: Difference::new([&before.1, &after.1], self.costs.len()),
                counts: halves.map(|runs| mean(runs, |it| Some(it.count)).unwrap_or(0.0)),
                queries: own.map(|runs| mean(runs, |it| it.queries)),
            })
        }));
        let size = |it: &RouteChange| it.counts[0] * it.difference.change.amount().abs();
        sort::descending(&mut changes, size);
        let changed = LazyCell::new(|| {
            [Grouping::App, Grouping::Method].map(|grouping| {
                let rows = comparison.by(grouping, false).into_iter();
                (
                    grouping,
                    rows.filter(|it| !it.1.is_noise()).map(|it| it.0).collect(),
                )
            })
        });
        let unsure = changes.iter_mut().filter(|it| it.difference.is_noise());
        for route in unsure.take(MOST_EXAMINED) {
            route.difference.real = change_in_lines(comparison, route, &*changed);
        }
        if let Some(pace) = usual_ratio(&changes).filter(|&it| it < 1.0) {
            let expected = |it: &RouteChange| pace * it.difference.change.before.amount;
            let behind = changes
                .iter_mut()
                .filter(|it| it.difference.change.after.amount > expected(it));
            for route in behind.take(MOST_EXAMINED) {
                let has_grown = sure_changes(comparison, route, &*changed)
                    .iter()
                    .flatten()
                    .any(|&it| it > 0.0);
                route.expected = has_grown.then(|| expected(route));
            }
        }
        sort::by_key(&mut changes, |it| it.difference.is_noise());
        changes
    }

    /// By route, what a run's requests would have cost at that route's mean over all runs.
    fn work(&self, run: usize) -> impl Iterator<Item = f64> {
        self.costs.iter().map(move |(_, costs)| {
            let seconds: f64 = costs.iter().map(|it| it.count * it.mean.amount).sum();
            costs[run].count * seconds / costs.iter().map(|it| it.count).sum::<f64>()
        })
    }
}

impl Comparison<'_> {
    /// A comparison of the samples of that route's mean request.
    fn of_one_request(&self, route: &RouteChange) -> Self {
        self.with_runs(|run| {
            let (its, labels) = (run.route(&route.name)?, &run.work.profile.labels);
            let name = labels.request_name(its.labels);
            let mut part =
                run.only(|item| name.is_some() && labels.request_name(item.labels) == name);
            part.scale_by((run.scale * its.count).recip());
            Some(part)
        })
    }
}

/// How many times as much the middle route costs as it did. A faster machine lowers them all.
fn usual_ratio(routes: &[RouteChange]) -> Option<f64> {
    let ratio =
        |it: &RouteChange| it.difference.change.after.amount / it.difference.change.before.amount;
    let mut ratios = Vec::from_iter(routes.iter().map(ratio).filter(|it| it.is_normal()));
    ratios.sort_unstable_by(f64::total_cmp);
    (ratios.len() >= LEAST_FOR_PACE).then(|| ratios[(ratios.len() - 1) / 2])
}

/// The lines, and the methods, that changed for sure in the whole comparison.
type Changed = [(Grouping, FxHashSet<Place>)];

/// For each grouping, the sure changes in one request of the route.
fn sure_changes(comparison: &Comparison, route: &RouteChange, changed: &Changed) -> Vec<Vec<f64>> {
    if changed.iter().all(|it| it.1.is_empty()) {
        return Vec::new();
    }
    let one_request = comparison.of_one_request(route);
    Vec::from_iter(changed.iter().map(|(grouping, places)| {
        let rows = one_request.by(*grouping, false).into_iter();
        Vec::from_iter(rows.filter(|it| places.contains(&it.0)).map(|it| it.1.real))
    }))
}

/// A few requests, or uneven ones, say little by their costs, but their samples may. This is how
/// much of one request's change is sure from its lines or methods.
fn change_in_lines(comparison: &Comparison, route: &RouteChange, changed: &Changed) -> f64 {
    let seen = route.difference.change.amount();
    let all = sure_changes(comparison, route, changed).into_iter();
    match all
        .map(|it| it.iter().sum::<f64>() * seen.signum())
        .fold(0.0, f64::max)
    {
        lines if seen.abs() < LEAST_OF_LINES * lines => 0.0,
        lines => lines.min(seen.abs()) * seen.signum(),
    }
}

fn cost_of(route: &Route) -> Cost {
    let [mean, squared] = [route.cost, route.cost_squared].map(|it| it.get().unwrap_or(0.0));
    let variance = match route.records {
        1 => (LONE_VARIATION * mean).powi(2),
        records => (squared - mean * mean).max(0.0) / (records - 1) as f64,
    };
    Cost {
        is_test: route.is_test,
        count: route.count,
        mean: Tally::new(mean, variance + (DRIFT * mean).powi(2)),
        on_cpu: route.seconds_in(&["running", "gc", "native"]) / route.count,
        queries: (route.queries.get()).filter(|_| route.queries.count == route.count),
        allocations: route.allocations.get(),
    }
}
