//! Survives a fault in a stack walk, or in a thread's list of mutexes.
//!
//! While `vm_make_env_each` moves a frame's locals to the heap, walking that frame follows a wild
//! pointer (<https://github.com/ruby/ruby/pull/16615>), and a signal can land there. The fault
//! handler then abandons the walk. Any other fault goes on to Ruby, which detects stack overflow
//! so.
//!
//! Runs in signal handlers. Must not allocate, lock or panic.

use libc::{c_int, c_void, siginfo_t};
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::Relaxed};
use vernier_rs_core::os::{self, signal, signal::Interposer};
use vernier_rs_core::record::{MAX_TARGETS, TargetId};

unsafe extern "C" {
    fn vernier_rs_attempt(
        work: extern "C" fn(*mut c_void),
        data: *mut c_void,
        exit_point: *mut *mut c_void,
    ) -> bool;
    fn vernier_rs_bail_out(exit_point: *mut c_void) -> !;
}

/// A walk in progress. A handler can't use thread-local storage, so these are in a table.
struct Attempt {
    thread: AtomicU64,
    exit_point: AtomicPtr<c_void>,
}

/// How many handlers can unwind native frames at once.
pub const UNWINDER_COUNT: usize = 8;

/// Who makes an attempt. Each has its own entry in [`ATTEMPTS`].
#[derive(Clone, Copy)]
pub enum Owner {
    SignalTarget(TargetId),
    /// An index below [`UNWINDER_COUNT`].
    Unwinder(usize),
    CollectorThread,
    /// The main Ractor's running thread. Its entry is last, since a handler may interrupt its
    /// attempt.
    WithGvl,
}

const OWNER_COUNT: usize = MAX_TARGETS + UNWINDER_COUNT + 2;

static ATTEMPTS: [Attempt; OWNER_COUNT] = [const {
    Attempt {
        thread: AtomicU64::new(0),
        exit_point: AtomicPtr::new(ptr::null_mut()),
    }
}; OWNER_COUNT];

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
/// The guard must be installed, and the caller must be the only user of `owner`. `work` must own
/// nothing that needs dropping, since it may be cut off at any read.
pub unsafe fn attempt<F: FnMut()>(owner: Owner, mut work: F) -> bool {
    extern "C" fn call<F: FnMut()>(work: *mut c_void) {
        // SAFETY: this is the `&mut F` below, which outlives the call.
        unsafe { (*work.cast::<F>())() }
    }
    let attempt = &ATTEMPTS[match owner {
        Owner::SignalTarget(id) => id.0,
        Owner::Unwinder(index) => MAX_TARGETS + index,
        Owner::CollectorThread => OWNER_COUNT - 2,
        Owner::WithGvl => OWNER_COUNT - 1,
    }];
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

/// An [`attempt`] outside a signal handler, in the main Ractor. Installs the guard if need be.
///
/// # Safety
///
/// `work` must be as for [`attempt`], and must not call Ruby.
pub unsafe fn attempt_with_gvl(_ruby: &magnus::Ruby, work: impl FnMut()) -> bool {
    let was_installed = SEGV.is_installed();
    install();
    // SAFETY: the guard is installed, `work` owns nothing, and no other thread of this Ractor runs.
    let survived = unsafe { attempt(Owner::WithGvl, work) };
    if !was_installed {
        uninstall();
    }
    survived
}

unsafe extern "C" fn on_fault(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let me = os::thread_handle();
    for attempt in &ATTEMPTS {
        let exit_point = attempt.exit_point.load(Relaxed);
        if !exit_point.is_null() && attempt.thread.load(Relaxed) == me {
            // The jump leaves this handler with its signal blocked, and a second fault would then
            // kill.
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
