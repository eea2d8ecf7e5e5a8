//! One collector's sample of the allocations: one at random from each run of N.
//!
//! Objects and classes are opaque addresses here. The owner pins [`AllocationLog::references`].

use super::Schedule;
use super::event::Serial;
use super::pacing::Level;
use super::thread_state::ThreadState;
use crate::Nanos;
use crate::memory::Grow;
use crate::profile::{Allocation, LabelsId};
use crate::stack_table::StackId;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::sync::Arc;

struct Row {
    thread: Serial,
    time: Nanos,
    stack: StackId,
    labels: LabelsId,
    level: Level,
    class: u64,
    bytes: u64,
}

pub struct AllocationLog {
    /// A schedule over the numbers of allocations, not over time.
    schedule: Schedule,
    index: u64,
    /// The number of the next allocation to sample, among those that the hook sees.
    next: f64,
    rows: Vec<Row>,
    /// The objects of the last rows, until they are fully built and have been measured.
    unmeasured: VecDeque<u64>,
    classes: FxHashSet<u64>,
}

impl AllocationLog {
    /// `seen` is how many allocations there have been. It also seeds the choice. A run of N objects
    /// is `stretch` times N of those that the hook sees: fewer in bursts, and more at a higher level.
    pub fn new(seen: u64, interval: u64, stretch: f64) -> Self {
        let schedule = Schedule::new(seen + 1, interval);
        Self {
            schedule,
            index: 0,
            next: seen as f64 + (schedule.instant(0) - seen) as f64 * stretch,
            rows: Vec::new(),
            unmeasured: VecDeque::new(),
            classes: FxHashSet::default(),
        }
    }

    /// The number of the next allocation to sample.
    pub fn next_due(&self) -> u64 {
        self.next.ceil() as u64
    }

    /// Whether to sample the allocation with this number.
    pub fn takes(&mut self, number: u64, stretch: f64) -> bool {
        let is_due = number >= self.next_due();
        if is_due {
            let gap = self.schedule.instant(self.index + 1) - self.schedule.instant(self.index);
            (self.index, self.next) = (self.index + 1, self.next + gap as f64 * stretch);
        }
        is_due
    }

    /// Samples no more.
    pub fn close(&mut self) {
        self.next = f64::INFINITY;
    }

    pub fn push(
        &mut self,
        thread: &ThreadState,
        time: Nanos,
        stack: StackId,
        level: Level,
        object: u64,
    ) {
        self.rows.make_room(1);
        self.unmeasured.make_room(1);
        self.rows.push(Row {
            thread: thread.serial(),
            time,
            stack,
            labels: thread.labels(),
            level,
            class: 0,
            bytes: 0,
        });
        self.unmeasured.push_back(object);
    }

    pub fn next_unmeasured(&self) -> Option<u64> {
        self.unmeasured.front().copied()
    }

    /// Completes the row of [`Self::next_unmeasured`].
    pub fn measured(&mut self, class: u64, bytes: u64) {
        let index = self.rows.len() - self.unmeasured.len();
        if self.unmeasured.pop_front().is_some() {
            (self.rows[index].class, self.rows[index].bytes) = (class, bytes);
            self.classes.insert(class);
        }
    }

    pub fn classes(&self) -> impl Iterator<Item = u64> {
        self.classes.iter().copied()
    }

    pub fn references(&self) -> impl Iterator<Item = u64> {
        self.unmeasured.iter().copied().chain(self.classes())
    }

    /// Each allocation and its thread, given the names of [`Self::classes`].
    pub fn finish(
        self,
        names: &FxHashMap<u64, Arc<str>>,
    ) -> impl Iterator<Item = (Serial, Allocation)> {
        self.rows.into_iter().filter_map(|row| {
            let allocation = Allocation {
                time: row.time,
                stack: row.stack,
                labels: row.labels,
                class: names.get(&row.class)?.clone(),
                objects: row.level.weight(),
                bytes: row.bytes * row.level.weight(),
            };
            Some((row.thread, allocation))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_takes_one_allocation_from_each_run() {
        let mut log = AllocationLog::new(50, 10, 1.0);
        let runs = (51..=1050)
            .filter(|&number| log.takes(number, 1.0))
            .map(|number| (number - 51) / 10);
        assert_eq!(Vec::from_iter(runs), Vec::from_iter(0..100));
    }

    #[test]
    fn in_bursts_it_takes_as_many_from_fewer() {
        for (interval, expected) in [(500, 400), (20, 10_000)] {
            let mut log = AllocationLog::new(0, interval, 0.05);
            let count = (1..=10_000)
                .filter(|&number| log.takes(number, 0.05))
                .count();
            assert!(count.abs_diff(expected) <= 2, "{count}");
        }
    }

    #[test]
    fn an_object_is_referenced_until_it_is_measured_and_then_its_class() {
        let mut log = AllocationLog::new(0, 1, 1.0);
        for object in [800, 808] {
            log.push(&ThreadState::default(), 0, StackId(0), Level(0), object);
        }
        log.measured(64, 40);
        assert_eq!(Vec::from_iter(log.references()), [808, 64]);
        log.measured(64, 80);
        let names = FxHashMap::from_iter([(64, "String".into())]);
        let sizes = log.finish(&names).map(|(_, object)| object.bytes);
        assert_eq!(Vec::from_iter(sizes), [40, 80]);
    }
}
