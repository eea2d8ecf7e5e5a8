//! Stacks by method, whatever the line: the shape of a flame graph.

use super::Place;
use crate::profile::{Origin, Profile, State};
use crate::rows::Rows;
use crate::stack_table::StackId;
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
    /// A node that stands for no method, such as a thread.
    pub fn heading(&mut self, parent: Option<u32>, name: &str) -> u32 {
        let place = self.places.index(Place::named(name, Origin::Profiler));
        self.nodes.index(CallNode { parent, place })
    }

    /// Returns a function that finds the node for a sample of `profile`, under `root`. GC and waiting for
    /// the GVL get a leaf of their own. With `is_stable`, the same method of another run is the same node.
    pub fn grafter<'a>(
        &'a mut self,
        profile: &'a Profile,
        root: Option<u32>,
        is_stable: bool,
    ) -> impl FnMut(StackId, State) -> u32 {
        let table = &*profile.stacks;
        let (mut places, mut nodes) = (FxHashMap::default(), FxHashMap::default());
        let mut missing = Vec::new();
        move |stack, state| {
            let mut node = root;
            for id in std::iter::successors(Some(stack), |&id| table[id].parent) {
                if let Some(&known) = nodes.get(&id) {
                    node = Some(known);
                    break;
                }
                missing.push(id);
            }
            while let Some(id) = missing.pop() {
                let place = *places
                    .entry(table.leaf(id).func)
                    .or_insert_with_key(|&func| {
                        let place = Place::of_method(profile, &table[func]);
                        self.places.index(if is_stable {
                            place.stable(false)
                        } else {
                            place
                        })
                    });
                node = Some(*nodes.entry(id).or_insert(self.nodes.index(CallNode {
                    parent: node,
                    place,
                })));
            }
            match state.own_leaf() {
                Some(leaf) => self.heading(node, leaf.name()),
                None => node.expect("a stack has a frame"),
            }
        }
    }

    /// The node's place, and then its callers'.
    pub fn path(&self, node: u32) -> impl Iterator<Item = u32> {
        let nodes = std::iter::successors(Some(node), |&node| self.nodes[node as usize].parent);
        nodes.map(|node| self.nodes[node as usize].place)
    }
}
