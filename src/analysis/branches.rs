//! A call tree as a list of lines, from the roots down or from the leaves up.

use super::inverted::InvertedTree;
use super::{CallTree, Place, Selection};
use crate::{memory, sort};

/// A line. Its children follow it, largest first.
#[derive(Clone, Debug)]
pub struct Branch {
    pub depth: usize,
    pub place: Place,
    pub own: f64,
    pub total: f64,
}

/// From each root to what it called. Branches that weigh less than `least` are left out.
pub fn callees(selection: &Selection, least: f64) -> Vec<Branch> {
    let (tree, own) = own_weights(selection);
    let mut total = memory::collect(own.iter().copied());
    let (mut roots, mut children) = (Vec::new(), memory::filled(Vec::new(), own.len()));
    for (index, node) in tree.nodes.iter().enumerate().rev() {
        if let Some(parent) = node.parent {
            total[parent as usize] += total[index];
        }
        if total[index] >= least {
            let siblings = node
                .parent
                .map_or(&mut roots, |parent| &mut children[parent as usize]);
            memory::push(siblings, index);
        }
    }
    let lines = |nodes: &[usize]| {
        memory::collect(nodes.iter().map(|&node| Line {
            place: tree.nodes[node].place,
            own: own[node],
            total: total[node],
            node,
        }))
    };
    flatten(&tree, lines(&roots), |node| lines(&children[node]))
}

/// From each leaf to what called it. Branches that weigh less than `least` are left out.
pub fn callers(selection: &Selection, least: f64) -> Vec<Branch> {
    let (tree, own) = own_weights(selection);
    let inverted = InvertedTree::new(&tree, &own);
    let lines = |parent, are_leaves: bool| {
        let large = inverted
            .children(parent)
            .filter(|&(_, total, _)| total >= least);
        memory::collect(large.map(|(place, total, node)| Line {
            place,
            own: if are_leaves { total } else { 0.0 },
            total,
            node,
        }))
    };
    flatten(&tree, lines(inverted.root(), true), |node| {
        lines(node, false)
    })
}

/// The selection's call tree, and each node's own weight.
fn own_weights(selection: &Selection) -> (CallTree, Vec<f64>) {
    let (mut tree, mut own) = (CallTree::default(), Vec::new());
    let mut inserter = tree.inserter(selection.profile, false);
    for item in &selection.items {
        let node = inserter.insert(None, item.stack, item.state) as usize;
        let missing = (node + 1).saturating_sub(own.len());
        memory::extend(&mut own, std::iter::repeat_n(0.0, missing));
        own[node] += item.tally.amount;
    }
    (tree, own)
}

/// A branch that isn't yet in the list.
struct Line<N> {
    place: u32,
    own: f64,
    total: f64,
    /// What its children are found from.
    node: N,
}

/// Goes depth first without recursion, since a file's stacks may be of any depth.
fn flatten<N>(
    tree: &CallTree,
    roots: Vec<Line<N>>,
    children: impl Fn(N) -> Vec<Line<N>>,
) -> Vec<Branch> {
    let smallest_first = |mut lines: Vec<Line<N>>, depth: usize| {
        sort::by(&mut lines, |a, b| {
            a.total.total_cmp(&b.total).then(b.place.cmp(&a.place))
        });
        lines.into_iter().map(move |line| (line, depth))
    };
    let (mut pending, mut branches) = (memory::collect(smallest_first(roots, 0)), Vec::new());
    while let Some((line, depth)) = pending.pop() {
        let branch = Branch {
            depth,
            place: tree.places[line.place as usize].clone(),
            own: line.own,
            total: line.total,
        };
        memory::push(&mut branches, branch);
        memory::extend(&mut pending, smallest_first(children(line.node), depth + 1));
    }
    branches
}
