//! Sums requests by name, and keeps the records of the slowest.

use super::Spent;
use crate::analysis::Filter;
use crate::analysis::requests::finished;
use crate::profile::{LabelSets, LabelsId, Mode, Profile, Request, Split};
use crate::rows::Sums;
use crate::stack_table::FrameId;
use crate::{Nanos, memory, sort};
use std::cmp::Reverse;
use std::sync::Arc;

/// Past this many requests, a folded route's lengths are rounded to [`LENGTH_BITS`], or 0.05%.
const MOST_EXACT: usize = 2000;
const LENGTH_BITS: u32 = 11;

#[derive(Default)]
pub struct Routes {
    /// Filled at the end. The route that took the most time in all is first.
    pub all: Vec<Route>,
    /// Slowest first.
    pub slowest: Vec<Request>,
    by_name: Sums<Arc<str>, Route>,
    most_kept: usize,
    /// Each test is then a route too, and routes have their lines.
    pub(super) are_compared: bool,
}

/// Every figure counts the requests that have no record of their own too.
#[derive(Default)]
pub struct Route {
    pub name: Arc<str>,
    pub is_test: bool,
    /// Those of its last request.
    pub labels: LabelsId,
    pub count: f64,
    pub records: usize,
    pub seconds: f64,
    /// In nanoseconds.
    pub queued: Mean,
    pub queries: Mean,
    pub allocations: Mean,
    /// Seconds without the waits for the GVL or a CPU, and their squares.
    pub cost: Mean,
    pub cost_squared: Mean,
    pub lines: Sums<(FrameId, Spent), f64>,
    /// Seconds, in the order of [`Split::KEYS`].
    split: [f64; Split::KEYS.len()],
    /// Each length, and how many requests had it.
    lengths: Vec<(Nanos, f64)>,
    /// How many lengths were left when they were last rounded.
    rounded: usize,
}

/// The mean of a figure that only some requests have.
#[derive(Clone, Copy, Default)]
pub struct Mean {
    pub count: f64,
    sum: f64,
}

impl Mean {
    fn add(&mut self, value: Option<f64>, count: f64) {
        if let Some(value) = value {
            self.count += count;
            self.sum += count * value;
        }
    }

    pub fn get(self) -> Option<f64> {
        (self.count > 0.0).then(|| self.sum / self.count)
    }
}

impl Routes {
    pub(super) fn keeping(most_kept: usize) -> Self {
        Self {
            most_kept,
            ..Self::default()
        }
    }

    pub(super) fn to_compare() -> Self {
        Self {
            are_compared: true,
            ..Self::default()
        }
    }

    /// None for a record of a test suite's that is no route.
    pub(super) fn of(&mut self, request: &Request, labels: &LabelSets) -> Option<&mut Route> {
        let is_test = labels.is_of_suite(request.labels);
        let name = match is_test {
            true => request.id.as_deref().filter(|_| self.are_compared)?.into(),
            false => request.name.clone(),
        };
        let route = self.by_name.at(name);
        route.is_test = is_test;
        Some(route)
    }

    pub(super) fn add(&mut self, part: &Profile, filter: &Filter) {
        let mut all = memory::collect(finished(part, filter).iter().map(|it| it.request));
        all.retain(|request| {
            let route = self.of(request, &part.labels);
            route.map(|it| it.add(request, part.meta.mode)).is_some()
        });
        let order = |request: &Request| (Reverse(request.length()), request.start);
        if self.most_kept < all.len() {
            all.select_nth_unstable_by_key(self.most_kept, |it| order(it));
            all.truncate(self.most_kept);
        }
        memory::extend(&mut self.slowest, all.into_iter().cloned());
        sort::by_key(&mut self.slowest, order);
        self.slowest.truncate(self.most_kept);
    }

    pub(super) fn coarsen(&mut self) {
        let routes = self.by_name.values.iter_mut();
        for route in routes.filter(|it| it.lengths.len() > MOST_EXACT.max(2 * it.rounded)) {
            for (length, _) in &mut route.lengths {
                *length = rounded(*length, LENGTH_BITS);
            }
            route.sort_lengths();
            route.rounded = route.lengths.len();
        }
    }

    pub(super) fn finish(&mut self) {
        let named = |(name, mut route): (_, Route)| {
            route.sort_lengths();
            Route { name, ..route }
        };
        self.all = memory::collect(std::mem::take(&mut self.by_name).into_rows().map(named));
        sort::by(&mut self.all, |a, b| {
            b.seconds.total_cmp(&a.seconds).then(a.name.cmp(&b.name))
        });
    }
}

impl Route {
    fn add(&mut self, request: &Request, mode: Mode) {
        let (count, seconds) = (request.count(), |time: Nanos| time as f64 / 1e9);
        self.count += count;
        self.records += 1;
        self.labels = request.labels;
        self.seconds += count * seconds(request.length());
        for (sum, time) in self.split.iter_mut().zip(request.split.0) {
            *sum += count * seconds(time);
        }
        self.queued.add(request.queued.map(|it| it as f64), count);
        self.queries.add(request.queries.map(|it| it as f64), count);
        self.allocations
            .add(Some(request.allocations as f64), count);
        let part = |key| seconds(request.split.get(key));
        let blocked = f64::from(mode == Mode::Wall) * part("blocked");
        let cost = part("running") + part("gc") + part("native") + blocked;
        self.cost.add(Some(cost), count);
        self.cost_squared.add(Some(cost * cost), count);
        memory::push(&mut self.lengths, (request.length(), count));
    }

    fn sort_lengths(&mut self) {
        self.lengths.sort_unstable_by_key(|&(length, _)| length);
        self.lengths.dedup_by(|next, last| {
            last.1 += if next.0 == last.0 { next.1 } else { 0.0 };
            next.0 == last.0
        });
    }

    /// The sum of those parts of its requests' splits.
    pub fn seconds_in(&self, keys: &[&str]) -> f64 {
        let parts = Split::KEYS.iter().zip(self.split);
        (parts.filter(|(key, _)| keys.contains(key)).map(|it| it.1)).sum()
    }

    /// The length that this share of the requests are no longer than.
    pub fn percentile(&self, share: f64) -> Nanos {
        let mut count = 0.0;
        let reaches = |(_, more): &&(Nanos, f64)| {
            count += more;
            count >= share * self.count
        };
        let found = self.lengths.iter().find(reaches).or(self.lengths.last());
        found.map_or(0, |&(length, _)| length)
    }
}

/// The middle of the lengths that share this one's first `bits` binary digits.
pub fn rounded(length: Nanos, bits: u32) -> Nanos {
    match (Nanos::BITS - length.leading_zeros()).saturating_sub(bits) {
        0 => length,
        dropped => (length >> dropped << dropped) | 1 << (dropped - 1),
    }
}
