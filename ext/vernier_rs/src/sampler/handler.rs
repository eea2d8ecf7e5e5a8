//! The `SIGPROF` handler.
//!
//! Interrupts a thread that holds the GVL, at any instruction. Must not allocate, lock, panic or
//! use thread-local storage, and runs on a small stack.

use super::stack_sampler::StackSampler;
use super::{TARGETS, cpu_timers, is_active};
use crate::vm::gc;
use libc::{c_int, c_void, siginfo_t};
use vernier_rs_core::os::{self, signal, signal::Interposer};

pub static SIGPROF: Interposer = Interposer::new(libc::SIGPROF, on_signal);

unsafe extern "C" fn on_signal(_: c_int, info: *mut siginfo_t, context: *mut c_void) {
    signal::preserving_errno(|| {
        // SAFETY: these are a handler's arguments. One that chains to us may pass none.
        unsafe {
            let may_fault = || !context.is_null() && !signal::faults_are_blocked(context);
            let walkable = || (is_active() && may_fault()).then_some(context);
            if let Some(index) = info.as_ref().and_then(cpu_timers::index_in) {
                cpu_timers::on_signal(index, walkable());
            } else if !info.as_ref().is_some_and(signal::may_be_tick) {
                SIGPROF.forward(info, context);
            } else if is_active() {
                on_tick(walkable());
            }
        }
    });
}

/// A tick that is skipped here stays unreported, and goes with the thread's next event.
///
/// # Safety
///
/// The caller must be the handler. `context` is its third argument, if a fault may interrupt it.
unsafe fn on_tick(context: Option<*mut c_void>) {
    let me = os::thread_handle();
    let thread = TARGETS.acknowledge(|thread| thread.native().handle == me);
    let (Some(thread), Some(context)) = (thread, context) else {
        return;
    };
    if thread.is_in_hook() || thread.gc_since.get() != 0 {
        return;
    }
    // One signal may land between the GC's flag and its hook. Two mean that no hook is coming.
    let in_gc = gc::is_running();
    if !in_gc || thread.met_unseen_gc.get() {
        // SAFETY: as the caller promised. The state is this thread's, and it is in no hook.
        unsafe { StackSampler::in_handler(thread, context) }.sample(os::now());
    }
    thread.met_unseen_gc.set(in_gc);
}
