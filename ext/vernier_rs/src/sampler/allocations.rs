//! One session's sample of the allocations: one at random from each run of N.

use super::slot::Slot;
use crate::vm::VALUE;
use crate::vm::object::ClassRef;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;
use std::sync::Arc;
use vernier_rs_core::Nanos;
use vernier_rs_core::profile::{Allocation, LabelsId};
use vernier_rs_core::record::Schedule;
use vernier_rs_core::record::event::Serial;
use vernier_rs_core::stack_table::StackId;

struct Row {
    thread: Serial,
    time: Nanos,
    stack: StackId,
    labels: LabelsId,
    class: ClassRef,
    bytes: u64,
}

pub struct AllocationLog {
    /// Here its instants are numbers of allocations.
    schedule: Schedule,
    next: u64,
    rows: Vec<Row>,
    /// The objects of the last rows, which are pinned until they are built and have been measured.
    unmeasured: VecDeque<VALUE>,
    classes: FxHashSet<ClassRef>,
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

    /// The number of the allocation that it wants.
    pub fn next(&self) -> u64 {
        self.next
    }

    /// Whether to record this allocation.
    pub fn takes(&mut self, number: u64) -> bool {
        let is_due = number >= self.next;
        if is_due {
            self.next = self.schedule.instant(self.schedule.ticks_until(number));
        }
        is_due
    }

    pub fn push(&mut self, thread: &Slot, time: Nanos, stack: StackId, object: VALUE) {
        self.rows.push(Row {
            thread: thread.serial(),
            time,
            stack,
            labels: thread.labels(),
            class: ClassRef::default(),
            bytes: 0,
        });
        self.unmeasured.push_back(object);
    }

    pub fn next_unmeasured(&self) -> Option<VALUE> {
        self.unmeasured.front().copied()
    }

    /// Completes the row of [`Self::next_unmeasured`].
    pub fn measured(&mut self, class: ClassRef, bytes: u64) {
        let index = self.rows.len() - self.unmeasured.len();
        if self.unmeasured.pop_front().is_some() {
            (self.rows[index].class, self.rows[index].bytes) = (class, bytes);
            self.classes.insert(class);
        }
    }

    pub fn references(&self) -> impl Iterator<Item = VALUE> {
        self.unmeasured
            .iter()
            .copied()
            .chain(self.classes.iter().map(|class| class.word()))
    }

    pub fn classes(&self) -> Vec<ClassRef> {
        self.classes.iter().copied().collect()
    }

    /// Each allocation and its thread, given the names of [`Self::classes`].
    pub fn finish(
        self,
        names: &FxHashMap<ClassRef, Arc<str>>,
    ) -> impl Iterator<Item = (Serial, Allocation)> {
        self.rows.into_iter().filter_map(
            |Row {
                 thread,
                 time,
                 stack,
                 labels,
                 class,
                 bytes,
             }| {
                Some((
                    thread,
                    Allocation {
                        time,
                        stack,
                        labels,
                        class: names.get(&class)?.clone(),
                        objects: 1,
                        bytes,
                    },
                ))
            },
        )
    }
}
