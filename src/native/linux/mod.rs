//! Linux, on x86-64 and aarch64.

mod cpu;
mod elf;
mod library;
mod names;
mod registry;
mod symbols;
mod walk;
mod weave;

pub use registry::{prepare, refresh};
pub use walk::{Scratch, unwind};
pub use weave::Weaver;
