//! A call tree as a list of lines, from the roots down or from the leaves up.

use super::{CallTree, Place, Selection};
use rustc_hash::FxHashMap;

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
    let (tree, own) = weigh(selection);
    let (mut total, mut children, mut roots) =
        (own.clone(), vec![Vec::new(); own.len()], Vec::new());
    for (index, node) in tree.nodes.iter().enumerate().rev() {
        if let Some(parent) = node.parent {
            total[parent as usize] += total[index];
        }
        if total[index] >= least {
            node.parent
                .map_or(&mut roots, |parent| &mut children[parent as usize])
                .push(index);
        }
    }
    let lines = |nodes: &[usize]| -> Vec<_> {
        nodes
            .iter()
            .map(|&node| (tree.nodes[node].place, own[node], total[node], node))
            .collect()
    };
    flatten(&tree, lines(&roots), |node| lines(&children[node]))
}

/// From each leaf to what called it.
pub fn callers(selection: &Selection, least: f64) -> Vec<Branch> {
    let (tree, own) = weigh(selection);
    // Sorts nodes, each with the weight that came up through it, by their place.
    let split = |nodes: Vec<(u32, f64)>, are_leaves: bool| {
        let mut groups = FxHashMap::<u32, (f64, Vec<_>)>::default();
        for (node, weight) in nodes {
            let node = tree.nodes[node as usize];
            let (total, parents) = groups.entry(node.place).or_default();
            *total += weight;
            parents.extend(node.parent.map(|parent| (parent, weight)));
        }
        let large = groups.into_iter().filter(|(_, (total, _))| *total >= least);
        large
            .map(|(place, (total, up))| (place, if are_leaves { total } else { 0.0 }, total, up))
            .collect()
    };
    let leaves = (0..)
        .zip(own.iter().copied())
        .filter(|&(_, weight)| weight > 0.0)
        .collect();
    flatten(&tree, split(leaves, true), |parents| split(parents, false))
}

fn weigh(selection: &Selection) -> (CallTree, Vec<f64>) {
    let (mut tree, mut own) = (CallTree::default(), Vec::new());
    let mut graft = tree.grafter(selection.profile, None, false);
    for item in &selection.items {
        let node = graft(item.stack, item.state) as usize;
        own.resize(own.len().max(node + 1), 0.0);
        own[node] += item.tally.amount;
    }
    drop(graft);
    (tree, own)
}

/// A place, its own and total weight, and what its children are found from.
type Line<T> = (u32, f64, f64, T);

/// Goes depth first without recursion, since a file's stacks may be of any depth.
fn flatten<T>(
    tree: &CallTree,
    roots: Vec<Line<T>>,
    children: impl Fn(T) -> Vec<Line<T>>,
) -> Vec<Branch> {
    let smallest_first = |mut lines: Vec<Line<T>>, depth: usize| {
        lines.sort_by(|a, b| a.2.total_cmp(&b.2).then(b.0.cmp(&a.0)));
        lines.into_iter().map(move |line| (line, depth))
    };
    let (mut pending, mut branches): (Vec<_>, _) = (smallest_first(roots, 0).collect(), Vec::new());
    while let Some(((place, own, total, key), depth)) = pending.pop() {
        branches.push(Branch {
            depth,
            place: tree.places[place as usize].clone(),
            own,
            total,
        });
        pending.extend(smallest_first(children(key), depth + 1));
    }
    branches
}
