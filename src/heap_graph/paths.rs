//! Finds a shortest path to each object, in the first [`Tier`] that reaches it.

use super::graph::{Edges, NO_NODE, Node, ROOT};
use super::{Kind, Tier};

const TIERS: [Tier; 5] = [
    Tier::Names,
    Tier::Threads,
    Tier::Code,
    Tier::Vm,
    Tier::Profiler,
];

pub struct Paths {
    /// Each node's predecessor on its path.
    pub parents: Vec<Node>,
    /// Each node comes after its parent.
    pub order: Vec<Node>,
}

/// Also removes each reference from a later tier to an object of an earlier one.
pub fn find(edges: &mut Edges, kinds: &[Kind]) -> Paths {
    let mut parents = vec![NO_NODE; kinds.len()];
    let mut reached_in = vec![Tier::Names; kinds.len()];
    let (mut order, mut next) = (vec![ROOT], 0);
    let mut deferred = TIERS.map(|_| Vec::new());
    order.reserve_exact(kinds.len());
    parents[ROOT as usize] = ROOT;
    for tier in TIERS {
        let mut waiting = std::mem::take(&mut deferred[tier as usize]).into_iter();
        while let Some(node) = waiting
            .next()
            .or_else(|| order.get(next).copied().inspect(|_| next += 1))
        {
            let own_tier = tier_of(kinds[node as usize]);
            if own_tier > tier {
                deferred[own_tier as usize].push(node);
                continue;
            }
            for &child in edges.of(node) {
                if parents[child as usize] == NO_NODE {
                    (parents[child as usize], reached_in[child as usize]) = (node, tier);
                    order.push(child);
                }
            }
        }
    }

    let (mut kept, mut start) = (0, 0);
    for node in 0..kinds.len() {
        let (tier, end) = (
            reached_in[node].max(tier_of(kinds[node])),
            edges.offsets[node + 1],
        );
        for index in std::mem::replace(&mut start, end)..end {
            let child = edges.targets[index as usize];
            edges.targets[kept] = child;
            kept += usize::from(tier <= reached_in[child as usize]);
        }
        edges.offsets[node + 1] = kept as u32;
    }
    edges.targets.truncate(kept);
    Paths { parents, order }
}

/// The tier of the references from such an object, at the least.
fn tier_of(kind: Kind) -> Tier {
    match kind {
        Kind::Roots(tier) => tier,
        Kind::Thread | Kind::Fiber => Tier::Threads,
        Kind::Code => Tier::Code,
        Kind::Vm => Tier::Vm,
        Kind::Profiler => Tier::Profiler,
        _ => Tier::Names,
    }
}
