//! Records fiber switches, and notes threads as they begin and end.
//!
//! Runs in the main Ractor, with the GVL, where a `TracePoint` would. May allocate, but must not
//! raise.

use super::events::{self, IfFull};
use super::registry::{self, when_active};
use super::stack_sampler::StackSampler;
use super::state::CLOCK;
use super::{adoption, fibers, requests, threads, traces};
use crate::vm::VALUE;
use crate::vm::hooks::{EventHook, traced_event};
use crate::vm::thread::RubyThread;
use magnus::rb_sys::{FromRawValue, protect};
use magnus::{Ruby, TryConvert, Value};
use rb_sys::{RUBY_EVENT_FIBER_SWITCH, RUBY_EVENT_THREAD_BEGIN, RUBY_EVENT_THREAD_END};
use vernier_rs_core::record::event::{Event, SkippedSwitches};
use vernier_rs_core::record::thread_state::ThreadState;
use vernier_rs_core::{Nanos, os};

/// After a burst of this many, a thread records one fiber switch an interval and counts the rest.
const SWITCH_BURST: u64 = 256;
const LONGEST_SWITCH_GAP: Nanos = 10_000_000;

pub static HOOK: EventHook = EventHook {
    callback: on_event,
    events: RUBY_EVENT_THREAD_BEGIN | RUBY_EVENT_THREAD_END | RUBY_EVENT_FIBER_SWITCH,
};

unsafe extern "C" fn on_event(_: VALUE, argument: *mut rb_sys::rb_trace_arg_t) {
    when_active(|| {
        // SAFETY: the VM passes a valid argument, on a thread that holds the GVL.
        let (event, ruby) = unsafe { (traced_event(argument), Ruby::get_unchecked()) };
        let Some(thread) = threads::current(&ruby) else {
            return;
        };
        match event {
            RUBY_EVENT_THREAD_BEGIN => adoption::note_main_ractor(&ruby, thread),
            RUBY_EVENT_THREAD_END => end_thread(&ruby, thread),
            // SAFETY: this is the thread's own hook.
            _ => unsafe { switch_fiber(thread) },
        }
    });
}

/// Names the thread now, so that it can be collected once it exits.
///
/// An error here is an interrupt, which the VM would have dropped too, as the thread is ending. The
/// thread then stays pinned, and is named at the stop.
fn end_thread(ruby: &Ruby, thread: &ThreadState) {
    requests::leave(thread);
    thread.is_ending.set(true);
    let serial = thread.serial();
    traces::switch(serial, None);
    if let Ok(description) = RubyThread::current(ruby).describe(ruby) {
        for session in &mut registry::lock().running {
            session.name_thread(serial, description.clone());
        }
    }
}

/// # Safety
///
/// The caller must be the hook, on `thread` itself.
unsafe fn switch_fiber(thread: &'static ThreadState) {
    let (now, skipped) = (os::now(), thread.skipped_switches());
    // SAFETY: this is the thread's own hook, and following a switch doesn't call Ruby.
    unsafe { StackSampler::in_hook(thread, |sampler| fibers::switch(thread, sampler, now)) };
    if thread.fiber_switch_limiter.is_throttled(now) {
        let since = if skipped.count == 0 {
            now
        } else {
            skipped.since
        };
        return thread.set_skipped_switches(SkippedSwitches {
            count: skipped.count + 1,
            since,
        });
    }
    let gap = CLOCK.interval().min(LONGEST_SWITCH_GAP);
    thread
        .fiber_switch_limiter
        .spend(now, gap, SWITCH_BURST * gap);
    thread.set_skipped_switches(SkippedSwitches::default());

    // SAFETY: the GVL is held, and an object's id is an object.
    let id = protect(|| unsafe { rb_sys::rb_obj_id(rb_sys::rb_fiber_current()) })
        .map(|id| unsafe { Value::from_raw(id) });
    let fiber = id.and_then(u64::try_convert).unwrap_or(0);
    let report = |sampler: &mut StackSampler| {
        let may_walk = !thread.walk_limiter.is_throttled(now);
        let frames = if may_walk {
            sampler.walk(now).ok()
        } else {
            None
        };
        let event = Event::FiberSwitch {
            at: now,
            fiber,
            skipped,
        };
        events::report(thread, &event, frames.unwrap_or_default(), IfFull::Drain);
    };
    // SAFETY: this is the thread's own hook, and the closure doesn't touch Ruby.
    unsafe { StackSampler::in_hook(thread, report) };
}
