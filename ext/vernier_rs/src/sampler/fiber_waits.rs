//! Makes the events for a fiber that a scheduler has suspended, or that held up the event loop.
//!
//! Runs with the main Ractor's GVL. Must not allocate Ruby objects.

use super::call_chain::CallChain;
use super::lock_state::LockState;
use super::state::ruby_thread;
use super::suspensions::{self, Suspension};
use crate::vm::VALUE;
use crate::vm::internals::control_frame::ControlFrames;
use crate::vm::internals::fiber::Fiber;
use crate::vm::walk::Walk;
use vernier_rs_core::record::Position;
use vernier_rs_core::record::event::{Event, Serial, Ticks};
use vernier_rs_core::record::thread_state::ThreadState;
use vernier_rs_core::stack_table::Frames;
use vernier_rs_core::{MILLISECOND, Nanos};

/// A fiber that keeps its thread for this long has held up the event loop.
const LONG_TURN: Nanos = 10 * MILLISECOND;
/// How many frames there may be between a scheduler's own and the switch.
const SELECTOR_DEPTH: usize = 16;

/// The event for the present fiber's turn, if it has held up the others.
pub fn long_turn(thread: &ThreadState, now: Nanos) -> Option<Event> {
    let start = thread.fibers.turn_began_at.get();
    let is_long = start != 0 && now.saturating_sub(start) >= LONG_TURN;
    (is_long && thread.fibers.suspended.get() > 0)
        .then_some(Event::EventLoopHeld { start, end: now })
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
    // SAFETY: the GVL is held, and there has been no collection since `forget_freed`.
    for (fiber, suspension) in unsafe { suspensions.fibers() } {
        let is_suspended = suspension.thread.fibers.current.get() != fiber.address();
        if is_suspended && suspension.thread.object().is_some_and(&is_wanted) {
            let (ticks, callers) = (suspension.ticks(now), suspension.callers);
            let total = Some(ticks.seen.1 - ticks.seen.0);
            let record = |event, frames: Frames| record(suspension.serial, event, frames);
            // SAFETY: the fiber is alive and suspended, and its callers are pinned.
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
pub unsafe fn describe(
    chain: CallChain,
    suspension: &Suspension,
    ticks: Ticks,
    total: Option<Nanos>,
    walk: &mut Walk,
    mut report: impl FnMut(Event, Frames),
) -> Option<()> {
    // SAFETY: the chain's fibers are alive and don't run, and the GVL is held.
    let (hidden, locks) = unsafe {
        fingerprint(chain.fiber).filter(|&now| now == suspension.fingerprint)?;
        let depth = scheduler_depth(chain.fiber)?;
        let locks = if ticks.any() {
            LockState::of_suspended(chain, depth)
        } else {
            LockState::default()
        };
        if total.is_none() && !locks.are_contended() {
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
        (ControlFrames::of(chain.fiber)?.reported_among(depth), locks)
    };
    let event = Event::FiberWait {
        ticks,
        total: total.unwrap_or(0),
        labels: suspension.labels,
    };
    report(event, walk.frames().split(hidden).1);
    for event in locks.events((ticks.from, ticks.until)) {
        report(event, Frames::default());
    }
    Some(())
}

/// For a fiber that a scheduler has just resumed: how many frames of a walk are on top of its wait.
///
/// # Safety
///
/// The fiber must be the caller's own.
pub unsafe fn frames_above_wait(fiber: Fiber) -> Option<usize> {
    // SAFETY: the fiber is alive, and its frames stay as they are.
    unsafe { Some(ControlFrames::of(fiber)?.reported_among(scheduler_depth(fiber)?)) }
}

/// How many of a fiber's innermost frames are its scheduler's. None if no scheduler suspended it.
pub unsafe fn scheduler_depth(fiber: Fiber) -> Option<usize> {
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
pub unsafe fn fingerprint(fiber: Fiber) -> Option<u64> {
    // SAFETY: the fiber is alive, and doesn't run.
    Some(unsafe { ControlFrames::of(fiber) }?.fingerprint(SELECTOR_DEPTH))
}
