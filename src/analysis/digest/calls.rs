//! Counts calls of interpreted methods. YJIT can't take over a call that is under way, so it helps
//! only a method that is called again and again.

use crate::analysis::Filter;
use crate::memory::Grow;
use crate::profile::{Profile, State, Yjit};
use crate::stack_table::StackId;

/// No more calls of a method than this are counted.
pub const ENOUGH_CALLS: u32 = 3;
/// How far up from a sample a call that is still under way is looked for.
const DEEPEST_CALLEE: usize = 500;

/// A call is new if the thread's last sample wasn't within it.
pub fn count(calls: &mut Vec<u32>, part: &Profile, filter: &Filter) {
    let table = &*part.stacks;
    calls.make_room(table.funcs.len() - calls.len());
    calls.resize(table.funcs.len(), 0);
    if !(part.meta.vm.as_ref()).is_some_and(|vm| matches!(vm.yjit, Yjit::Off | Yjit::Full)) {
        return;
    }
    let call = |stack: StackId| (table[stack].parent, table.leaf(stack).func);
    let is_within = |inner: StackId, outer: StackId| {
        let outwards = std::iter::successors(Some(inner), |&it| table[it].parent);
        (outwards.take(DEEPEST_CALLEE))
            .take_while(|&it| Some(it) > table[outer].parent)
            .any(|it| call(it) == call(outer))
    };
    let (keeps_thread, keeps) = (filter.threads(), filter.samples(part));
    for thread in part.threads.iter().filter(|thread| keeps_thread(thread)) {
        for (last, sample) in thread.samples.iter().zip(thread.samples.iter().skip(1)) {
            let leaf = table.leaf(sample.stack);
            let seen = &mut calls[leaf.func.index()];
            *seen += u32::from(
                *seen < ENOUGH_CALLS
                    && (sample.state == State::Running && leaf.line > 0)
                    && keeps(sample.stack, sample.labels)
                    && !is_within(last.stack, sample.stack),
            );
        }
    }
}
