//! Stacks, stored once each as the nodes of a trie.

mod branches;
mod frames;
mod handles;
mod interner;
mod names;
mod rotating;
mod table;

pub use branches::Branches;
pub use frames::{FrameBuffer, Frames, RawFrame};
pub use handles::Handles;
pub use interner::{Interner, MAX_DEPTH};
pub use names::{template_name, without_addresses};
pub use rotating::{Generation, RotatingTable, SharedStacks};
pub use table::{Frame, FrameId, FuncId, Node, StackId, StackTable};

/// The file name of a function written in C.
pub const C_FUNCTION_FILE: &str = "<cfunc>";

/// How the absolute path of a native function begins. The name of its library follows.
pub const NATIVE_FILE: &str = "<native>";

/// A method, block or file body.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Func {
    pub name: Box<str>,
    /// The path as the program gave it. Empty for a C function.
    pub path: Box<str>,
    /// Empty for evaluated code, and [`C_FUNCTION_FILE`] for a C function.
    pub absolute_path: Box<str>,
    pub first_line: i32,
}

impl Func {
    pub fn is_native(&self) -> bool {
        self.absolute_path.starts_with(NATIVE_FILE)
    }

    /// The most exact file name that there is.
    pub fn filename(&self) -> &str {
        if self.absolute_path.is_empty() || self.is_native() {
            &self.path
        } else {
            &self.absolute_path
        }
    }
}

/// Whether a method of that name is one of this gem's, in Ruby or in Rust.
pub fn is_profilers(method: &str) -> bool {
    let rest = method.strip_prefix("VernierRs");
    rest.is_some_and(|rest| rest.starts_with([':', '.', '#']))
}

/// A synthetic frame, which says something that real frames can't.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placeholder {
    /// Stands for the outer frames of a stack that was too deep.
    Truncated,
    /// The stack of a thread that hadn't begun its block, or had finished it.
    NoFrames,
    /// Holds time for which no stack could be taken.
    NotSampled,
    /// Shown by a report under the stack that caused a collection.
    Gc,
    /// Shown by a report under a stack that was ready to run.
    GvlWait,
}

impl Placeholder {
    pub fn name(self) -> &'static str {
        match self {
            Self::Truncated => "(truncated)",
            Self::NoFrames => "(no Ruby frames)",
            Self::NotSampled => "(not sampled)",
            Self::Gc => "(garbage collection)",
            Self::GvlWait => "(waiting for the GVL)",
        }
    }

    pub fn func(self) -> Func {
        Func {
            name: self.name().into(),
            ..Func::default()
        }
    }
}
