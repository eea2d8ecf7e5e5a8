//! Linux, on x86-64 and aarch64.

mod callers;
mod cpu;
mod elf;
mod imports;
mod library;
mod names;
mod registry;
mod symbols;
mod trampolines;
mod walk;
mod weave;

pub use callers::{CallSite, each_caller};
pub use imports::{await_loads, library_changes, redirect};
pub use registry::{code_of_library, prepare, refresh};
pub use trampolines::{lookup_hook, on_stack};
pub use walk::{Scratch, unwind};
pub use weave::Weaver;
