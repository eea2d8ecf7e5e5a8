//! The functions of `VernierRs::Native` that belong to no class.

mod listener;
mod mask;
mod meter;
mod process;
mod relay;
mod text;
mod threads;

use crate::vm::internals::self_test;
use crate::vm::{gc, walk};
use magnus::rb_sys::AsRawValue;
use magnus::{Error, Object, RModule, Ruby, Value, function, method};
use vernier_rs_core::os;

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("incremental_walk=", function!(set_incremental, 1))?;
    native.define_singleton_method("walks_agree?", function!(walk::compare_with_whole, 0))?;
    native.define_singleton_method("knows_fibers?", method!(knows_fibers, 1))?;
    native.define_singleton_method("note_zjit", function!(note_zjit, 0))?;
    native.define_singleton_method("now", function!(os::now, 0))?;
    native.define_singleton_method("walk_counts", function!(walk_counts, 0))?;
    native.define_singleton_method("wipe_machine_stack", function!(gc::wipe_machine_stack, 0))?;
    listener::define(native)?;
    mask::define(native)?;
    meter::define(native)?;
    process::define(native)?;
    relay::define(native)?;
    text::define(native)?;
    threads::define(native)
}

fn knows_fibers(ruby: &Ruby, this: Value, group: Value) -> Result<bool, Error> {
    self_test::run(ruby, this.as_raw(), group.as_raw())
}

fn note_zjit() {
    walk::HAS_ZJIT.set(true);
}

fn walk_counts() -> Vec<u64> {
    walk::counts().into()
}

fn set_incremental(is_on: bool) {
    walk::IS_INCREMENTAL.set(is_on);
}
