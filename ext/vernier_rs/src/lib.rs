//! The Ruby extension: the only code that touches the VM.
//!
//! Each module imports only from those before it:
//!
//! 1. [`vm`] wraps the C API.
//! 2. [`bursts`] decides which new objects a hook sees. [`pool`] reads connection pools, and
//!    [`request_record`] the requests that are running.
//! 3. [`sampler`] records what threads do, and [`heap`] tracks objects. Neither knows the other.
//! 4. [`listener`] answers other processes, and [`malloc`] tracks what C code allocates.
//! 5. [`process`] ties those to the garbage collector, to forks and to exits.
//! 6. [`recorder`] runs one collector's mode, and assembles its profiles.
//! 7. [`ruby_api`] binds all that to Ruby's classes.

mod bursts;
mod heap;
mod listener;
mod malloc;
mod pool;
mod process;
mod recorder;
mod request_record;
mod ruby_api;
mod sampler;
mod vm;

use std::alloc::System;
use vernier_rs_core::memory::{EmergencyReserve, OwnPages};

#[global_allocator]
static ALLOCATOR: EmergencyReserve<OwnPages<System>> = EmergencyReserve(OwnPages(System));

#[magnus::init]
fn init(ruby: &magnus::Ruby) -> Result<(), magnus::Error> {
    vm::premises::check(ruby)?;
    ruby_api::define(ruby)?;
    heap::workers::watch_features(ruby)?;
    process::watch(ruby);
    Ok(())
}
