//! Waits, and who was in their way.

use crate::analysis::{Blame, Deadlock, Filter, Holder, Wait, deadlocks, waits};
use crate::profile::{LabelsId, Meta, Mode, Profile, State};
use crate::rows::Sums;
use crate::stack_table::StackId;
use crate::{memory, sort};
use std::mem::take;

/// The lists are filled at the end, longest first. A labelled holder is known by its labels, and
/// its thread isn't kept.
#[derive(Default)]
pub struct Waiting {
    pub blame: Blame,
    pub waits: Vec<Wait>,
    pub deadlocks: Vec<Deadlock>,
    by_holder: Sums<Option<Holder>, f64>,
    by_site: Sums<(StackId, LabelsId), Wait>,
    /// By the index of a wait in `by_site`.
    holders: Sums<(usize, Holder, State), f64>,
    by_parties: Sums<Vec<Holder>, Deadlock>,
}

impl Waiting {
    pub(super) fn add_blame(&mut self, blame: Blame) {
        for (holder, seconds) in blame {
            *self.by_holder.at(holder.map(by_labels)) += seconds;
        }
    }

    pub(super) fn add(&mut self, part: &Profile, filter: &Filter) {
        if part.meta.mode != Mode::Wall {
            return;
        }
        for wait in waits(part, filter) {
            let first = || Wait::new(wait.kind, wait.stack, wait.labels);
            let index = self.by_site.index_or((wait.stack, wait.labels), first);
            let sum = &mut self.by_site.values[index];
            sum.kind = wait.kind;
            sum.seconds += wait.seconds;
            sum.in_fibers += wait.in_fibers;
            sum.capacity = sum.capacity.max(wait.capacity);
            for (holder, state, seconds) in wait.holders {
                *self.holders.at((index, by_labels(holder), state)) += seconds;
            }
        }
        for deadlock in deadlocks(part) {
            let sum = self.by_parties.at(deadlock.parties.clone());
            *sum = Deadlock {
                seconds: sum.seconds + deadlock.seconds,
                ..deadlock
            };
        }
    }

    pub(super) fn finish(&mut self, meta: &Meta) {
        self.blame = memory::collect(take(&mut self.by_holder).into_rows());
        sort::descending(&mut self.blame, |row| row.1);
        self.waits = take(&mut self.by_site).values;
        for ((index, holder, state), seconds) in take(&mut self.holders).into_rows() {
            memory::push(&mut self.waits[index].holders, (holder, state, seconds));
        }
        for wait in &mut self.waits {
            sort::descending(&mut wait.holders, |row| row.2);
        }
        sort::descending(&mut self.waits, |wait| wait.seconds);
        self.deadlocks = take(&mut self.by_parties).values;
        for deadlock in &mut self.deadlocks {
            deadlock.goes_on = Deadlock::outlasts(deadlock.end, meta);
        }
        sort::descending(&mut self.deadlocks, |deadlock| deadlock.seconds);
    }
}

fn by_labels(mut holder: Holder) -> Holder {
    if holder.labels != LabelsId::default() {
        holder.thread = 0;
    }
    holder
}
