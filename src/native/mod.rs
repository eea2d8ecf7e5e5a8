//! Native stacks: C and Rust frames, woven into Ruby's.
//!
//! [`prepare`] and [`refresh`] keep a list of the loaded libraries. A signal handler calls
//! [`unwind`] to turn its context into addresses. Later a [`Weaver`] names them and puts them among
//! the Ruby frames of the same sample.
//!
//! For native memory, [`redirect`] sends the libraries' calls of a function to a hook, and the hook
//! finds its [`each_caller`] from a [`CallSite`].

use crate::stack_table::Func;
use std::sync::Arc;

#[cfg_attr(
    all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    ),
    path = "linux/mod.rs"
)]
#[cfg_attr(
    not(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    path = "unsupported.rs"
)]
mod platform;

pub use platform::{
    CallSite, Scratch, Weaver, await_loads, code_of_library, each_caller, library_changes,
    lookup_hook, on_stack, prepare, redirect, refresh, unwind,
};

/// Stands among native addresses for frames that were running Ruby code.
pub const BOUNDARY: u64 = 0;

/// What a [`Weaver`] needs to know of a Ruby frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RubyFrame {
    /// The address of the function behind a C method. None for a method written in Ruby.
    pub entry: Option<u64>,
}

/// A function whose callers are to call a hook in its place.
pub struct Redirect {
    pub name: &'static str,
    pub real: u64,
    pub hook: u64,
    /// An address in each library that is to go on calling the real function.
    pub spared: Vec<u64>,
}

/// Where a caller's code is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller {
    /// Holds the start of the function.
    Interpreter(u64),
    Library,
    /// Code that a JIT made, or a library that isn't listed yet.
    Unknown,
}

/// A frame of a mixed stack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Woven {
    /// An index into the Ruby frames.
    Ruby(usize),
    /// A function and a line, which is 0 if unknown.
    Native(Arc<Func>, i32),
}
