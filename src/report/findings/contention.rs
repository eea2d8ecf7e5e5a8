//! Waits for locks or pools, without those that another rule or a fresh process explains.

use super::evidence::Evidence;
use crate::analysis::{Holder, Wait, WaitKind, WarmUp, is_done_once};
use crate::profile::State;
use crate::rows::largest_first;
use crate::stack_table::StackId;

/// The least share of the work for the waits behind one line, or for one pool.
pub const LEAST_SHARE: f64 = 0.1;

pub struct Contention<'a> {
    pub wait: &'a Wait,
    pub seconds: f64,
    /// Where the holders mostly were, if any is known.
    pub holder: Option<(StackId, State)>,
}

/// Largest first.
pub fn find<'a>(evidence: &Evidence<'a>, kind: WaitKind) -> Vec<Contention<'a>> {
    let parties = || evidence.deadlocks.iter().flat_map(|it| &it.parties);
    let warm_up = WarmUp::new(&evidence.profile.stacks);
    let contention = |wait: &'a Wait| {
        let is_warming = |holder: &Holder| warm_up.has(holder.stack);
        let warming = wait.holders.iter().filter(|it| is_warming(&it.0));
        // Where a holder happened to lose the GVL says nothing of why it holds on.
        let holders = wait.holders.iter();
        let holders = holders.filter(|it| !is_warming(&it.0) && it.1 != State::GvlWait);
        let sums = largest_first(holders.map(|it| ((it.0.stack, it.1), it.2)));
        let holder = sums.first().map(|it| it.0);
        let stack = holder.map_or(wait.stack, |it| it.0);
        (!parties().any(|party| party.stack == stack)).then(|| Contention {
            wait,
            seconds: wait.seconds - warming.map(|it| it.2).sum::<f64>(),
            holder,
        })
    };
    let lasts = |wait: &&Wait| kind == WaitKind::Pool || !is_for_loading(evidence, wait.stack);
    let waits = evidence.waits.iter().filter(|wait| wait.kind == kind);
    waits.filter(lasts).filter_map(contention).collect()
}

/// The VM takes its own locks, those of `require` and `autoload`, with no method of a lock's on the
/// stack.
fn is_for_loading(evidence: &Evidence, stack: StackId) -> bool {
    let mut calls = evidence.attribution.kinds.calls(stack).peekable();
    calls.peek().is_none_or(|leaf| !leaf.is_plumbing)
        || (calls.find(|call| !call.is_plumbing))
            .is_some_and(|call| !call.is_app && is_done_once(call.name))
}
