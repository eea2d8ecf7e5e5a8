//! Finds each node's immediate dominator: the nearest node that is on every path to it.
//!
//! This is Lengauer and Tarjan's algorithm with simple path compression, in O(m log n). Nothing
//! recurses, since a linked list is as deep as it is long.

use super::graph::{Edges, NO_NODE, Node, ROOT};

/// Each node's immediate dominator. Every node must be reachable from [`ROOT`], which dominates
/// itself.
pub fn find(edges: Edges) -> Vec<Node> {
    // From here on a node is known by its number in depth-first order.
    let (numbers, parents) = number(&edges);
    let predecessors = reverse(edges, &numbers);
    let count = numbers.len() as Node;
    let mut forest = Forest {
        ancestors: parents,
        semis: (0..count).collect(),
        labels: (0..count).collect(),
        path: Vec::new(),
    };
    // While a node waits in its semidominator's bucket, its entry here links to the bucket's next
    // node.
    let mut dominators = vec![NO_NODE; count as usize];
    let mut buckets = vec![NO_NODE; count as usize];
    for node in (0..count).rev() {
        let mut waiting = buckets[node as usize];
        while waiting != NO_NODE {
            let least = forest.least_above(waiting, node);
            let found = if forest.semi(least) < node {
                least
            } else {
                node
            };
            waiting = std::mem::replace(&mut dominators[waiting as usize], found);
        }
        for &predecessor in predecessors.of(node).iter().filter(|_| node != ROOT) {
            let least = forest.least_above(predecessor, node);
            forest.semis[node as usize] = forest.semi(node).min(forest.semi(least));
        }
        if node != ROOT {
            dominators[node as usize] =
                std::mem::replace(&mut buckets[forest.semi(node) as usize], node);
        }
    }
    dominators[ROOT as usize] = ROOT;
    for node in 1..count as usize {
        if dominators[node] != forest.semis[node] {
            dominators[node] = dominators[dominators[node] as usize];
        }
    }

    let mut nodes = buckets;
    for (node, &number) in (0..).zip(&numbers) {
        nodes[number as usize] = node;
    }
    let dominator = |number: Node| nodes[dominators[number as usize] as usize];
    numbers.into_iter().map(dominator).collect()
}

/// Returns each node's depth-first number, and for each number, its parent's number.
fn number(edges: &Edges) -> (Vec<Node>, Vec<Node>) {
    let mut numbers = vec![NO_NODE; edges.node_count()];
    let mut parents = Vec::with_capacity(numbers.len());
    numbers[ROOT as usize] = 0;
    parents.push(0);
    // A node, and how many of its edges have been followed.
    let mut stack = vec![(ROOT, 0u32)];
    while let Some((node, done)) = stack.pop() {
        let rest = &edges.of(node)[done as usize..];
        if let Some(at) = rest
            .iter()
            .position(|&child| numbers[child as usize] == NO_NODE)
        {
            numbers[rest[at] as usize] = parents.len() as Node;
            parents.push(numbers[node as usize]);
            stack.extend((at + 1 < rest.len()).then_some((node, done + at as u32 + 1)));
            stack.push((rest[at], 0));
        }
    }
    (numbers, parents)
}

/// The edges into each node, by number.
fn reverse(edges: Edges, numbers: &[Node]) -> Edges {
    let mut offsets = vec![0u32; numbers.len() + 1];
    for &target in &edges.targets {
        offsets[numbers[target as usize] as usize] += 1;
    }
    let mut sum = 0;
    for offset in &mut offsets {
        sum += *offset;
        *offset = sum;
    }
    let mut targets = vec![0; edges.targets.len()];
    for (node, &number) in (0..).zip(numbers) {
        for &target in edges.of(node) {
            let offset = &mut offsets[numbers[target as usize] as usize];
            *offset -= 1;
            targets[*offset as usize] = number;
        }
    }
    Edges { offsets, targets }
}

/// The nodes that have been processed, each linked to an ancestor.
struct Forest {
    ancestors: Vec<Node>,
    semis: Vec<Node>,
    /// For each node, the node with the least semidominator on the compressed path to its ancestor.
    labels: Vec<Node>,
    path: Vec<Node>,
}

impl Forest {
    #[inline]
    fn semi(&self, node: Node) -> Node {
        self.semis[node as usize]
    }

    /// The node with the least semidominator among `node` and its ancestors after `current`.
    #[inline]
    fn least_above(&mut self, node: Node, current: Node) -> Node {
        if node <= current {
            return node;
        }
        let mut top = node;
        while self.ancestors[top as usize] > current {
            self.path.push(top);
            top = self.ancestors[top as usize];
        }
        while let Some(below) = self.path.pop() {
            let (label, above) = (self.labels[below as usize], self.labels[top as usize]);
            if self.semi(above) < self.semi(label) {
                self.labels[below as usize] = above;
            }
            self.ancestors[below as usize] = self.ancestors[top as usize];
            top = below;
        }
        self.labels[node as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edges(lists: &[Vec<Node>]) -> Edges {
        let ends = lists.iter().scan(0, |end, list| {
            *end += list.len() as u32;
            Some(*end)
        });
        Edges {
            offsets: [0].into_iter().chain(ends).collect(),
            targets: lists.concat(),
        }
    }

    /// The nodes that can't be reached without `removed`, that node included.
    fn lost_without(lists: &[Vec<Node>], removed: usize) -> Vec<bool> {
        let (mut lost, mut stack) = (vec![true; lists.len()], vec![0]);
        while let Some(node) = stack.pop() {
            if node != removed && std::mem::replace(&mut lost[node], false) {
                stack.extend(lists[node].iter().map(|&child| child as usize));
            }
        }
        lost
    }

    #[test]
    fn it_agrees_with_taking_each_node_away_in_random_graphs() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (count, reach) = (random.usize(1..60), random.usize(1..20));
            let mut lists = vec![Vec::new(); count];
            for node in 1..count {
                lists[random.usize(node.saturating_sub(reach)..node)].push(node as Node);
            }
            for _ in 0..random.usize(..2 * count) {
                lists[random.usize(..count)].push(random.u32(..count as u32));
            }
            lists.iter_mut().for_each(|list| random.shuffle(list));

            let lost = Vec::from_iter((0..count).map(|node| lost_without(&lists, node)));
            let nearest = |node: usize| {
                let all = (0..count).filter(|&other| other != node && lost[other][node]);
                all.min_by_key(|&other| lost[other].iter().filter(|&&is| is).count())
                    .unwrap_or(0) as Node
            };
            assert_eq!(
                find(edges(&lists)),
                Vec::from_iter((0..count).map(nearest)),
                "seed {seed}"
            );
        }
    }

    #[test]
    fn a_long_list_with_links_both_ways_takes_no_stack_and_little_time() {
        let last = 1_000_000;
        let lists = Vec::from_iter(
            (0..=last).map(|node: Node| vec![(node + 1).min(last), node.saturating_sub(1), 1]),
        );
        assert!(
            (1..)
                .zip(&find(edges(&lists))[1..])
                .all(|(node, &dominator)| dominator == node - 1)
        );
    }
}
