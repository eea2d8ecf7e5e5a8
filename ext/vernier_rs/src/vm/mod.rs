//! Thin wrappers over Ruby's C API. Each says from where it may be called.

pub mod fault_guard;
pub mod frames;
pub mod gc;
pub mod hooks;
pub mod nogvl;
pub mod object;
pub mod ractor;
pub mod text;
pub mod thread;

pub use rb_sys::VALUE;
