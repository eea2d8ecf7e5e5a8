//! The inverted call tree, found without walking up from each leaf.
//!
//! The leaves are sorted by their paths, read from the leaf to the root, as in a suffix array. The
//! leaves whose paths begin the same way are then a range of that list. Such a range is a node of
//! the inverted tree: a binary search finds its children, and prefix sums give its weight.

use super::CallTree;
use crate::memory;
use std::ops::Range;

pub struct InvertedTree<'a> {
    tree: &'a CallTree,
    /// By node.
    ancestry: Vec<Ancestry>,
    /// The nodes that have weight of their own, in order of their paths.
    leaves: Vec<u32>,
    /// The weight before each leaf, and then the whole. They are integers, so that a difference is
    /// exact and equal weights tie.
    prefix_sums: Vec<u128>,
    /// A power of two, which turns a weight into such an integer.
    scale: f64,
}

/// The leaves whose paths have their first `length` places in common.
pub struct InvertedNode {
    leaves: Range<usize>,
    length: u32,
}

/// A skew-binary jump pointer, which leads to any ancestor in a logarithmic number of steps.
#[derive(Clone, Copy)]
struct Ancestry {
    depth: u32,
    jump: u32,
}

impl<'a> InvertedTree<'a> {
    /// `own` has each node's own weight.
    pub fn new(tree: &'a CallTree, own: &[f64]) -> Self {
        let ranks = path_ranks(tree);
        let mut leaves = memory::collect((0..own.len() as u32).filter(|&n| own[n as usize] > 0.0));
        leaves.sort_unstable_by_key(|&leaf| ranks[leaf as usize]);

        let whole = own.iter().sum::<f64>().max(1.0);
        let scale = (120.0 - whole.log2().ceil()).exp2();
        let mut prefix_sums = memory::filled(0u128, leaves.len() + 1);
        for (index, &leaf) in leaves.iter().enumerate() {
            prefix_sums[index + 1] = prefix_sums[index] + (own[leaf as usize] * scale) as u128;
        }
        Self {
            tree,
            ancestry: ancestry(tree),
            leaves,
            prefix_sums,
            scale,
        }
    }

    /// Its children are the places that are leaves.
    pub fn root(&self) -> InvertedNode {
        InvertedNode {
            leaves: 0..self.leaves.len(),
            length: 0,
        }
    }

    /// Each child's place and weight, and the child.
    pub fn children(&self, node: InvertedNode) -> impl Iterator<Item = (u32, f64, InvertedNode)> {
        let InvertedNode { mut leaves, length } = node;
        std::iter::from_fn(move || {
            loop {
                let rest = &self.leaves[leaves.clone()];
                let place = self.place_above(*rest.first()?, length);
                let count = rest.partition_point(|&leaf| self.place_above(leaf, length) == place);
                let group = leaves.start..leaves.start + count;
                leaves.start = group.end;
                // A path that ends here has no caller.
                let Some(place) = place else { continue };
                let weight = self.prefix_sums[group.end] - self.prefix_sums[group.start];
                let child = InvertedNode {
                    leaves: group,
                    length: length + 1,
                };
                return Some((place, weight as f64 / self.scale, child));
            }
        })
    }

    /// The place `distance` calls above a node. None if that is past the root.
    fn place_above(&self, mut node: u32, distance: u32) -> Option<u32> {
        let ancestry = |node: u32| self.ancestry[node as usize];
        let depth = ancestry(node).depth.checked_sub(distance)?;
        while ancestry(node).depth > depth {
            let jump = ancestry(node).jump;
            node = if ancestry(jump).depth >= depth {
                jump
            } else {
                self.tree.nodes[node as usize].parent?
            };
        }
        Some(self.tree.nodes[node as usize].place)
    }
}

fn ancestry(tree: &CallTree) -> Vec<Ancestry> {
    let mut all =
        memory::collect((0..tree.nodes.len() as u32).map(|jump| Ancestry { depth: 0, jump }));
    for (index, node) in tree.nodes.iter().enumerate() {
        let Some(parent) = node.parent else { continue };
        let first = all[parent as usize];
        let second = all[first.jump as usize];
        let third = all[second.jump as usize];
        // Two jumps of the same length join into one.
        let joins = first.depth - second.depth == second.depth - third.depth;
        all[index] = Ancestry {
            depth: first.depth + 1,
            jump: if joins { second.jump } else { parent },
        };
    }
    all
}

/// Each node's rank by its path from itself to the root, found by prefix doubling. A path comes
/// before the longer ones that begin with it.
fn path_ranks(tree: &CallTree) -> Vec<u32> {
    // `ranks` orders the paths by their first k places, and `above` has the node k calls up.
    // Each round doubles k.
    let mut ranks = memory::collect(tree.nodes.iter().map(|node| node.place));
    let mut above = memory::collect(tree.nodes.iter().map(|node| node.parent));
    let mut order = memory::collect((0..ranks.len()).map(|node| (0u64, node)));
    while above.iter().any(Option::is_some) {
        for (key, node) in &mut order {
            let second_half = above[*node].map_or(0, |up| ranks[up as usize] + 1);
            *key = u64::from(ranks[*node]) << 32 | u64::from(second_half);
        }
        order.sort_unstable_by_key(|&(key, _)| key);
        let mut distinct = 0;
        for tied in order.chunk_by(|a, b| a.0 == b.0) {
            for &(_, node) in tied {
                ranks[node] = distinct;
            }
            distinct += 1;
        }
        if distinct as usize == ranks.len() {
            break;
        }
        // An ancestor has a lower index, so its entry is still that of this round.
        for node in (0..above.len()).rev() {
            above[node] = above[node].and_then(|up| above[up as usize]);
        }
    }
    ranks
}
