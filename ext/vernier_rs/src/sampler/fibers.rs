//! Follows each thread from fiber to fiber, and records the waits of those that a scheduler
//! suspends. Like a thread, such a fiber walks itself when it resumes.
//!
//! Runs with the main Ractor's GVL. Must not allocate Ruby objects.

use super::call_chain::CallChain;
use super::events::{self, IfFull};
use super::fiber_waits::{describe, fingerprint, long_turn, scheduler_depth};
use super::lock_state;
use super::stack_sampler::StackSampler;
use super::state::CLOCK;
use super::suspensions::{self, Suspension};
use crate::vm::internals::fiber::Fiber;
use vernier_rs_core::profile::LabelsId;
use vernier_rs_core::record::Position;
use vernier_rs_core::record::event::Event;
use vernier_rs_core::record::thread_state::{Callers, ThreadState};
use vernier_rs_core::stack_table::Frames;
use vernier_rs_core::{Nanos, os};

/// Begins to follow a thread of the main Ractor, unless it is followed already.
///
/// # Safety
///
/// The caller must hold that GVL, outside a collection.
pub unsafe fn follow(thread: &ThreadState) {
    // SAFETY: the caller holds the thread's GVL, outside a collection.
    if let Some(chain) = unsafe { CallChain::of(thread) }
        && thread.fibers.current.get() == 0
    {
        thread.fibers.current.set(chain.fiber.address());
        begin_turn(thread, chain.fiber, os::now());
    }
}

/// Takes on a fiber that has been suspended since the sampler was turned on, if a scheduler did it.
///
/// # Safety
///
/// The caller must hold the main Ractor's GVL, outside a collection, and `fiber` must be a
/// non-blocking fiber of `thread`'s.
pub unsafe fn adopt(
    thread: &'static ThreadState,
    fiber: Fiber,
    since: (Nanos, Position),
    labels: LabelsId,
) {
    let is_new = thread.fibers.current.get() != fiber.address() && !suspensions::lock().has(fiber);
    if is_new {
        let callers = Callers::default();
        // SAFETY: the GVL is held, and the fiber is alive and isn't the running one.
        unsafe { suspend(thread, CallChain { fiber, callers }, since, labels) };
    }
}

/// # Safety
///
/// The caller must be the fiber-switch hook, on `thread` itself.
#[inline]
pub unsafe fn switch(thread: &'static ThreadState, sampler: &mut StackSampler, now: Nanos) {
    // SAFETY: this is the thread's own hook.
    let Some(mut chain) = (unsafe { CallChain::of(thread) }) else {
        return;
    };
    let state = &thread.fibers;
    let (left, callers, labels) = (state.current.get(), state.callers(), state.labels());
    // To an Enumerator and back is a call like any other.
    let is_call = !chain.callers.is_empty() || callers.outside(chain.fiber.address()).is_some();
    let may_be_scheduled = state.turn_began_at.get() != 0 || chain.fiber.scheduler().is_some();
    if may_be_scheduled && !is_call && left != chain.fiber.address() {
        let now = (now, CLOCK.position(now));
        events::report_any(thread, long_turn(thread, now.0));
        // SAFETY: this is the thread's own hook, and the fiber that was left is pinned.
        unsafe {
            if state.turn_began_at.get() != 0 {
                let fiber = Fiber::at(left);
                suspend(thread, CallChain { fiber, callers }, now, labels);
            }
            resume(thread, &mut chain, sampler, now);
        }
        begin_turn(thread, chain.fiber, now.0);
    }
    state.current.set(chain.fiber.address());
    state.set_callers(chain.callers);
    state.set_labels(thread.labels());
}

fn begin_turn(thread: &ThreadState, fiber: Fiber, now: Nanos) {
    // SAFETY: the thread is alive, and the call only reads. It gives nil in a blocking fiber, such
    // as the event loop's own.
    let scheduler = unsafe { rb_sys::rb_fiber_scheduler_current_for_thread(fiber.thread()) };
    thread
        .fibers
        .turn_began_at
        .set(if rb_sys::TEST(scheduler) { now } else { 0 });
}

unsafe fn suspend(
    thread: &'static ThreadState,
    chain: CallChain,
    since: (Nanos, Position),
    labels: LabelsId,
) {
    // SAFETY: the fiber is alive, and doesn't run.
    let Some((depth, fingerprint)) =
        (unsafe { scheduler_depth(chain.fiber).zip(fingerprint(chain.fiber)) })
    else {
        return;
    };
    // SAFETY: the fiber is alive and doesn't run, and the GVL is held.
    unsafe { lock_state::find_awaited_pool(chain.fiber, depth) };
    let suspension = Suspension {
        thread,
        serial: thread.serial(),
        since,
        labels,
        callers: chain.callers,
        fingerprint,
    };
    suspensions::lock().insert(chain.fiber, suspension);
}

/// Reports the wait that has ended, and gives the fiber its callers back.
unsafe fn resume(
    thread: &ThreadState,
    chain: &mut CallChain,
    sampler: &mut StackSampler,
    now: (Nanos, Position),
) {
    let Some(suspension) = suspensions::lock().remove(chain.fiber) else {
        return;
    };
    let (state, ticks) = (&thread.fibers, suspension.ticks(now));
    chain.callers = suspension.callers;
    let total = state.pick_wait(ticks.seen.1 - ticks.seen.0, now.0, CLOCK.interval());
    if let Some(walk) = sampler.buffer().filter(|_| total.is_some() || ticks.any()) {
        let report =
            |event: Event, frames: Frames| events::report(thread, &event, frames, IfFull::Drain);
        // SAFETY: this is the thread's own fiber, and its callers were pinned with it.
        unsafe { describe(*chain, &suspension, ticks, total, walk, report) };
    }
}
