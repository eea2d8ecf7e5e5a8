//! Works out who holds each object of a heap.
//!
//! This runs in a forked child that only reads the heap, so it allocates infallibly: a lack of
//! memory ends that child, and nothing else. The steps are [`Graph::walk`], the shortest [`paths`],
//! the [`dominators`], and the grouping of objects with like paths into a [`Census`].

mod census;
mod dominators;
mod graph;
mod grouping;
mod paths;

pub use census::{Census, Line};
pub use graph::Graph;
pub use grouping::group;

/// An object's place in the VM.
pub type Address = u64;

/// How strongly a kind of reference retains. An object belongs to the first tier that reaches it,
/// and no later tier shares it: an inline cache or a stale word on a stack retains nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// Constants and global variables.
    Names,
    Threads,
    /// Methods, with their literals and caches.
    Code,
    Vm,
    /// The profiler's own modules, which hold an object only if nothing else does.
    Profiler,
}

/// Where the paths of [`Tier::Vm`] begin.
pub const VM_HEADING: &str = "(the VM and C extensions)";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Plain,
    /// An Array, a Hash or a Proc, whose class says little of what it is for.
    Container,
    /// A class or a module that has a name. A path begins again there.
    Module,
    /// A living thread, where a path begins again too.
    Thread,
    Fiber,
    /// An internal object of the VM's, counted as a part of whatever refers to it.
    Hidden,
    /// An internal object that belongs in [`Tier::Code`].
    Code,
    /// The VM or its main Ractor. The program can refer to either, without holding what they hold.
    Vm,
    /// A module of the profiler.
    Profiler,
    /// A group of the collector's roots, and no object.
    Roots(Tier),
}

pub struct Roots {
    pub name: String,
    pub tier: Tier,
    pub objects: Vec<Address>,
}

pub struct Object {
    /// An index into [`Heap::classes`].
    pub class: u32,
    pub bytes: u64,
    pub kind: Kind,
}

/// A heap that stands still.
pub trait Heap {
    fn roots(&mut self) -> Vec<Roots>;

    /// Called once for each object that is reached. None if there is no living object there.
    fn describe(&mut self, object: Address) -> Option<Object>;

    fn references(&self, object: Address, visit: impl FnMut(Address));

    /// The names of the classes that [`Self::describe`] has met.
    fn classes(&self) -> &[String];

    /// What the program calls a reference from `parent` to `child`. If the parent is hidden,
    /// `owner` is what it is a part of, and otherwise the same. Both are zero for a root.
    fn name(&mut self, owner: Address, parent: Address, child: Address) -> Option<String>;

    /// What to call an object in place of its class: a module's or a thread's name, a block's line.
    fn title(&mut self, object: Address) -> Option<String>;
}
