//! Finds a trie's nodes by their parent and frame.

use super::{Node, StackId};
use crate::memory::{self, Grow};
use rustc_hash::FxHashMap;

/// An index of a list of nodes.
///
/// A new stack adds a chain of nodes, so most nodes come right after their parent. Those are found
/// by their place, and only the first of each chain is in the map.
#[derive(Default)]
pub struct Branches(FxHashMap<Node, StackId>);

impl Branches {
    #[inline]
    pub fn find(&self, nodes: &[Node], node: Node) -> Option<StackId> {
        let place = place_in_chain(node);
        match nodes.get(place.index()) == Some(&node) {
            true => Some(place),
            false => self.0.get(&node).copied(),
        }
    }

    /// Appends a node that [`Self::find`] didn't find.
    pub fn add(&mut self, nodes: &mut Vec<Node>, node: Node) -> StackId {
        let id = StackId(u32::try_from(nodes.len()).expect("a trie has fewer than 2^32 nodes"));
        self.0.make_room(1);
        memory::push(nodes, node);
        if id != place_in_chain(node) {
            self.0.insert(node, id);
        }
        id
    }

    /// Roughly the bytes in use.
    pub fn memory(&self) -> usize {
        self.0.capacity() * size_of::<(Node, StackId)>()
    }
}

#[inline]
fn place_in_chain(node: Node) -> StackId {
    StackId(node.parent.map_or(0, |parent| parent.0 + 1))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stack_table::FrameId;

    #[test]
    fn every_node_is_found_and_only_branches_take_memory() {
        let (mut branches, mut nodes) = (Branches::default(), Vec::new());
        let node = |parent: Option<u32>, frame| Node {
            parent: parent.map(StackId),
            frame: FrameId(frame),
        };
        let chain = [node(None, 1), node(Some(0), 2), node(Some(1), 3)];
        let others = [node(Some(0), 3), node(Some(3), 2), node(None, 2)];
        for new in chain.into_iter().chain(others) {
            assert_eq!(branches.find(&nodes, new), None);
            branches.add(&mut nodes, new);
        }
        for (index, &known) in (0..).zip(&nodes) {
            assert_eq!(branches.find(&nodes, known), Some(StackId(index)));
        }
        assert_eq!(branches.0.len(), 2);
    }
}
