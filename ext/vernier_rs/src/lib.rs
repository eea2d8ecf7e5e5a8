//! The Ruby extension: the only code that touches the VM.
//!
//! [`vm`] wraps the C API, [`sampler`] records what threads do, [`heap`] tracks objects, and
//! [`ruby_api`] gives Ruby its classes.

mod heap;
mod ruby_api;
mod sampler;
mod vm;

#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: vernier_rs_core::os::allocator::Allocator =
    vernier_rs_core::os::allocator::Allocator;

#[magnus::init]
fn init(ruby: &magnus::Ruby) -> Result<(), magnus::Error> {
    #[cfg(target_os = "linux")]
    vernier_rs_core::os::allocator::watch_forks();
    ruby_api::define(ruby)
}
