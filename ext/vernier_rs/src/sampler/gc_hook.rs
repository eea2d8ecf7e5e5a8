//! Records garbage collection, and charges its time to the stack that caused it.
//!
//! Runs inside the collector, with the GVL. Must not allocate Ruby objects or raise.

use super::events::{self, IfFull};
use super::registry::when_active;
use super::stack_sampler::StackSampler;
use super::state::{CLOCK, TARGETS};
use super::{allocation_hook, job_trigger, threads};
use crate::vm::capabilities::Premise;
use crate::vm::hooks::{EventHook, traced_event};
use crate::vm::internals::trace_arg;
use crate::vm::{VALUE, gc};
use magnus::Ruby;
use rb_sys::{
    RUBY_INTERNAL_EVENT_GC_END_MARK as END_MARK, RUBY_INTERNAL_EVENT_GC_END_SWEEP as END_SWEEP,
    RUBY_INTERNAL_EVENT_GC_ENTER as ENTER, RUBY_INTERNAL_EVENT_GC_EXIT as EXIT,
    RUBY_INTERNAL_EVENT_GC_START as START,
};
use vernier_rs_core::profile::{GcPhase, State};
use vernier_rs_core::record::event::Event;
use vernier_rs_core::record::thread_state::ThreadState;
use vernier_rs_core::{Nanos, os};

pub static HOOK: EventHook = EventHook {
    callback: on_event,
    events: ENTER | EXIT | START | END_MARK | END_SWEEP,
};

unsafe extern "C" fn on_event(_: VALUE, argument: *mut rb_sys::rb_trace_arg_t) {
    when_active(|| {
        // SAFETY: the VM passes a valid argument, on a thread that holds the GVL.
        let (event, ruby) = unsafe { (traced_event(argument), Ruby::get_unchecked()) };
        let Some(thread) = threads::current(&ruby) else {
            return;
        };
        let now = os::now();
        let mark = |phase| events::report_in_hook(thread, &Event::GcPhase { phase, at: now });
        thread.excluding_handler(|| match event {
            ENTER => enter(thread, now),
            // SAFETY: this is the thread's own hook, at the end of its step of the collector.
            EXIT => unsafe { exit(thread, now) },
            START => {
                // MMTk has no other event. Its own threads collect while this one waits, and the job
                // ends the pause.
                if !Premise::DefaultGc.holds() && thread.gc_since.get() == 0 {
                    enter(thread, now);
                    job_trigger::request_run();
                }
                mark(GcPhase::Start);
            }
            END_MARK => mark(GcPhase::EndMark),
            _ => mark(GcPhase::EndSweep),
        });
    });
}

/// Whether the main Ractor is in a collection that the hook didn't see begin. For a mark function.
pub fn missed_entry() -> bool {
    if !Premise::DefaultGc.holds() {
        return false;
    }
    // SAFETY: the default collector marks on a Ruby thread, and the call only reads.
    let thread = threads::state_of(unsafe { rb_sys::rb_thread_current() });
    let has_no_entry =
        |thread: &ThreadState| thread.in_main_ractor.get() && thread.gc_since.get() == 0;
    // SAFETY: mark functions run with the GVL.
    let ruby = unsafe { Ruby::get_unchecked() };
    gc::is_running() && thread.is_some_and(has_no_entry) && !trace_arg::is_in_newobj_hook(&ruby)
}

fn enter(thread: &ThreadState, now: Nanos) {
    thread.gc_since.set(now);
    // The collector thread may be about to flag a fiber that this collection would free.
    TARGETS.wait_for_guards();
    let ran = thread.ticks(State::Running, (now, now), CLOCK.position(now));
    events::report_missed(thread, ran, thread.backlog(), IfFull::Drain);
    // If this step frees a Ractor, the hooks go off before its EXIT event, and the job must end the
    // pause: https://bugs.ruby-lang.org/issues/19112
    // An allocation hook that is still suspended asked for the job in a fiber that has died, or in
    // too deep a stack, so it needs another try.
    if cfg!(ruby_lt_4_0) || allocation_hook::HOOK.own_hook.is_suspended() {
        job_trigger::request_run();
    }
}

/// Ends the thread's pause, if it is in one.
///
/// # Safety
///
/// The caller must be a hook or a job on `thread` itself, and objects must have stopped moving.
pub unsafe fn exit(thread: &ThreadState, now: Nanos) {
    let end_pause = |sampler: &mut StackSampler| {
        let start = thread.gc_since.get();
        if start == 0 {
            return;
        }
        if !Premise::DefaultGc.holds() {
            thread.add_delegated_cpu(now.saturating_sub(start));
        }
        let ticks = thread.ticks(State::Gc, (start, now), CLOCK.position(now));
        sampler.charge(&[ticks], || thread.usage(now));
        events::report_in_hook(
            thread,
            &Event::GcPause {
                start,
                end: now,
                info: gc::latest_info(),
            },
        );
        thread
            .gc_time
            .set(thread.gc_time.get() + now.saturating_sub(start));
        thread.gc_since.set(0);
    };
    // SAFETY: this is the thread's own hook or job, objects have stopped moving, and the closure
    // allocates no Ruby object.
    unsafe { StackSampler::at_gc_exit(thread, end_pause) };
}
