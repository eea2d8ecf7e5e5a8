//! Stacks by method, whatever the line: the shape of a flame graph.

use super::Place;
use crate::memory::{self, Grow};
use crate::profile::{Origin, Profile, State};
use crate::rows::Rows;
use crate::stack_table::{FuncId, StackId};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallNode {
    /// Always a lower index.
    pub parent: Option<u32>,
    pub place: u32,
}

/// Holds only the stacks that were asked for, from any number of profiles.
#[derive(Default)]
pub struct CallTree {
    pub places: Rows<Place>,
    pub nodes: Rows<CallNode>,
}

impl CallTree {
    /// With `is_stable`, the same method of another run is the same node.
    pub fn inserter<'a>(&'a mut self, profile: &'a Profile, is_stable: bool) -> StackInserter<'a> {
        StackInserter {
            tree: self,
            profile,
            is_stable,
            places: FxHashMap::default(),
            nodes: FxHashMap::default(),
        }
    }

    /// The node's place, and then its callers'.
    pub fn path(&self, node: u32) -> impl Iterator<Item = u32> {
        let nodes = std::iter::successors(Some(node), |&node| self.nodes[node as usize].parent);
        nodes.map(|node| self.nodes[node as usize].place)
    }
}

/// Adds one profile's stacks to a [`CallTree`]. It visits each of them once for each root.
pub struct StackInserter<'a> {
    tree: &'a mut CallTree,
    profile: &'a Profile,
    is_stable: bool,
    places: FxHashMap<FuncId, u32>,
    /// By root and stack.
    nodes: FxHashMap<(Option<u32>, StackId), u32>,
}

impl StackInserter<'_> {
    /// A node that stands for no method, such as a thread.
    pub fn heading(&mut self, parent: Option<u32>, name: &str) -> u32 {
        let place = self.tree.places.index(Place::named(name, Origin::Profiler));
        self.tree.nodes.index(CallNode { parent, place })
    }

    /// The node for a sample, under `root`. GC and waiting for the GVL get a leaf of their own.
    pub fn insert(&mut self, root: Option<u32>, stack: StackId, state: State) -> u32 {
        let table = &*self.profile.stacks;
        let (mut parent, mut missing) = (root, Vec::new());
        for id in std::iter::successors(Some(stack), |&id| table[id].parent) {
            if let Some(&known) = self.nodes.get(&(root, id)) {
                parent = Some(known);
                break;
            }
            memory::push(&mut missing, id);
        }
        while let Some(id) = missing.pop() {
            let place = self.place(table.leaf(id).func);
            let node = self.tree.nodes.index(CallNode { parent, place });
            self.nodes.make_room(1);
            self.nodes.insert((root, id), node);
            parent = Some(node);
        }
        match state.own_leaf() {
            Some(leaf) => self.heading(parent, leaf.name()),
            None => parent.expect("a stack has a frame"),
        }
    }

    fn place(&mut self, func: FuncId) -> u32 {
        self.places.make_room(1);
        *self.places.entry(func).or_insert_with(|| {
            let mut place = Place::of_method(self.profile, &self.profile.stacks[func]);
            if self.is_stable {
                place = place.stable(false);
            }
            self.tree.places.index(place)
        })
    }
}
