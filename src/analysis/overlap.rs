//! Sums the overlaps between two sets of intervals, without visiting each pair.
//!
//! It counts in integers, so the difference of two sums is exact. Overflow wraps, which leaves a
//! sum right as long as it fits itself.

use crate::memory;
use std::num::Wrapping;
use std::ops::Range;

pub struct Interval {
    pub span: Range<i64>,
    /// It is paired only with the queries whose rank is at least this.
    pub rank: i64,
}

/// For each query, the sum over the intervals of their overlap with it times their weight.
pub fn weighted_overlaps(
    intervals: impl Iterator<Item = (Interval, i128)>,
    queries: impl Iterator<Item = Interval>,
) -> Vec<i128> {
    let mut intervals = memory::collect(intervals);
    let mut queries = memory::collect(queries.enumerate());
    intervals.sort_unstable_by_key(|(interval, _)| interval.rank);
    queries.sort_unstable_by_key(|(_, query)| query.rank);

    let edges = intervals
        .iter()
        .flat_map(|(each, _)| [each.span.start, each.span.end]);
    let mut function = StepFunction::new(memory::collect(edges));
    let mut sums = memory::filled(0, queries.len());
    let mut waiting = intervals.iter().peekable();
    for (index, Interval { span, rank }) in queries {
        while let Some((interval, weight)) = waiting.next_if(|(each, _)| each.rank <= rank) {
            function.add_step(interval.span.start, Wrapping(*weight));
            function.add_step(interval.span.end, -Wrapping(*weight));
        }
        sums[index] = (function.area_until(span.end) - function.area_until(span.start)).0;
    }
    sums
}

/// A step function of time, as a Fenwick tree over the times at which it may step.
struct StepFunction {
    times: Vec<i64>,
    /// Partial sums of the steps' heights, and of their heights times their times.
    tree: Vec<[Wrapping<i128>; 2]>,
}

impl StepFunction {
    fn new(mut times: Vec<i64>) -> Self {
        times.sort_unstable();
        times.dedup();
        let tree = memory::filled([Wrapping(0); 2], times.len());
        Self { times, tree }
    }

    fn add_step(&mut self, time: i64, height: Wrapping<i128>) {
        let moment = height * Wrapping(time.into());
        let mut index = self.times.partition_point(|&earlier| earlier < time);
        while let Some([heights, moments]) = self.tree.get_mut(index) {
            *heights += height;
            *moments += moment;
            index |= index + 1;
        }
    }

    /// Each earlier step adds its height times the time since it.
    fn area_until(&self, time: i64) -> Wrapping<i128> {
        let (mut heights, mut moments) = (Wrapping(0), Wrapping(0));
        let mut count = self.times.partition_point(|&earlier| earlier < time);
        while count > 0 {
            heights += self.tree[count - 1][0];
            moments += self.tree[count - 1][1];
            count &= count - 1;
        }
        heights * Wrapping(time.into()) - moments
    }
}
