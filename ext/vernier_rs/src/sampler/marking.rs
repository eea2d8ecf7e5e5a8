//! Shows the garbage collector what the sampler refers to.
//!
//! Runs in mark functions. Must not allocate Ruby objects.

use super::state::is_active;
use super::{gc_hook, job_trigger, registry};
use crate::vm::gc;
use magnus::gc::Marker;
use std::sync::Arc;
use vernier_rs_core::stack_table::SharedStacks;

pub fn mark(marker: &Marker) {
    let references = registry::lock().references(marker);
    gc::pin(marker, &references);
    if cfg!(ruby_lt_4_0) && is_active() && gc_hook::missed_entry() {
        registry::lock().note_lost_hooks();
        job_trigger::request_repair();
    }
}

/// Whether [`mark`] pins this table's frames, so that its own object needn't.
pub fn pins(stacks: &SharedStacks) -> bool {
    registry::lock()
        .running
        .iter()
        .any(|session| Arc::ptr_eq(&session.stacks, stacks))
}
