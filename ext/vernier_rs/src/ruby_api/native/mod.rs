//! The functions of `VernierRs::Native` that belong to no class.

mod capabilities;
mod listener;
mod mask;
mod meter;
mod process;
mod relay;
mod text;
mod threads;

use crate::vm::{gc, walk};
use magnus::{Error, Object, RModule, function};
use vernier_rs_core::os;

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("now", function!(os::now, 0))?;
    native.define_singleton_method("walk_counts", function!(walk_counts, 0))?;
    native.define_singleton_method("wipe_machine_stack", function!(gc::wipe_machine_stack, 0))?;
    capabilities::define(native)?;
    listener::define(native)?;
    mask::define(native)?;
    meter::define(native)?;
    process::define(native)?;
    relay::define(native)?;
    text::define(native)?;
    threads::define(native)
}

fn walk_counts() -> Vec<u64> {
    walk::counts().into()
}
