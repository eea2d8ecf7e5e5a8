//! Survives a fault in a stack walk.
//!
//! While the VM moves a frame's locals to the heap, walking that frame follows a wild pointer. A
//! signal can land there. The fault handler then abandons the walk; any other fault goes on to
//! Ruby, which detects stack overflow that way.
//!
//! Runs in signal handlers. Must not allocate, lock or panic.

use libc::{c_int, c_void, siginfo_t};
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};
use vernier_rs_core::os::{self, signal, signal::Interposer};
use vernier_rs_core::record::MAX_TARGETS;

unsafe extern "C" {
    fn vernier_rs_attempt(
        work: extern "C" fn(*mut c_void),
        data: *mut c_void,
        exit_point: *mut *mut c_void,
    ) -> bool;
    fn vernier_rs_bail_out(exit_point: *mut c_void) -> !;
}

/// A walk in progress. There is a place for each seat and a few more, because a handler can't use thread-local storage.
struct Attempt {
    thread: AtomicU64,
    exit_point: AtomicPtr<c_void>,
}

pub const SPARE_PLACES: usize = 8;

pub fn spare_place(index: usize) -> usize {
    MAX_TARGETS + index
}

static ATTEMPTS: [Attempt; MAX_TARGETS + SPARE_PLACES] = [const {
    Attempt {
        thread: AtomicU64::new(0),
        exit_point: AtomicPtr::new(ptr::null_mut()),
    }
}; MAX_TARGETS + SPARE_PLACES];

static SEGV: Interposer = Interposer::new(libc::SIGSEGV, on_fault);
static BUS: Interposer = Interposer::new(libc::SIGBUS, on_fault);

pub fn install() {
    SEGV.install();
    BUS.install();
}

pub fn uninstall() {
    SEGV.uninstall(false);
    BUS.uninstall(false);
}

/// Runs `work`. False if it faulted.
///
/// # Safety
///
/// The caller must be a signal handler, and the only user of
/// `place`, which is its seat's index or a spare one. `work` must own nothing that needs dropping and may be cut off at any read.
pub unsafe fn attempt<F: FnMut()>(place: usize, mut work: F) -> bool {
    extern "C" fn call<F: FnMut()>(work: *mut c_void) {
        // SAFETY: this is the `&mut F` below, which outlives the call.
        unsafe { (*work.cast::<F>())() }
    }
    let attempt = &ATTEMPTS[place];
    attempt.thread.store(os::thread_handle(), Relaxed);
    // SAFETY: the pointers are valid for the call, and the caller allows the jump over `work`.
    unsafe {
        vernier_rs_attempt(
            call::<F>,
            (&raw mut work).cast(),
            attempt.exit_point.as_ptr(),
        )
    }
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let me = os::thread_handle();
    for attempt in &ATTEMPTS {
        let exit_point = attempt.exit_point.load(Relaxed);
        if !exit_point.is_null() && attempt.thread.load(Relaxed) == me {
            // The jump leaves this handler with its signal blocked, and a second fault would then kill.
            // SAFETY: this is the handler's third argument.
            unsafe { signal::restore_mask(context) };
            // SAFETY: this thread set the exit point, in a call that hasn't returned.
            unsafe { vernier_rs_bail_out(exit_point) }
        }
    }
    let interposer = if signal == libc::SIGSEGV { &SEGV } else { &BUS };
    // SAFETY: these are the handler's arguments. Ruby may jump out, over frames that own nothing.
    if !unsafe { interposer.forward(info, context) } {
        interposer.reset_to_default();
    }
}
