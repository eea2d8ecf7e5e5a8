//! The self-tests, and the capabilities that they decide.

use crate::vm::capabilities::{Capability, Premise};
use crate::vm::internals::finalizers::FinalizerTable;
use crate::vm::internals::{marks, self_test};
use crate::vm::walk;
use magnus::rb_sys::AsRawValue;
use magnus::{Error, Object, RHash, RModule, Ruby, Value, function, method};

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("walks_agree?", function!(walk::compare_with_whole, 0))?;
    native.define_singleton_method("incremental_walk=", function!(set_incremental, 1))?;
    native.define_singleton_method("try_fibers", method!(try_fibers, 1))?;
    native.define_singleton_method("try_threads", function!(self_test::try_threads, 1))?;
    native.define_singleton_method("try_heap", function!(try_heap, 0))?;
    native.define_singleton_method("note_jits", function!(note_jits, 2))?;
    native.define_singleton_method("why_capabilities_are_off", function!(reasons, 0))
}

fn set_incremental(is_on: bool) {
    Premise::FrameLayout.set(is_on);
}

fn try_fibers(ruby: &Ruby, this: Value, group: Value) -> Result<(), Error> {
    self_test::try_fibers(ruby, this.as_raw(), group.as_raw())
}

fn try_heap(ruby: &Ruby) {
    marks::try_layout(ruby);
    FinalizerTable::find(ruby);
}

fn note_jits(has_yjit: bool, has_zjit: bool) {
    walk::HAS_YJIT.set(has_yjit);
    walk::HAS_ZJIT.set(has_zjit);
}

/// A capability that is on has nil.
fn reasons(ruby: &Ruby) -> Result<RHash, Error> {
    let reasons = ruby.hash_new();
    for &(capability, name) in Capability::ALL {
        reasons.aset(ruby.sym_new(name), capability.why_off())?;
    }
    Ok(reasons)
}
