//! The object through which the garbage collector sees what no other Ruby object holds.

use crate::vm::{foreign, stacks};
use crate::{bursts, heap, listener, malloc, sampler};
use magnus::{DataTypeFunctions, Ruby, TypedData, gc::Compactor, gc::Marker};
use std::sync::{Arc, Mutex};
use vernier_rs_core::panic::lock;
use vernier_rs_core::stack_table::SharedStacks;

/// Locked only with the GVL, so no fork finds it held.
static PINNED: Mutex<Vec<SharedStacks>> = Mutex::new(Vec::new());

/// Lives as long as the VM. It has no write barrier, so every collection marks it.
#[derive(TypedData)]
#[magnus(class = "VernierRs::Native::Root", mark, compact, free_immediately)]
pub struct Root(#[expect(dead_code, reason = "Ruby frees only an object with some data")] u8);

impl Root {
    pub const INSTANCE: Self = Self(0);
}

impl DataTypeFunctions for Root {
    fn mark(&self, marker: &Marker) {
        foreign::wait_for_marking_holds();
        sampler::mark(marker);
        heap::mark(marker);
        malloc::mark(marker);
        let tables = lock(&PINNED).clone();
        tables.iter().for_each(|table| stacks::pin(marker, table));
    }

    fn compact(&self, compactor: &Compactor) {
        heap::after_compaction(compactor);
    }
}

/// Ruby frees the root after the last `at_exit` block and finalizer, before it tears the VM down.
impl Drop for Root {
    fn drop(&mut self) {
        foreign::close();
        listener::stop();
        sampler::shut_down();
        bursts::halt();
    }
}

/// Pins a table's frames until it is dropped, whatever becomes of the table's Ruby object.
pub struct PinnedStacks(SharedStacks);

impl PinnedStacks {
    /// The table must be pinned by something else up to now.
    pub fn new(_ruby: &Ruby, stacks: SharedStacks) -> Self {
        lock(&PINNED).push(stacks.clone());
        Self(stacks)
    }

    pub fn stacks(&self) -> &SharedStacks {
        &self.0
    }

    /// Names one function. False if all have a name. Runs Ruby code.
    pub fn name_next(&self, ruby: &Ruby) -> Result<bool, magnus::Error> {
        // SAFETY: the root pins the table.
        unsafe { stacks::name_next(ruby, &self.0) }
    }

    pub fn name_all(&self, ruby: &Ruby) -> Result<(), magnus::Error> {
        while self.name_next(ruby)? {}
        Ok(())
    }
}

impl Drop for PinnedStacks {
    fn drop(&mut self) {
        let mut pinned = lock(&PINNED);
        if let Some(index) = pinned.iter().position(|other| Arc::ptr_eq(other, &self.0)) {
            pinned.swap_remove(index);
        }
    }
}
