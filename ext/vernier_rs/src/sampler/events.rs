//! Puts a thread's events in the ring. Must not allocate Ruby objects.

use super::lock_state::LockState;
use super::registry;
use super::state::RING;
use vernier_rs_core::profile::{DropReason, State};
use vernier_rs_core::record::event::{self, Event, Ticks, Usage};
use vernier_rs_core::record::thread_state::ThreadState;
use vernier_rs_core::stack_table::Frames;

/// What to do if the ring has no room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum IfFull {
    /// For hooks: empties the ring, under the registry's lock.
    Drain,
    /// For the signal handler. The timeline notices the gap, and says so.
    Drop,
}

pub fn report(thread: &ThreadState, event: &Event, frames: Frames, if_full: IfFull) {
    let push = || event::push(&RING, thread.serial(), event, frames);
    if push().is_err() && if_full == IfFull::Drain {
        registry::lock().drain();
        let _ = push();
    }
}

/// Reports an event that has no stack, from a hook.
pub fn report_in_hook(thread: &ThreadState, event: &Event) {
    report(thread, event, Frames::default(), IfFull::Drain);
}

/// Reports the event from a hook, if there is one.
#[inline]
pub fn report_any(thread: &ThreadState, event: Option<Event>) {
    if let Some(event) = event {
        report_in_hook(thread, &event);
    }
}

/// Reports ticks with their stack, and what the thread held or waited for meanwhile.
#[inline]
pub fn report_sampled(
    thread: &ThreadState,
    ticks: Ticks,
    usage: Usage,
    (frames, locks): (Frames, &LockState),
    if_full: IfFull,
) {
    let backlog = thread.backlog();
    report(
        thread,
        &Event::Sampled {
            ticks,
            backlog,
            usage,
        },
        frames,
        if_full,
    );
    for event in locks.events((ticks.from, ticks.until)) {
        report(thread, &event, Frames::default(), if_full);
    }
}

/// Reports ticks that get no walk.
#[inline]
pub fn report_missed(thread: &ThreadState, mut ticks: Ticks, reason: DropReason, if_full: IfFull) {
    if !ticks.any() {
        return;
    }
    if reason == DropReason::UnseenGc && ticks.state == State::Running {
        ticks.state = State::Gc;
    }
    report(
        thread,
        &Event::Missed { ticks, reason },
        Frames::default(),
        if_full,
    );
    thread.set_accounted(ticks.until);
}
