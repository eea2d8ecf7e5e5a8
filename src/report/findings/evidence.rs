//! What the rules share.

use super::capacity::Capacity;
use crate::analysis::Attribution;
use crate::analysis::{Deadlock, Digest, Item, Place, Scope, Selection, Wait, WaitKind};
use crate::profile::Profile;
use crate::rows::largest_first;
use crate::stack_table::StackId;

pub struct Evidence<'a> {
    pub profile: &'a Profile,
    pub digest: &'a Digest<'a>,
    /// The samples outside idle waits, or a memory profile's objects.
    pub active: Selection<'a>,
    pub attribution: Attribution<'a>,
    pub capacity: Capacity,
    pub waits: &'a [Wait],
    pub deadlocks: &'a [Deadlock],
    /// The seconds of [`Digest::own_time`] and of fibers, without waits for each other to end.
    pub work: f64,
}

impl<'a> Evidence<'a> {
    pub fn new(digest: &'a Digest<'a>) -> Self {
        let (profile, all) = (digest.profile, &digest.samples);
        let (active, waits) = (all.within(Scope::Active), &digest.sums.waiting.waits);
        let waited = waits.iter().filter(|wait| wait.kind != WaitKind::Thread);
        let work = digest.own_time().total().amount - all.within(Scope::Blocked).total().amount
            + waited.map(|wait| wait.seconds).sum::<f64>();
        Self {
            profile,
            digest,
            active,
            attribution: Attribution::new(profile),
            capacity: Capacity::new(digest),
            waits,
            deadlocks: &digest.sums.waiting.deadlocks,
            work,
        }
    }

    pub fn sum(&self, amount: impl Fn(&Item) -> f64) -> f64 {
        self.active.items.iter().map(amount).sum()
    }

    /// The seconds of the items in these states, without the part that had no CPU.
    pub fn seconds_in(&self, scope: Scope) -> f64 {
        self.sum(|item| match scope.has(item.state, item.is_idle) {
            true => item.tally.amount - item.cpu_wait,
            false => 0.0,
        })
    }

    /// The work, less the time that a busy machine added to it.
    pub fn work_with_cpu(&self) -> f64 {
        self.work - self.sum(|item| item.cpu_wait)
    }

    pub fn duration(&self) -> f64 {
        self.profile.meta.duration() as f64 / 1e9
    }

    /// The application's innermost line. Where YJIT hides that, its method's first.
    pub fn line(&self, stack: StackId) -> Place {
        self.attribution.known_line(stack)
    }

    /// Sums by [`Self::line`], largest first.
    pub fn by_line(&self, parts: impl Iterator<Item = (StackId, f64)>) -> Vec<(Place, f64)> {
        let by_stack = largest_first(parts.filter(|part| part.1 > 0.0));
        largest_first(
            by_stack
                .into_iter()
                .map(|(stack, amount)| (self.line(stack), amount)),
        )
    }

    /// The line whose items have the most of some amount.
    pub fn top_line(&self, amount: impl Fn(&Item) -> f64) -> Option<(Place, f64)> {
        let parts = self
            .active
            .items
            .iter()
            .map(|item| (item.stack, amount(item)));
        self.by_line(parts).into_iter().next()
    }
}
