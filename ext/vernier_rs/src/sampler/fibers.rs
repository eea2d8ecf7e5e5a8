//! Follows each thread from fiber to fiber, and records the waits of those that a scheduler
//! suspends. Like a thread, such a fiber walks itself when it resumes.
//!
//! Runs with the main Ractor's GVL. Must not allocate Ruby objects.

use super::CLOCK;
use super::call_chain::CallChain;
use super::claims::{self, Claims};
use super::events::{self, IfFull};
use super::stack_sampler::StackSampler;
use super::suspensions::{self, Suspension};
use super::threads::ruby_thread;
use crate::vm::VALUE;
use crate::vm::internals::control_frame::ControlFrames;
use crate::vm::internals::fiber::Fiber;
use crate::vm::walk::Walk;
use vernier_rs_core::profile::LabelsId;
use vernier_rs_core::record::Position;
use vernier_rs_core::record::event::{Event, Serial, Ticks};
use vernier_rs_core::record::thread_state::{Callers, ThreadState};
use vernier_rs_core::stack_table::Frames;
use vernier_rs_core::{MILLISECOND, Nanos, os};

/// A fiber that keeps its thread for this long has held up the event loop.
const LONG_TURN: Nanos = 10 * MILLISECOND;
/// How many frames there may be between a scheduler's own and the switch.
const SELECTOR_DEPTH: usize = 16;

/// Begins to follow a thread of the main Ractor, unless it is followed already.
///
/// # Safety
///
/// The caller must hold that GVL, outside a collection.
pub unsafe fn follow(thread: &ThreadState) {
    // SAFETY: as the caller promised.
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
/// The same, and it must be a non-blocking fiber of `thread`'s.
pub unsafe fn adopt(
    thread: &'static ThreadState,
    fiber: Fiber,
    since: (Nanos, Position),
    labels: LabelsId,
) {
    let is_new = thread.fibers.current.get() != fiber.address() && !suspensions::lock().has(fiber);
    if is_new {
        let callers = Callers::default();
        // SAFETY: as the caller promised.
        unsafe { suspend(thread, CallChain { fiber, callers }, since, labels) };
    }
}

/// # Safety
///
/// The caller must be the fiber-switch hook, on `thread` itself.
#[inline]
pub unsafe fn switch(thread: &'static ThreadState, sampler: &mut StackSampler, now: Nanos) {
    // SAFETY: as the caller promised.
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
        // SAFETY: as the caller promised, and the fiber that was left is pinned.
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

/// The event for the present fiber's turn, if it has held up the others.
pub fn long_turn(thread: &ThreadState, now: Nanos) -> Option<Event> {
    let start = thread.fibers.turn_began_at.get();
    let is_long = start != 0 && now.saturating_sub(start) >= LONG_TURN;
    (is_long && thread.fibers.suspended.get() > 0)
        .then_some(Event::EventLoopHeld { start, end: now })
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
    // SAFETY: the same, and the GVL is held.
    unsafe { claims::find_awaited_pool(chain.fiber, depth) };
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

/// Gives `record` the events for each fiber that is still suspended, in a thread that `is_wanted`.
///
/// # Safety
///
/// The caller must hold the main Ractor's GVL, and there must have been no collection since
/// [`suspensions::forget_freed`].
pub unsafe fn describe_suspended(
    now: (Nanos, Position),
    walk: &mut Walk,
    is_wanted: impl Fn(VALUE) -> bool,
    mut record: impl FnMut(Serial, Event, Frames),
) {
    let suspensions = suspensions::lock();
    // SAFETY: as the caller promised.
    for (fiber, suspension) in unsafe { suspensions.fibers() } {
        let is_suspended = suspension.thread.fibers.current.get() != fiber.address();
        if is_suspended && suspension.thread.object().is_some_and(&is_wanted) {
            let (ticks, callers) = (suspension.ticks(now), suspension.callers);
            let total = Some(ticks.seen.1 - ticks.seen.0);
            let record = |event, frames: Frames| record(suspension.serial, event, frames);
            // SAFETY: the same, and its callers are pinned.
            unsafe {
                describe(
                    CallChain { fiber, callers },
                    suspension,
                    ticks,
                    total,
                    walk,
                    record,
                )
            };
        }
    }
}

/// A wait that wasn't picked has no `total`, and is reported only to tell who held what. The
/// scheduler's frames are left out, so that the stack ends where a thread's would.
unsafe fn describe(
    chain: CallChain,
    suspension: &Suspension,
    ticks: Ticks,
    total: Option<Nanos>,
    walk: &mut Walk,
    mut report: impl FnMut(Event, Frames),
) -> Option<()> {
    // SAFETY: the chain's fibers are alive and don't run, and the GVL is held.
    let (hidden, claims) = unsafe {
        fingerprint(chain.fiber).filter(|&now| now == suspension.fingerprint)?;
        let depth = scheduler_depth(chain.fiber)?;
        let claims = if ticks.any() {
            Claims::of_suspended(chain, depth)
        } else {
            Claims::default()
        };
        if total.is_none() && !claims.are_contended() {
            return None;
        }
        match ruby_thread(suspension.thread) {
            Some(thread)
                if chain.callers.is_empty() && Fiber::running_in(thread) == Some(chain.fiber) =>
            {
                walk.read(thread)
            }
            _ => walk.read_fibers(chain.fibers()),
        }
        (
            ControlFrames::of(chain.fiber)?.reported_among(depth),
            claims,
        )
    };
    let event = Event::FiberWait {
        ticks,
        total: total.unwrap_or(0),
        labels: suspension.labels,
    };
    report(event, walk.frames().split(hidden).1);
    for event in claims.events((ticks.from, ticks.until)) {
        report(event, Frames::default());
    }
    Some(())
}

/// For a fiber that a scheduler has just resumed: how many frames of a walk are on top of its wait.
///
/// # Safety
///
/// It must be the caller's own.
pub unsafe fn frames_above_wait(fiber: Fiber) -> Option<usize> {
    // SAFETY: the fiber is alive, and its frames stay as they are.
    unsafe { Some(ControlFrames::of(fiber)?.reported_among(scheduler_depth(fiber)?)) }
}

/// How many of a fiber's innermost frames are its scheduler's. None if that didn't suspend it.
unsafe fn scheduler_depth(fiber: Fiber) -> Option<usize> {
    // SAFETY: the fiber is alive, and doesn't run.
    let (frames, scheduler) = (unsafe { ControlFrames::of(fiber) }?, fiber.scheduler()?);
    let mut receivers = frames.receivers();
    let first = receivers
        .by_ref()
        .take(SELECTOR_DEPTH)
        .position(|object| object == scheduler)?;
    Some(first + 1 + receivers.take_while(|&object| object == scheduler).count())
}

/// Tells one wait of a fiber from another.
unsafe fn fingerprint(fiber: Fiber) -> Option<u64> {
    // SAFETY: the fiber is alive, and doesn't run.
    Some(unsafe { ControlFrames::of(fiber) }?.fingerprint(SELECTOR_DEPTH))
}
