//! The `SIGPROF` handler.
//!
//! Interrupts a thread that holds the GVL, at any instruction. Must not allocate, lock, panic or use
//! thread-local storage, and runs on a small stack.

use super::account::Context;
use super::{TARGETS, is_active, unwinding};
use crate::vm::gc;
use libc::{c_int, c_void, siginfo_t};
use vernier_rs_core::os::{self, signal, signal::Interposer};

pub static SIGPROF: Interposer = Interposer::new(libc::SIGPROF, on_signal);

unsafe extern "C" fn on_signal(_: c_int, info: *mut siginfo_t, context: *mut c_void) {
    signal::preserving_errno(|| {
        // SAFETY: these are a handler's arguments. One that chains to us may pass none.
        unsafe {
            let may_fault = || !context.is_null() && !signal::faults_are_blocked(context);
            if let Some(place) = info.as_ref().and_then(unwinding::alarm_in) {
                unwinding::on_alarm(place, (is_active() && may_fault()).then_some(context));
            } else if !info.as_ref().is_some_and(signal::may_be_tick) {
                SIGPROF.forward(info, context);
            } else if is_active() {
                on_tick(context, !may_fault());
            }
        }
    });
}

/// A tick that is passed over here stays in the slot, for the next report.
fn on_tick(context: *mut c_void, faults_are_blocked: bool) {
    let me = os::thread_handle();
    let Some(slot) = TARGETS.acknowledge(|slot| slot.native().handle == me) else {
        return;
    };
    if faults_are_blocked || slot.is_busy() || slot.gc_since.get() != 0 {
        return;
    }
    // One signal may land between the collector's flag and its hook. Two mean that no hook is coming.
    let in_gc = gc::is_running();
    if !in_gc || slot.met_gc.get() {
        slot.sample(os::now(), Context::Signal(context));
    }
    slot.met_gc.set(in_gc);
}
