//! Thin wrappers over Ruby's C API. Each says from where it may be called.

mod control_frames;
pub mod fault_guard;
pub mod frames;
pub mod gc;
pub mod hooks;
pub mod marks;
pub mod new_objects;
pub mod nogvl;
pub mod object;
pub mod ractor;
pub mod text;
pub mod thread;
pub mod walk;

pub use rb_sys::VALUE;
