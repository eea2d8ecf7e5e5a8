//! Asks for the postponed job, and says what work the job is wanted for. Signal-safe, but for
//! the collector thread's requests, which may try the scheduler's lock.

use crate::vm::foreign::VmGuard;
use crate::vm::hooks::Job;
use magnus::Ruby;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use vernier_rs_core::record::TargetGuard;
use vernier_rs_core::record::thread_state::ThreadState;

pub static JOB: Job = Job::new();

pub static SAMPLE_WANTED: AtomicBool = AtomicBool::new(false);
pub static MEASURING_WANTED: AtomicBool = AtomicBool::new(false);
pub static REPAIR_WANTED: AtomicBool = AtomicBool::new(false);
/// A repair allocates, and under `GC.stress` would ask for itself for ever.
pub static IN_REPAIR: AtomicBool = AtomicBool::new(false);

/// Asks a running thread for its stack, if it is the main Ractor's. For the collector thread.
pub fn request_sample(target: &TargetGuard<ThreadState>) {
    if target.thread.in_main_ractor.get() {
        SAMPLE_WANTED.store(true, SeqCst);
        request_run_in(target);
    }
}

/// The same as [`request_run`], for the collector thread.
pub fn request_run_in(target: &TargetGuard<ThreadState>) {
    VmGuard::acquire().inspect(|vm| vm.running(target).request(&JOB));
}

/// Asks for the sampled objects to be measured. For the allocation hook.
pub fn request_measuring() {
    MEASURING_WANTED.store(true, SeqCst);
    // SAFETY: this is a Ruby thread.
    JOB.trigger(&unsafe { Ruby::get_unchecked() });
}

/// Asks for the hooks to be repaired. For the VM's callbacks.
pub fn request_repair() {
    REPAIR_WANTED.store(true, SeqCst);
    request_run();
}

/// Asks for a run, which ends a GC pause whose EXIT event never came, and does any work left over.
/// Signal-safe, on a Ruby thread.
pub fn request_run() {
    if !IN_REPAIR.load(SeqCst) {
        // SAFETY: only the VM's callbacks and the handler call this, on a Ruby thread.
        JOB.trigger(&unsafe { Ruby::get_unchecked() });
    }
}
