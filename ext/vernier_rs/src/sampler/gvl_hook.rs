//! Records GVL hand-overs.
//!
//! Runs inside the scheduler's lock, sometimes on another thread than the one the event is about.
//! Must not allocate Ruby objects or raise, nor read one unless the event comes with the GVL.
//!
//! A hand-over with no tick in it costs two readings of the
//! clock: no lock, no walk, and seldom a system call.

use super::account::{Context, StateSpan};
use super::slot::{Slot, Word};
use super::{CLOCK, TARGETS, registry, ticker, when_active};
use crate::vm::hooks::GvlHook;
use crate::vm::thread::RubyThread;
use rb_sys::{
    RUBY_INTERNAL_THREAD_EVENT_EXITED as EXITED, RUBY_INTERNAL_THREAD_EVENT_READY as READY,
    RUBY_INTERNAL_THREAD_EVENT_RESUMED as RESUMED, RUBY_INTERNAL_THREAD_EVENT_STARTED as STARTED,
    RUBY_INTERNAL_THREAD_EVENT_SUSPENDED as SUSPENDED,
};
use std::ffi::c_void;
use vernier_rs_core::Nanos;
use vernier_rs_core::os::{self, NativeThread};
use vernier_rs_core::profile::DropReason;

pub static HOOK: GvlHook = GvlHook::new(on_event);

/// A signal that is on its way when a run ends lands here, and would blame the blocking call for what
/// came before it. It is ignored, unless the run was so short that no signal could land anywhere else.
const SHORT_RUN: Nanos = 25_000;

/// Never zero, and changes whenever a thread lets go of a GVL. Lost updates do no harm.
static RELEASES: Word = Word::new(1);

unsafe extern "C" fn on_event(
    event: u32,
    data: *const rb_sys::rb_internal_thread_event_data_t,
    _: *mut c_void,
) {
    when_active(|| {
        // SAFETY: the VM passes valid data.
        let value = unsafe { (*data).thread };
        if matches!(event, SUSPENDED | EXITED) {
            RELEASES.set(RELEASES.get() + 1);
        }
        // SAFETY: it isn't used after the exit, and until then the VM keeps a thread alive and in place.
        let thread = || unsafe { RubyThread::from_raw(value) };
        match (event, Slot::of(value)) {
            (SUSPENDED, Some(slot)) => suspend(slot, slot.backlog()),
            (READY, Some(slot)) => make_ready(slot),
            (RESUMED, Some(slot)) => resume(slot),
            (EXITED, Some(slot)) => exit(slot),
            // SAFETY: this event runs on the thread that creates the other, with the GVL.
            (STARTED, None) => {
                registry::lock().enrol_new(thread(), unsafe { rb_sys::rb_thread_current() })
            }
            (SUSPENDED | RESUMED, None) => discover(thread(), event == SUSPENDED),
            _ => {}
        }
    });
}

fn make_ready(slot: &Slot) {
    if !slot.running.get() && slot.ready().is_none() {
        let now = os::now();
        let by_itself = slot.native().handle == os::thread_handle();
        slot.releases_when_ready
            .set(if by_itself { RELEASES.get() } else { 0 });
        slot.set_ready(Some((now, CLOCK.position(now))));
    }
}

/// A waiting thread's stack can't change, so it is walked now, and only if a tick fell in the wait.
fn resume(slot: &'static Slot) {
    if slot.running.get() {
        leave_seat(slot);
        return take_seat(slot);
    }
    let read_clocks = || {
        let now = os::now();
        (now, CLOCK.position(now))
    };
    let (now, position) = match slot.ready() {
        // It asked for the GVL itself, and nobody had to let go: no time has passed.
        Some(ready) if slot.releases_when_ready.get() == RELEASES.get() => ready,
        Some(_) => read_clocks(),
        None => {
            // It was already in the queue when sampling began.
            slot.set_ready(Some((slot.clocks().at, slot.accounted())));
            read_clocks()
        }
    };
    slot.exclusively(|| {
        take_seat(slot);
        let [blocked, mut stalled] = slot.wait_until(now, position);
        stalled.clocks.switches += 1;
        slot.set_clocks(stalled.clocks);
        slot.set_ready(None);
        let usage = || {
            let usage = slot.usage_in_wait(&stalled.clocks);
            slot.note_cpu(usage.cpu, &stalled.clocks);
            usage
        };
        slot.charge(&[blocked.ticks, stalled.ticks], usage, Context::Hook);
        slot.reread_cpu_after_wait(&stalled.clocks);
        report_if_long(slot, &blocked);
        report_if_long(slot, &stalled);
    });
}

fn suspend(slot: &Slot, backlog: DropReason) {
    let now = os::now();
    if now.saturating_sub(slot.clocks().at) < SHORT_RUN {
        leave_seat(slot);
    } else {
        slot.exclusively(|| leave_seat(slot));
    }
    let position = CLOCK.position(now);
    // The thread may have been preempted since, and a signal have charged that time to this run.
    let span = slot.run_until(
        if slot.accounted() > position {
            os::now()
        } else {
            now
        },
        position,
    );
    slot.set_clocks(span.clocks);
    slot.reread_cpu_after_run(&span.clocks);
    slot.set_ready(None);
    slot.gc_since.set(0);
    slot.running.set(false);
    slot.miss(span.ticks, backlog, Context::Hook);
    report_if_long(slot, &span);
}

/// A thread from before the start that no list had: one in another Ractor.
#[cold]
fn discover(thread: RubyThread, was_running: bool) {
    let Some(slot) = registry::lock().enrol_old(thread) else {
        return;
    };
    if was_running {
        suspend(slot, DropReason::OtherRactor);
    } else {
        make_ready(slot);
        resume(slot);
    }
}

/// Closes the record of a thread that is gone.
#[cold]
pub fn exit(slot: &Slot) {
    if slot.running.get() {
        suspend(slot, slot.backlog());
    }
    registry::lock().retire(slot);
}

/// The calling thread's slot, from code that holds the GVL.
///
/// If an interrupt is pending, the VM may announce a suspension and then run on, with no word. Any
/// callback that finds its thread "waiting" therefore seats it again. Like a second suspension in a
/// row, that counts the time since the first as running.
pub fn running_slot(thread: RubyThread) -> Option<&'static Slot> {
    let slot = Slot::of(thread.value())?;
    if !slot.running.get() {
        slot.set_ready(None);
        take_seat(slot);
    }
    Some(slot)
}

#[inline]
fn take_seat(slot: &'static Slot) {
    let handle = os::thread_handle();
    if slot.native().handle != handle {
        slot.set_native(NativeThread {
            handle,
            id: os::thread_id(),
        });
        slot.start_cpu_clock();
    }
    slot.running.set(true);
    slot.set_seat(TARGETS.register(slot));
    ticker::wake_if_idle();
}

#[inline]
fn leave_seat(slot: &Slot) {
    if let Some(seat) = slot.seat() {
        TARGETS.unregister(seat);
        slot.set_seat(None);
    }
}

#[inline]
fn report_if_long(slot: &Slot, span: &StateSpan) {
    if let Some(event) = span.event() {
        slot.report(&event, None, Context::Hook);
    }
}
