//! Finds how fast the machine ran each profile. It slows all methods alike, and a change to the
//! code only some.

use super::Run;
use crate::analysis::{Grouping, Scope, Tally, rank};
use crate::profile::State;
use crate::rows::Rows;
use crate::{memory, sort};

/// The least evidence that the machine's speed changed: this many methods with this many samples,
const LEAST_METHODS: usize = 8;
const LEAST_SAMPLES: f64 = 15.0;
/// and these shares of the methods and of the time that changed alike.
const ALIKE_METHODS: f64 = 0.75;
const ALIKE_TIME: f64 = 0.5;
/// A machine doesn't slow every kind of code quite alike. They may differ by this share of the
/// change, and by that share of their time.
const UNEVENNESS: f64 = 0.3;
const JITTER: f64 = 0.02;
/// A smaller change isn't worth a remark, and a larger one isn't put down to the machine.
const LEAST_CHANGE: f64 = 1.03;
const MOST_CHANGE: f64 = 1.7;
/// With fewer objects a second than this, their count says nothing of how much work there was.
const LEAST_OBJECTS: f64 = 50_000.0;

/// Most methods took `ratio` times as long after as before.
#[derive(Clone, Copy)]
pub struct Shift {
    pub ratio: f64,
    /// The same Ruby allocated as many objects, so the work was the same.
    pub is_machine: bool,
}

/// Sets each run's `slowness`.
pub fn allow_for(sides: &mut [Vec<Run>; 2]) -> Option<Shift> {
    let groupings = [Grouping::App, Grouping::Method].into_iter();
    let (times, means) = groupings
        .map(|by| times_by_method(sides, by))
        .find(|(_, means)| {
            means[0].iter().filter(|it| is_well_sampled(it)).count() >= LEAST_METHODS
        })?;
    let ratio = common_ratio(&means[0], &means[1]).filter(|it| it.max(it.recip()) >= LEAST_CHANGE);
    let shift = ratio.map(|ratio| Shift {
        ratio,
        is_machine: is_same_work(sides, ratio),
    });
    let of_sides = [
        1.0,
        shift.filter(|it| it.is_machine).map_or(1.0, |it| it.ratio),
    ];
    for (side, runs) in sides.iter_mut().enumerate() {
        for (run, times) in runs.iter_mut().zip(&times[side]) {
            run.slowness = of_sides[side] * common_ratio(&means[side], times).unwrap_or(1.0);
        }
    }
    shift
}

type Times = Vec<Tally>;

/// Each method's running time, by side and run, and each side's mean.
fn times_by_method(sides: &[Vec<Run>; 2], grouping: Grouping) -> ([Vec<Times>; 2], [Times; 2]) {
    let mut methods = Rows::default();
    let mut of_run = |run: &Run| {
        let running = run
            .work
            .filter_map(|item| (item.state == State::Running).then_some(item));
        let rows = rank(&running, grouping).into_iter();
        memory::collect(rows.map(|row| (methods.index(row.place.stable(false)), row.own)))
    };
    let rows = sides
        .each_ref()
        .map(|runs| Vec::from_iter(runs.iter().map(&mut of_run)));
    let sum = |runs: &[Vec<(u32, Tally)>]| {
        let mut times = memory::filled(Tally::default(), methods.len());
        for &(method, mut tally) in runs.iter().flatten() {
            tally.scale((runs.len() as f64).recip());
            times[method as usize] += tally;
        }
        times
    };
    let times = rows
        .each_ref()
        .map(|runs| runs.chunks(1).map(sum).collect());
    (times, rows.each_ref().map(|runs| sum(runs)))
}

fn is_well_sampled(time: &Tally) -> bool {
    time.amount > 0.0 && time.amount.powi(2) >= LEAST_SAMPLES * time.variance
}

/// How many times as long most methods took, if they did change alike.
fn common_ratio(before: &[Tally], after: &[Tally]) -> Option<f64> {
    let pairs = || before.iter().zip(after);
    let known = || pairs().filter(|(old, new)| is_well_sampled(old) || is_well_sampled(new));
    let mut ratios = memory::collect(known().map(|(old, new)| new.amount / old.amount));
    sort::by(&mut ratios, f64::total_cmp);
    let median = *ratios.get(ratios.len() / 2)?;
    let is_alike = |(old, new): &(&Tally, &Tally)| {
        let by_chance = 3.0 * (median * median * old.variance + new.variance).sqrt();
        let by_machine = (UNEVENNESS * median.ln().abs() + JITTER) * new.amount;
        (new.amount - median * old.amount).abs() <= by_chance + by_machine
    };
    let alike = || pairs().filter(is_alike);
    let (old, new) = alike().fold((0.0, 0.0), |sums, (old, new)| {
        (sums.0 + old.amount, sums.1 + new.amount)
    });
    let is_common = known().filter(is_alike).count() as f64 >= ALIKE_METHODS * ratios.len() as f64
        && old >= ALIKE_TIME * before.iter().map(|it| it.amount).sum::<f64>();
    // One large method may be within its error of the rest, and still move their sum.
    let ratio = (new / old)
        .max(median.min(1.0) - JITTER)
        .min(median.max(1.0) + JITTER);
    (is_common && ratio.is_normal()).then_some(ratio)
}

fn is_same_work(sides: &[Vec<Run>; 2], ratio: f64) -> bool {
    let set_up = |run: &Run| {
        let meta = &run.work.profile.meta;
        Some((meta.vm.as_ref()?.yjit, meta.roots.ruby_version.clone()))
    };
    let first = set_up(&sides[0][0]);
    let [before, after] = sides.each_ref().map(|runs| {
        let objects =
            |run: &Run| Some(run.work.profile.meta.vm.as_ref()?.allocations as f64 * run.scale);
        runs.iter().filter_map(objects).sum::<f64>() / runs.len() as f64
    });
    sides.iter().flatten().all(|run| set_up(run) == first)
        && before >= LEAST_OBJECTS * sides[0][0].work.within(Scope::Cpu).total().amount
        && ratio.max(ratio.recip()) <= MOST_CHANGE
        && (after / before).ln().abs() <= UNEVENNESS * ratio.ln().abs()
}
