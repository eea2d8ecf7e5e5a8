//! Thin wrappers over Ruby's C API. Each says from where it may be called.

pub mod at_exit;
pub mod capabilities;
mod error;
pub mod fault_guard;
pub mod foreign;
pub mod frames;
pub mod gc;
pub mod hooks;
pub mod internals;
pub mod new_objects;
pub mod nogvl;
pub mod object;
pub mod objspace_library;
pub mod peek;
pub mod premises;
pub mod ractor;
pub mod stacks;
pub mod text;
pub mod thread;
pub mod variables;
pub mod walk;

pub use error::{contain, error, io_error};
pub use rb_sys::VALUE;
