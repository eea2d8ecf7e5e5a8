//! Counts every exception by thread and class, and as far as stacks were walked, by stack.
//!
//! Classes are opaque addresses here. The owner pins [`RaiseLog::classes`].

use super::event::Serial;
use crate::memory::{self, Grow};
use crate::profile::{Marker, Raises};
use crate::stack_table::StackId;
use crate::{MILLISECOND, Nanos};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::sync::Arc;

/// Raises that are this close share a row. The length doubles as rows pile up.
const ROW_LENGTH: Nanos = 100 * MILLISECOND;
const ROWS_A_DOUBLING: usize = 10_000;

type Key = (Serial, StackId, u64);

#[derive(Default)]
pub struct RaiseLog {
    rows: Vec<(Key, Range<Nanos>, u64)>,
    latest: FxHashMap<Key, usize>,
    classes: FxHashSet<u64>,
    /// By thread and class.
    last_stacks: FxHashMap<(Serial, u64), StackId>,
}

impl RaiseLog {
    /// Where the thread last raised that class.
    pub fn last_stack(&self, thread: Serial, class: u64) -> Option<StackId> {
        self.last_stacks.get(&(thread, class)).copied()
    }

    pub fn count(&mut self, thread: Serial, stack: StackId, class: u64, time: Nanos) {
        self.last_stacks.make_room(1);
        self.last_stacks.insert((thread, class), stack);
        let key = (thread, stack, class);
        let length = ROW_LENGTH << (self.rows.len() / ROWS_A_DOUBLING).min(20);
        if let Some((_, times, count)) = self.latest.get(&key).map(|&row| &mut self.rows[row])
            && time < times.start + length
        {
            (times.end, *count) = (time, *count + 1);
            return;
        }
        self.classes.make_room(1);
        self.latest.make_room(1);
        memory::push(&mut self.rows, (key, time..time, 1));
        self.classes.insert(class);
        self.latest.insert(key, self.rows.len() - 1);
    }

    pub fn classes(&self) -> impl Iterator<Item = u64> {
        self.classes.iter().copied()
    }

    /// Each row's thread and marker, given the names of [`Self::classes`].
    pub fn finish(
        self,
        names: &FxHashMap<u64, Arc<str>>,
    ) -> impl Iterator<Item = (Serial, Marker)> {
        self.rows
            .into_iter()
            .filter_map(|((thread, stack, class), times, count)| {
                memory::check();
                let class = names.get(&class)?;
                Some((
                    thread,
                    Raises {
                        class,
                        stack,
                        count,
                    }
                    .marker(times),
                ))
            })
    }
}
