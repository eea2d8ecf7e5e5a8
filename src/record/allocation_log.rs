//! One collector's sample of the allocations: one at random from each run of N.
//!
//! Objects and classes are opaque addresses here. The owner pins [`AllocationLog::references`].

use super::Schedule;
use super::event::Serial;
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
    class: u64,
    bytes: u64,
}

pub struct AllocationLog {
    /// Its instants are numbers of allocations, not times.
    schedule: Schedule,
    next: u64,
    rows: Vec<Row>,
    /// The objects of the last rows, until they are fully built and have been measured.
    unmeasured: VecDeque<u64>,
    classes: FxHashSet<u64>,
}

impl AllocationLog {
    /// `seen` is how many allocations there have been. It also seeds the choice.
    pub fn new(seen: u64, interval: u64) -> Self {
        let schedule = Schedule {
            origin: seen + 1,
            interval,
        };
        Self {
            schedule,
            next: schedule.instant(0),
            rows: Vec::new(),
            unmeasured: VecDeque::new(),
            classes: FxHashSet::default(),
        }
    }

    /// The number of the next allocation to sample.
    pub fn next_due(&self) -> u64 {
        self.next
    }

    /// Whether to sample the allocation with this number.
    pub fn takes(&mut self, number: u64) -> bool {
        let is_due = number >= self.next;
        if is_due {
            self.next = self.schedule.instant(self.schedule.ticks_until(number));
        }
        is_due
    }

    /// Samples no more.
    pub fn close(&mut self) {
        self.next = u64::MAX;
    }

    pub fn push(&mut self, thread: &ThreadState, time: Nanos, stack: StackId, object: u64) {
        self.rows.make_room(1);
        self.unmeasured.make_room(1);
        self.rows.push(Row {
            thread: thread.serial(),
            time,
            stack,
            labels: thread.labels(),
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
                objects: 1,
                bytes: row.bytes,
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
        let mut log = AllocationLog::new(50, 10);
        let runs = (51..=1050)
            .filter(|&number| log.takes(number))
            .map(|number| (number - 51) / 10);
        assert_eq!(Vec::from_iter(runs), Vec::from_iter(0..100));
    }

    #[test]
    fn an_object_is_referenced_until_it_is_measured_and_then_its_class() {
        let mut log = AllocationLog::new(0, 1);
        for object in [800, 808] {
            log.push(&ThreadState::default(), 0, StackId(0), object);
        }
        log.measured(64, 40);
        assert_eq!(Vec::from_iter(log.references()), [808, 64]);
        log.measured(64, 80);
        let names = FxHashMap::from_iter([(64, "String".into())]);
        let sizes = log.finish(&names).map(|(_, object)| object.bytes);
        assert_eq!(Vec::from_iter(sizes), [40, 80]);
    }
}
