//! Compares two sides, each of one or more runs of the same code.

mod change;
mod lines;
mod machine;
mod routes;
mod run;

pub use change::{Change, Difference};
pub use machine::Shift;
pub use routes::{GrownCount, RouteChange};

use super::digest::Route;
use super::{Filter, Grouping, Place, Selection, Tally, Unit, rank};
use crate::memory::{self, Grow};
use crate::profile::{Meta, Mode, State};
use crate::rows::Rows;
use crate::sort;
use change::Figure;
use routes::Traffic;
use run::Run;
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// What the runs' figures were brought to.
#[derive(Clone, Copy, PartialEq)]
pub enum Scaling {
    /// They are taken to be of the same work.
    None,
    /// The first side's length.
    Length,
    /// The first side's number of requests.
    Requests { has_same_mix: bool },
}

pub struct Comparison<'a> {
    /// Before and after. Neither is empty.
    pub sides: [Vec<Run<'a>>; 2],
    pub scaling: Scaling,
    pub shift: Option<Shift>,
    pub routes: Vec<RouteChange>,
    /// The seconds of the routes or tests that only the second side has, unless it was scaled.
    pub new_work: f64,
}

impl<'a> Comparison<'a> {
    pub fn new(
        sides: [Vec<(Selection<'a>, &'a [Route])>; 2],
        filter: &Filter,
        normalizes: bool,
    ) -> Result<Self, String> {
        let ([(first, _), ..], [_, ..]) = (&*sides[0], &*sides[1]) else {
            return Err("each side needs a profile".into());
        };
        if sides.iter().flatten().any(|it| it.0.unit != first.unit) {
            return Err("only one of the profiles has the sizes of its objects".into());
        }
        let is_of_time = first.unit == Unit::Seconds;
        let fewest = sides[0].len().min(sides[1].len());
        let run = |(all, routes)| Run::new(&all, routes, filter, fewest);
        let mut sides = sides.map(|runs| Vec::from_iter(runs.into_iter().map(run)));

        let traffic = Traffic::new(&sides);
        let (scaling, scales) = match traffic.scales(&sides) {
            _ if normalizes => (Scaling::Length, scales_to_length(&sides)),
            Some(scales) => (
                Scaling::Requests {
                    has_same_mix: traffic.has_same_mix(),
                },
                scales,
            ),
            None => (Scaling::None, Vec::new()),
        };
        for (run, scale) in sides.iter_mut().flatten().zip(scales) {
            run.scale_by(scale);
        }
        let shift = is_of_time.then(|| machine::allow_for(&mut sides)).flatten();
        let mut comparison = Self {
            sides,
            scaling,
            shift,
            routes: Vec::new(),
            new_work: f64::from(is_of_time && scaling == Scaling::None) * traffic.new_work(),
        };
        if is_of_time {
            comparison.routes = traffic.changes(&comparison);
        }
        Ok(comparison)
    }

    /// Each side's first run.
    pub fn firsts(&self) -> [&Selection<'a>; 2] {
        self.sides.each_ref().map(|runs| &runs[0].work)
    }

    pub fn unit(&self) -> Unit {
        self.firsts()[0].unit
    }

    pub fn meta(&self) -> &'a Meta {
        &self.firsts()[0].profile.meta
    }

    /// How many times longer the second side's runs are.
    pub fn length_ratio(&self) -> f64 {
        let [before, after] = self.sides.each_ref().map(|runs| mean_length(runs));
        if before > 0.0 && after > 0.0 {
            after / before
        } else {
            1.0
        }
    }

    /// [`Self::waits`] are in its figures, but never make it real.
    pub fn total(&self) -> Difference {
        let mut total = self.work();
        for waits in self.waits() {
            total.change.before += waits.change.before;
            total.change.after += waits.change.after;
        }
        total
    }

    pub fn work(&self) -> Difference {
        let total = |work: &Selection<'a>| vec![((), work.total())];
        match self.sides.iter().any(|runs| runs.len() == 1) {
            true => self.measure_also_without_gc(total)[0].1,
            false => self.measure(total)[0].1,
        }
    }

    /// For the GVL, for a CPU and for other threads.
    pub fn waits(&self) -> [Difference; 3] {
        let parts: [fn(&Run) -> Tally; 3] = [
            |run| run.gvl_wait,
            |run| run.cpu_wait,
            |run| run.thread_wait,
        ];
        parts.map(|part| {
            let figure = |run: &Run| Figure {
                tally: part(run),
                adjusted: part(run).amount,
            };
            let [before, after] = self
                .sides
                .each_ref()
                .map(|runs| Vec::from_iter(runs.iter().map(figure)));
            Difference::new([&before, &after], 1)
        })
    }

    /// The change in each place's own weight. Real changes come first, and then the largest.
    pub fn by(&self, grouping: Grouping, keeps_lines: bool) -> Vec<(Place, Difference)> {
        let rows_of = |work: &Selection| {
            let rows = rank(work, grouping)
                .into_iter()
                .filter(|row| row.own.amount > 0.0);
            memory::collect(rows.map(|row| (row.place.stable(keeps_lines), row.own)))
        };
        let mut rows = self.measure_also_without_gc(rows_of);
        sort::by(&mut rows, |(_, a), (_, b)| {
            let by_size = b.change.amount().abs().total_cmp(&a.change.amount().abs());
            b.real.abs().total_cmp(&a.real.abs()).then(by_size)
        });
        rows
    }

    /// One long collection that happens to fall on a row would hide a change in the rest of it.
    fn measure_also_without_gc<K: Clone + Eq + Hash>(
        &self,
        rows_of: impl Fn(&Selection<'a>) -> Vec<(K, Tally)>,
    ) -> Vec<(K, Difference)> {
        let mut rows = self.measure(&rows_of);
        let mut certain = FxHashMap::default();
        if self.unit() == Unit::Seconds {
            let outside_gc = self.with_runs(|run| Some(run.only(|item| item.state != State::Gc)));
            certain.make_room(rows.len());
            certain.extend(outside_gc.measure(&rows_of));
        }
        for (key, row) in rows.iter_mut().filter(|(_, row)| row.is_noise()) {
            let real = certain.get(key).map_or(0.0, |it| it.real);
            if real * row.change.amount() > 0.0 {
                row.real = real;
            }
        }
        rows
    }

    /// A comparison of what `part` makes of each run. It must keep a run on each side.
    fn with_runs(&self, part: impl Fn(&Run<'a>) -> Option<Run<'a>>) -> Self {
        Self {
            sides: (self.sides.each_ref()).map(|runs| runs.iter().filter_map(&part).collect()),
            routes: Vec::new(),
            ..*self
        }
    }

    /// Compares whatever rows `rows_of` makes of a run's work.
    pub fn measure<K: Clone + Eq + Hash>(
        &self,
        mut rows_of: impl FnMut(&Selection<'a>) -> Vec<(K, Tally)>,
    ) -> Vec<(K, Difference)> {
        let (before, width) = (
            self.sides[0].len(),
            self.sides[0].len() + self.sides[1].len(),
        );
        // A row's figures are next to each other, by run.
        let (mut keys, mut figures) = (Rows::default(), Vec::<Figure>::new());
        for (column, run) in self.sides.iter().flatten().enumerate() {
            let seen = rows_of(&run.work);
            let adjusted = (run.slowness != 1.0).then(|| rows_of(&run.adjusted()));
            for (key, tally) in &seen {
                let row = keys.index(key.clone()) as usize;
                let missing = keys.len() * width - figures.len();
                memory::extend(
                    &mut figures,
                    std::iter::repeat_n(Figure::default(), missing),
                );
                figures[row * width + column].tally += *tally;
            }
            let most = run.most_variance();
            for figure in figures.iter_mut().skip(column).step_by(width) {
                let variance = &mut figure.tally.variance;
                *variance = variance.min(most - *variance);
            }
            for (key, tally) in adjusted.unwrap_or(seen) {
                if let Some(figure) = figures.get_mut(keys.index(key) as usize * width + column) {
                    figure.adjusted += tally.amount;
                }
            }
        }
        let count = keys.len();
        let differences = figures
            .chunks(width)
            .map(|row| Difference::new(row.split_at(before).into(), count));
        memory::collect(keys.into_iter().zip(differences))
    }
}

/// By the clock, or by weight if there is no clock.
fn length(run: &Run) -> f64 {
    match &run.work.profile.meta {
        meta if meta.mode == Mode::Custom => run.work.total().amount / run.scale,
        meta => meta.duration() as f64,
    }
}

fn mean_length(runs: &[Run]) -> f64 {
    runs.iter().map(length).sum::<f64>() / runs.len() as f64
}

fn scales_to_length(sides: &[Vec<Run>; 2]) -> Vec<f64> {
    let wanted = mean_length(&sides[0]);
    let scale = |run| {
        Some(wanted / length(run))
            .filter(|it| it.is_normal())
            .unwrap_or(1.0)
    };
    sides.iter().flatten().map(scale).collect()
}
