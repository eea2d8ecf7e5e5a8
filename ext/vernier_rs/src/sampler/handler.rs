//! The handler of `SIGPROF`, and of the CPU timers' signal.
//!
//! Interrupts a thread at any instruction, and runs on a small stack. Must not allocate, lock, panic
//! or use thread-local storage. Nor may it make a system call through libc, where a preloaded library
//! could do any of those.

use super::events::{self, IfFull};
use super::stack_sampler::StackSampler;
use super::state::{CLOCK, TARGETS, is_active, ticks_by_timer};
use super::{cpu_timers, unwinding};
use crate::vm::gc;
use crate::vm::walk::MAX_NATIVE_DEPTH;
use libc::{c_int, c_void, siginfo_t};
use vernier_rs_core::os::{self, signal, signal::Interposer};
use vernier_rs_core::record::event::Event;
use vernier_rs_core::record::thread_state::ThreadState;
use vernier_rs_core::stack_table::Frames;

pub static SIGPROF: Interposer = Interposer::new(libc::SIGPROF, on_signal);
pub static TIMER_SIGNAL: Interposer = Interposer::new(signal::TIMER_SIGNAL, on_signal);

unsafe extern "C" fn on_signal(number: c_int, info: *mut siginfo_t, context: *mut c_void) {
    signal::preserving_errno(|| {
        // SAFETY: these are a handler's arguments. A handler that chains to ours may pass nulls.
        unsafe {
            let may_fault = || !context.is_null() && !signal::faults_are_blocked(context);
            let walkable = || (is_active() && may_fault()).then_some(context);
            if let Some(index) = info.as_ref().and_then(cpu_timers::index_in) {
                walkable().inspect(|&context| on_timer(index, context));
            } else if number == signal::TIMER_SIGNAL {
                TIMER_SIGNAL.forward(info, context);
            } else if !info.as_ref().is_some_and(signal::take_tick) {
                SIGPROF.forward(info, context);
            } else if is_active()
                && let Some(thread) = TARGETS.acknowledge(is_me)
            {
                walkable().inspect(|&context| sample(thread, context));
            }
        }
    });
}

fn is_me(thread: &ThreadState) -> bool {
    thread.native().handle == os::thread_handle()
}

/// A CPU timer fires at each of the kernel's ticks, and most of those aren't the schedule's.
///
/// # Safety
///
/// The caller must be the handler, which a fault may interrupt, and `context` its third argument.
unsafe fn on_timer(index: usize, context: *mut c_void) {
    let now = os::now();
    if let Some(thread) = TARGETS.find(is_me) {
        let is_due = || CLOCK.has_just_ticked(now) || thread.accounted() < CLOCK.position(now);
        if ticks_by_timer() && is_due() {
            // SAFETY: this is the handler, on that thread.
            unsafe { sample(thread, context) };
        }
    } else if unwinding::WANTED.get()
        && let Some(thread) = cpu_timers::thread_at(index)
        && thread.has_own_clock()
        && thread.native().id == os::thread_id()
        && !thread.holds_gvl.get()
        && !thread.is_in_hook()
    {
        let report = |handles: &[u64]| {
            let frames = Frames::new(handles, &[0; MAX_NATIVE_DEPTH]);
            events::report(thread, &Event::Computing { at: now }, frames, IfFull::Drop);
        };
        // SAFETY: this is the handler, and a fault may interrupt it.
        unsafe { unwinding::with_frames(context, report) };
    }
}

/// A tick that is skipped here stays unreported, and goes with the thread's next event.
///
/// # Safety
///
/// As for [`on_timer`], and `thread` must be the caller, which holds a GVL.
unsafe fn sample(thread: &ThreadState, context: *mut c_void) {
    if thread.is_in_hook() || thread.gc_since.get() != 0 {
        return;
    }
    // One signal may land between the GC's flag and its hook. Two mean that no hook is coming.
    let in_gc = gc::is_running();
    if !in_gc || thread.met_unseen_gc.get() {
        // SAFETY: this is the thread's own handler, faults aren't blocked, and no hook is under
        // way.
        unsafe { StackSampler::in_handler(thread, context) }.sample(os::now());
    }
    thread.met_unseen_gc.set(in_gc);
}
