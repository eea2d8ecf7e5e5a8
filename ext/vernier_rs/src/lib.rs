//! The Ruby extension: the only code that touches the VM.
//!
//! [`vm`] wraps the C API, [`sampler`] records what threads do, [`heap`] tracks objects, and
//! [`ruby_api`] gives Ruby its classes.

mod heap;
mod ruby_api;
mod sampler;
mod vm;

#[magnus::init]
fn init(ruby: &magnus::Ruby) -> Result<(), magnus::Error> {
    ruby_api::define(ruby)
}
