//! Work that Ruby runs for us at a safe point: a sample without a signal, the sizes of new objects,
//! and upkeep.
//!
//! Runs with the GVL. Must not call Ruby methods: the VM would swallow an interrupt raised in one.

use super::account::Context;
use super::gvl_hook::running_slot;
use super::{allocation_hook, control, gc_hook, registry, when_active};
use crate::vm::hooks::{self, Job};
use crate::vm::thread::RubyThread;
use crate::vm::{new_objects, ractor};
use magnus::Ruby;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use vernier_rs_core::{os, panic};

pub static JOB: Job = Job::new(run);

static SAMPLE_WANTED: AtomicBool = AtomicBool::new(false);
static MEASURING_WANTED: AtomicBool = AtomicBool::new(false);
static UPKEEP_WANTED: AtomicBool = AtomicBool::new(false);
/// Upkeep allocates, and under `GC.stress` would ask for itself for ever.
static IN_UPKEEP: AtomicBool = AtomicBool::new(false);

/// Asks the main Ractor's running thread for its stack.
///
/// # Safety
///
/// The caller must be visiting that thread's seat, which holds off its exit and any collection.
pub unsafe fn request_sample() {
    SAMPLE_WANTED.store(true, SeqCst);
    // SAFETY: the running fiber can't be freed during the visit.
    unsafe { JOB.trigger() };
}

/// Asks for the sampled objects to be measured. For the allocation hook.
pub fn request_measuring() {
    MEASURING_WANTED.store(true, SeqCst);
    // SAFETY: this is a Ruby thread.
    unsafe { JOB.trigger() };
}

/// Asks for [`upkeep`]. For the VM's callbacks.
pub fn request_upkeep() {
    UPKEEP_WANTED.store(true, SeqCst);
    look_in();
}

/// Has the job check, once the collection is over, that its end was seen.
pub fn look_in() {
    if !IN_UPKEEP.load(SeqCst) {
        // SAFETY: no fiber that is running can be freed by the collection that is under way.
        unsafe { JOB.trigger() };
    }
}

unsafe extern "C" fn run(_: *mut c_void) {
    // SAFETY: a job runs on a Ruby thread that holds the GVL.
    let ruby = unsafe { Ruby::get_unchecked() };
    when_active(|| {
        let Some(slot) = running_slot(RubyThread::current(&ruby)) else {
            return;
        };
        if slot.gc_since.get() != 0 {
            slot.exclusively(|| gc_hook::exit(slot, os::now()));
            UPKEEP_WANTED.store(true, SeqCst);
        }
        if SAMPLE_WANTED.swap(false, SeqCst) {
            slot.exclusively(|| slot.sample(os::now(), Context::Hook));
        }
    });
    if ractor::is_main(&ruby) && !new_objects::lacks_room(&ruby) {
        let chores = || {
            if MEASURING_WANTED.swap(false, SeqCst) {
                allocation_hook::measure(&ruby);
            }
            if UPKEEP_WANTED.swap(false, SeqCst) {
                upkeep(&ruby);
            }
        };
        panic::contain(chores).unwrap_or_else(|message| registry::lock().note_panic(&message));
    }
}

/// Repairs what a collection, a full stack or a fork may have done: turned the hooks off, or left them
/// with no collector.
fn upkeep(ruby: &Ruby) {
    IN_UPKEEP.store(true, SeqCst);
    // A refresh would turn off the TracePoints of any other Ractor that runs.
    if !registry::lock().has_other_ractors() {
        // Only a lack of memory fails here, and the next collection tries again.
        let _ = hooks::refresh_events(ruby);
    }
    allocation_hook::come_back(ruby);
    let _ = control::settle(ruby);
    IN_UPKEEP.store(false, SeqCst);
}
