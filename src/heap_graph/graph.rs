//! The objects that can be reached, numbered, and the references between them.

use super::{Address, Heap, Kind, Tier};
use rustc_hash::FxHashMap;

pub type Node = u32;

/// The node from which each group of roots hangs.
pub const ROOT: Node = 0;
pub const NO_NODE: Node = Node::MAX;

/// Objects lie in pages of this many bits, and no two within this many.
const PAGE_BITS: u32 = 16;
const SLOT_BITS: u32 = 5;

/// Each node's neighbours, in one list.
pub struct Edges {
    /// Where each node's neighbours begin, and then where the last node's end.
    pub offsets: Vec<u32>,
    pub targets: Vec<Node>,
}

impl Edges {
    #[inline]
    pub fn of(&self, node: Node) -> &[Node] {
        &self.targets
            [self.offsets[node as usize] as usize..self.offsets[node as usize + 1] as usize]
    }

    pub fn node_count(&self) -> usize {
        self.offsets.len() - 1
    }
}

/// By node. A group of roots has the address zero, and its index in `root_names` for a class.
#[derive(Default)]
pub struct Objects {
    pub addresses: Vec<Address>,
    pub classes: Vec<u32>,
    pub kinds: Vec<Kind>,
    pub root_names: Vec<String>,
    sizes: Vec<u32>,
    /// The sizes that don't fit in 32 bits.
    large_sizes: FxHashMap<Node, u64>,
}

impl Objects {
    #[inline]
    pub fn bytes(&self, node: Node) -> u64 {
        match self.sizes[node as usize] {
            u32::MAX => self.large_sizes[&node],
            bytes => bytes.into(),
        }
    }

    fn push(&mut self, address: Address, class: u32, bytes: u64, kind: Kind) -> Node {
        let node = self.addresses.len() as Node;
        self.addresses.push(address);
        self.classes.push(class);
        self.kinds.push(kind);
        self.sizes.push(bytes.min(u32::MAX.into()) as u32);
        if bytes >= u32::MAX.into() {
            self.large_sizes.insert(node, bytes);
        }
        node
    }
}

/// Finds a node by its address, in a table for each page. Neighbours share a cache line there.
#[derive(Default)]
struct Index {
    pages: FxHashMap<u64, usize>,
    /// [`ROOT`] where no object has been seen.
    nodes: Vec<Node>,
}

impl Index {
    #[inline]
    fn entry(&mut self, address: Address) -> &mut Node {
        let end = self.nodes.len();
        let start = *self.pages.entry(address >> PAGE_BITS).or_insert(end);
        if start == end {
            self.nodes
                .resize(end + (1 << (PAGE_BITS - SLOT_BITS)), ROOT);
        }
        &mut self.nodes[start + ((address % (1 << PAGE_BITS)) >> SLOT_BITS) as usize]
    }
}

pub struct Graph {
    pub(super) objects: Objects,
    pub(super) edges: Edges,
    /// The nodes of the addresses that [`Self::walk`] was asked to find.
    pub(super) found: Vec<Node>,
}

impl Graph {
    /// Goes breadth first from the roots.
    pub fn walk(heap: &mut impl Heap, to_find: impl Iterator<Item = Address>) -> Self {
        let (roots, mut objects, mut index) = (heap.roots(), Objects::default(), Index::default());
        objects.push(0, 0, 0, Kind::Roots(Tier::Names));
        let mut targets = Vec::from_iter((0..).zip(&roots).map(|(number, group)| {
            objects.root_names.push(group.name.clone());
            objects.push(0, number, 0, Kind::Roots(group.tier))
        }));
        let (mut offsets, mut references) = (vec![0], Vec::new());
        let end = |targets: &[Node]| u32::try_from(targets.len()).expect("under 2^32 references");
        while let Some(&address) = objects.addresses.get(offsets.len()) {
            match roots.get(offsets.len() - 1) {
                Some(group) => references.extend(&group.objects),
                None => heap.references(address, |child| references.push(child)),
            }
            let is_module = objects.kinds[offsets.len()] == Kind::Module;
            offsets.push(end(&targets));
            for child in references.drain(..) {
                let node = index.entry(child);
                let is_new = *node == ROOT;
                if is_new {
                    let add = |it: super::Object| objects.push(child, it.class, it.bytes, it.kind);
                    *node = heap.describe(child).map_or(NO_NODE, add);
                }
                // Every object refers to its class, which is a third of all references. A path
                // begins again at a module, so the first way there is enough.
                let is_needed = |kind| is_new || is_module || kind != Kind::Module;
                if objects
                    .kinds
                    .get(*node as usize)
                    .is_some_and(|&kind| is_needed(kind))
                {
                    targets.push(*node);
                }
            }
        }
        offsets.push(end(&targets));
        let found = to_find.map(|address| Some(*index.entry(address)).filter(|&node| node != ROOT));
        Self {
            found: found.map(|node| node.unwrap_or(NO_NODE)).collect(),
            objects,
            edges: Edges { offsets, targets },
        }
    }
}
