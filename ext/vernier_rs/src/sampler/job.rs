//! The postponed job: work that Ruby runs for us at a safe point. That is a sample without a
//! signal, the pools that a sample held, the sizes of new objects, and repairs to the hooks.
//!
//! Runs with the GVL. Must not call Ruby methods: the VM would swallow an interrupt raised in one.

use super::job_trigger::{IN_REPAIR, MEASURING_WANTED, REPAIR_WANTED, SAMPLE_WANTED};
use super::registry::{self, when_active};
use super::stack_sampler::StackSampler;
use super::{allocation_hook, gc_hook, reconfigure, threads};
use crate::vm::{hooks, new_objects, ractor};
use magnus::Ruby;
use std::ffi::c_void;
use std::sync::atomic::Ordering::SeqCst;
use vernier_rs_core::{os, panic};

pub unsafe extern "C" fn run(_: *mut c_void) {
    // SAFETY: a job runs on a Ruby thread that holds the GVL.
    let ruby = unsafe { Ruby::get_unchecked() };
    when_active(|| {
        let Some(thread) = threads::current(&ruby) else {
            return;
        };
        if thread.gc_since.get() != 0 {
            // SAFETY: this is the thread's own job, and no job runs inside a collection.
            unsafe { gc_hook::exit(thread, os::now()) };
            REPAIR_WANTED.store(true, SeqCst);
        }
        let sample = |sampler: &mut StackSampler| {
            if SAMPLE_WANTED.swap(false, SeqCst) {
                sampler.sample(os::now());
            }
            sampler.report_pools();
        };
        // SAFETY: this is the thread's own job, and the closure doesn't call Ruby.
        unsafe { StackSampler::in_hook(thread, sample) };
    });
    if !ractor::is_main(&ruby) || new_objects::is_stack_nearly_full(&ruby) {
        return;
    }
    let outcome = panic::contain(|| {
        if MEASURING_WANTED.swap(false, SeqCst) {
            allocation_hook::measure(&ruby);
        }
        if REPAIR_WANTED.swap(false, SeqCst) {
            repair_hooks(&ruby);
        }
    });
    if let Err(failure) = outcome {
        registry::lock().note_failure(failure);
    }
}

/// A collection, a full stack or a fork may have turned the hooks off, or left them with no
/// session.
fn repair_hooks(ruby: &Ruby) {
    IN_REPAIR.store(true, SeqCst);
    // A refresh would turn off the TracePoints of any other Ractor that runs.
    if !registry::lock().has_other_ractors() {
        // Only a lack of memory fails here, and the next collection tries again.
        let _ = hooks::refresh_events(ruby);
    }
    allocation_hook::resume(ruby);
    let _ = reconfigure::stop_if_unused(ruby);
    IN_REPAIR.store(false, SeqCst);
}
