//! What the rules share.

use crate::analysis::{self, Deadlock, Filter, Item, Place, Scope, Selection, Wait, WaitKind};
use crate::profile::{Mode, Profile};
use crate::report::attribution::Attribution;
use crate::rows::largest_first;
use crate::stack_table::StackId;

pub struct Evidence<'a> {
    pub profile: &'a Profile,
    pub filter: &'a Filter,
    /// The samples outside idle waits, or a memory profile's objects.
    pub active: Selection<'a>,
    pub attribution: Attribution<'a>,
    pub waits: Vec<Wait>,
    pub deadlocks: Vec<Deadlock>,
    /// The threads' and the fibers' seconds, without idle waits and waits for each other to end.
    pub work: f64,
}

impl<'a> Evidence<'a> {
    pub fn new(all: &Selection<'a>, filter: &'a Filter) -> Self {
        let (profile, active) = (all.profile, all.within(Scope::Active));
        let (waits, deadlocks) = match profile.meta.mode {
            Mode::Wall => (
                analysis::waits(profile, filter),
                analysis::deadlocks(profile),
            ),
            _ => Default::default(),
        };
        let waited = waits.iter().filter(|wait| wait.kind != WaitKind::Thread);
        let work = active.total().amount - all.within(Scope::Blocked).total().amount
            + waited.map(|wait| wait.seconds).sum::<f64>();
        Self {
            profile,
            filter,
            active,
            attribution: Attribution::new(profile),
            waits,
            deadlocks,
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

    pub fn duration(&self) -> f64 {
        self.profile.meta.duration() as f64 / 1e9
    }

    /// The application's innermost line. Where YJIT hides that, its method's first.
    pub fn line(&self, stack: StackId) -> Place {
        let mut frame = self.attribution.frame(stack);
        if frame.line == 0 {
            frame.line = self.profile.stacks[frame.func].first_line;
        }
        self.attribution.line_of(frame)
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
