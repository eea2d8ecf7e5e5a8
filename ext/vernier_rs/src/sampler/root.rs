//! The object through which the garbage collector sees the sampler, and moves the heap trackers' objects.

use super::{SharedStacks, control, gc_hook, is_active, job, registry};
use crate::vm::gc;
use magnus::{DataTypeFunctions, TypedData, gc::Compactor, gc::Marker};
use std::sync::Arc;

/// Lives as long as the VM. It has no write barrier, so every collection marks it.
#[derive(TypedData)]
#[magnus(class = "VernierRs::Native::Root", mark, compact, free_immediately)]
pub struct Root(#[expect(dead_code, reason = "Ruby frees only an object with some data")] u8);

impl Root {
    pub const INSTANCE: Self = Self(0);
}

/// Whether the root marks this table's frames, so that its own object needn't.
pub fn pins(stacks: &SharedStacks) -> bool {
    registry::lock()
        .running
        .iter()
        .any(|session| Arc::ptr_eq(&session.stacks, stacks))
}

impl DataTypeFunctions for Root {
    fn mark(&self, marker: &Marker) {
        let references = registry::lock().references(marker);
        gc::pin(marker, &references);
        gc::pin(marker, &crate::heap::references());
        if cfg!(ruby_lt_4_0) && is_active() && gc_hook::missed_entry() {
            registry::lock().note_lost_hooks();
            job::request_upkeep();
        }
    }

    fn compact(&self, compactor: &Compactor) {
        crate::heap::after_compaction(compactor);
    }
}

/// Ruby frees it after the last `at_exit` block and finalizer, and before it tears the VM down.
impl Drop for Root {
    fn drop(&mut self) {
        control::machinery().halt();
    }
}
