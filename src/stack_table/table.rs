//! The three tables that describe stacks, without the indexes that fill them.

use super::Func;
use std::ops::Index;

macro_rules! handle {
    ($(#[$doc:meta])* $name:ident => $table:ident: $row:ty) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Index<$name> for StackTable {
            type Output = $row;

            fn index(&self, id: $name) -> &$row {
                &self.$table[id.index()]
            }
        }
    };
}

handle! {
    /// A node of the stack trie. Its parent always has a lower index.
    StackId => stacks: Node
}
handle! {
    /// A line of a function.
    FrameId => frames: Frame
}
handle! {
    /// A function. Two may have the same name and file, as when code is loaded again.
    FuncId => funcs: Func
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Node {
    pub parent: Option<StackId>,
    pub frame: FrameId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    pub func: FuncId,
    /// Zero if the line isn't known.
    pub line: i32,
}

/// A stack is a leaf node; following its parents gives the callers.
#[derive(Clone, Debug, Default)]
pub struct StackTable {
    pub stacks: Vec<Node>,
    pub frames: Vec<Frame>,
    pub funcs: Vec<Func>,
}

impl StackTable {
    /// The frames of a stack, leaf first.
    pub fn frames_of(&self, stack: StackId) -> impl Iterator<Item = Frame> {
        std::iter::successors(Some(stack), |&id| self[id].parent).map(|id| self.leaf(id))
    }

    /// Roughly the bytes in use.
    pub fn memory(&self) -> usize {
        let of_func = |func: &Func| {
            size_of::<Func>() + func.name.len() + func.path.len() + func.absolute_path.len()
        };
        size_of_val(&*self.stacks)
            + size_of_val(&*self.frames)
            + self.funcs.iter().map(of_func).sum::<usize>()
    }

    pub fn leaf(&self, stack: StackId) -> Frame {
        self[self[stack].frame]
    }
}
