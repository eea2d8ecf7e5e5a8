//! Records garbage collection, and charges its time to the stack that caused it.
//!
//! Runs inside the collector, with the GVL. Must not allocate Ruby objects or raise.

use super::account::Context;
use super::gvl_hook::running_slot;
use super::slot::Slot;
use super::{CLOCK, TARGETS, allocation_hook, job, when_active};
use crate::vm::hooks::{EventHook, traced_event};
use crate::vm::thread::RubyThread;
use crate::vm::{VALUE, gc};
use rb_sys::{
    RUBY_INTERNAL_EVENT_GC_END_MARK as END_MARK, RUBY_INTERNAL_EVENT_GC_END_SWEEP as END_SWEEP,
    RUBY_INTERNAL_EVENT_GC_ENTER as ENTER, RUBY_INTERNAL_EVENT_GC_EXIT as EXIT,
    RUBY_INTERNAL_EVENT_GC_START as START,
};
use vernier_rs_core::profile::{GcPhase, State};
use vernier_rs_core::record::event::Event;
use vernier_rs_core::{Nanos, os};

pub static HOOK: EventHook = EventHook {
    callback: on_event,
    events: ENTER | EXIT | START | END_MARK | END_SWEEP,
};

unsafe extern "C" fn on_event(_: VALUE, argument: *mut rb_sys::rb_trace_arg_t) {
    when_active(|| {
        // SAFETY: the VM passes a valid argument, on a living Ruby thread. Neither call allocates.
        let (event, thread) = unsafe {
            (
                traced_event(argument),
                RubyThread::from_raw(rb_sys::rb_thread_current()),
            )
        };
        let Some(slot) = running_slot(thread) else {
            return;
        };
        let now = os::now();
        let mark = |phase| slot.report(&Event::GcPhase { phase, at: now }, None, Context::GcEdge);
        slot.exclusively(|| match event {
            ENTER => enter(slot, now),
            EXIT => exit(slot, now),
            START => mark(GcPhase::Start),
            END_MARK => mark(GcPhase::EndMark),
            _ => mark(GcPhase::EndSweep),
        });
    });
}

/// Whether the main Ractor is in a collection that the hook didn't see begin. For a mark function.
pub fn missed_entry() -> bool {
    // SAFETY: mark functions run on a Ruby thread, and the call only reads.
    let slot = Slot::of(unsafe { rb_sys::rb_thread_current() });
    gc::is_running()
        && slot.is_some_and(|slot| slot.in_main_ractor.get() && slot.gc_since.get() == 0)
}

fn enter(slot: &Slot, now: Nanos) {
    slot.gc_since.set(now);
    // The ticker may be about to flag a fiber that this collection would free.
    TARGETS.wait_for_guards();
    let ran = slot.ticks(State::Running, (now, now), CLOCK.position(now));
    slot.miss(ran, slot.backlog(), Context::GcEdge);
    if cfg!(ruby_lt_4_0) || allocation_hook::HOOK.is_aside() {
        // If this step frees a Ractor, the hooks go off before its exit. The job then stands in.
        // And a hook that is still aside asked for the job in a fiber that has died, or in too deep a stack.
        job::look_in();
    }
}

/// Ends the thread's pause, if it is in one. Objects have stopped moving by now.
pub fn exit(slot: &Slot, now: Nanos) {
    let start = slot.gc_since.get();
    if start != 0 {
        slot.charge(
            &[slot.ticks(State::Gc, (start, now), CLOCK.position(now))],
            || slot.usage(now),
            Context::GcEdge,
        );
        slot.report(
            &Event::GcPause {
                start,
                end: now,
                info: gc::latest_info(),
            },
            None,
            Context::GcEdge,
        );
        slot.gc_since.set(0);
    }
}
