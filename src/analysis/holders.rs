//! Finds where memory gathers in a heap snapshot, or where it grew between two.
//!
//! From each root it goes down for as long as a few objects hold most of what is left, and stops
//! where that spreads out over many.

use super::{Change, Selection, Tally};
use crate::profile::HeapNote;
use crate::rows::{Rows, largest_first};
use crate::stack_table::StackId;
use crate::{memory, sort};

/// More objects than this at one step are a crowd.
const FEW: u64 = 16;
/// Below a crowd, objects are few only if it has this many for each of them.
const STANDS_OUT: u64 = 16;
/// A place has this share of all the memory, or of all the change, at the least.
const LEAST_SHARE: f64 = 0.002;
/// A smaller share of the heap may have a step of its own in one snapshot and not in the other.
const LEAST_CHANGE: f64 = 0.0005;
/// A step gives way to those below it that each have this share of it,
const LEAST_BRANCH: f64 = 0.05;
/// if together they have this share,
const LEAST_IN_BRANCHES: f64 = 0.6;
/// and this share is under few objects.
const LEAST_UNDER_FEW: f64 = 0.3;

/// One step of a path.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    /// What the program calls the reference.
    pub name: Option<&'a str>,
    /// The class of what it leads to, or a heading in brackets.
    pub class: &'a str,
    pub count: u64,
}

pub struct Suspect<'a> {
    /// It ends with the crowd that the place holds, if one has most of its memory.
    pub path: Vec<Step<'a>>,
    pub change: Change,
    /// The bytes that something else holds too.
    pub shared: f64,
    /// Bytes by class, and by the file and line that allocated them. Largest first.
    pub classes: Vec<(&'a str, f64)>,
    pub sites: Vec<((&'a str, i32), f64)>,
}

#[derive(Clone, Default)]
struct Sums {
    /// The step's objects and all that is under them.
    total: Change,
    /// Its own objects, without the VM's hidden parts of them.
    members: [f64; 2],
    /// The bytes that a few of a crowd hold, less those before.
    under_few: f64,
    children: Vec<u32>,
}

/// The paths of one or two snapshots, joined by their labels.
#[derive(Default)]
struct Tree<'a> {
    steps: Rows<(Option<u32>, &'a str)>,
    sums: Vec<Sums>,
}

/// Largest first, and none inside another.
pub fn suspects<'a>(objects: &Selection<'a>) -> Vec<Suspect<'a>> {
    let mut tree = Tree::default();
    let nodes = tree.add(objects, 1);
    tree.add_up();
    tree.describe(&tree.places(1.0), objects, &nodes)
}

/// The places that grew, and then those that shrank.
pub fn changed_suspects<'a>(before: &Selection<'a>, after: &Selection<'a>) -> Vec<Suspect<'a>> {
    let mut tree = Tree::default();
    tree.add(before, 0);
    let nodes = tree.add(after, 1);
    tree.add_up();
    let each_way = [1.0, -1.0].map(|sign| tree.describe(&tree.places(sign), after, &nodes));
    memory::collect(each_way.into_iter().flatten())
}

impl<'a> Tree<'a> {
    /// Returns each stack's node. `side` is 0 for before and 1 for after.
    fn add(&mut self, objects: &Selection<'a>, side: usize) -> Vec<u32> {
        let (table, mut nodes) = (&*objects.profile.stacks, Vec::<u32>::new());
        for (index, node) in (0..).zip(&table.stacks) {
            let label = &*table[table.leaf(StackId(index)).func].name;
            let node = self
                .steps
                .index((node.parent.map(|parent| nodes[parent.index()]), label));
            memory::push(&mut nodes, node);
        }
        let added = self.steps.len() - self.sums.len();
        memory::extend(&mut self.sums, std::iter::repeat_n(Sums::default(), added));
        for item in &objects.items {
            let Sums { total, members, .. } = &mut self.sums[nodes[item.stack.index()] as usize];
            *(if side == 0 {
                &mut total.before
            } else {
                &mut total.after
            }) += item.tally;
            members[side] += if item.class == Some("(internal)") {
                0.0
            } else {
                item.tally.objects
            };
        }
        let markers = objects
            .profile
            .threads
            .iter()
            .flat_map(|thread| &thread.markers);
        for (_, stack, bytes) in markers
            .filter_map(HeapNote::of)
            .filter(|note| note.0 == HeapNote::UnderFew)
        {
            self.sums[nodes[stack.index()] as usize].under_few += if side == 0 {
                -(bytes as f64)
            } else {
                bytes as f64
            };
        }
        nodes
    }

    fn add_up(&mut self) {
        for (node, &(parent, _)) in self.steps.iter().enumerate().rev() {
            if let Some(parent) = parent {
                let Change { before, after } = self.sums[node].total;
                let above = &mut self.sums[parent as usize];
                above.total.before += before;
                above.total.after += after;
                memory::push(&mut above.children, node as u32);
            }
        }
    }

    /// Each place's node and its crowd's. `sign` is negative for what shrank.
    fn places(&self, sign: f64) -> Vec<(u32, Option<u32>)> {
        let amount = |node: u32| (sign * self.sums[node as usize].total.amount()).max(0.0);
        let under_few = self.under_few(sign);
        let roots =
            (0..self.sums.len() as u32).filter(|&node| self.steps[node as usize].0.is_none());
        let (mut pending, mut places) = (memory::collect(roots), Vec::new());
        let sum = |of: &dyn Fn(u32) -> f64| pending.iter().map(|&node| of(node)).sum::<f64>();
        let size = |node: u32| {
            let Change { before, after } = self.sums[node as usize].total;
            before.amount.max(after.amount)
        };
        let least = (LEAST_SHARE * sum(&amount)).max(LEAST_CHANGE * sum(&size));
        while let Some(node) = pending.pop() {
            let (whole, children) = (
                amount(node),
                self.sums[node as usize].children.iter().copied(),
            );
            let branches = children
                .filter(|&child| amount(child) >= LEAST_BRANCH * whole && !self.is_leftover(child));
            if whole <= least || self.is_leftover(node) {
                continue;
            } else if branches.clone().map(amount).sum::<f64>() >= LEAST_IN_BRANCHES * whole
                && branches
                    .clone()
                    .map(|child| under_few[child as usize])
                    .sum::<f64>()
                    >= LEAST_UNDER_FEW * whole
            {
                memory::extend(&mut pending, branches);
            } else {
                let crowd = branches.filter(|&child| amount(child) > whole / 2.0);
                memory::push(
                    &mut places,
                    (node, crowd.max_by(|&a, &b| amount(a).total_cmp(&amount(b)))),
                );
            }
        }
        sort::by(&mut places, |a, b| {
            amount(b.0).total_cmp(&amount(a.0)).then(a.cmp(b))
        });
        places
    }

    /// By node, how much of its amount a few objects hold, be they its own or further down.
    fn under_few(&self, sign: f64) -> Vec<f64> {
        // By node, the most objects that are few there.
        let mut most = memory::filled(FEW, self.sums.len());
        for (node, &(parent, _)) in self.steps.iter().enumerate() {
            if let Some(parent) = parent {
                let (count, above) = (self.step(parent).count, most[parent as usize]);
                most[node] = if count > above {
                    above.min(count / STANDS_OUT).max(1)
                } else {
                    above
                };
            }
        }
        let mut amounts = memory::filled(0.0, self.sums.len());
        for (node, sums) in self.sums.iter().enumerate().rev() {
            let (count, whole) = (
                self.step(node as u32).count,
                (sign * sums.total.amount()).max(0.0),
            );
            let below: f64 = sums
                .children
                .iter()
                .map(|&child| amounts[child as usize])
                .sum();
            amounts[node] = match count {
                _ if self.is_leftover(node as u32) => 0.0,
                _ if count <= most[node] => whole,
                _ if count <= 2 * FEW => below.min(whole),
                _ => below.max(sign * sums.under_few).min(whole),
            };
        }
        amounts
    }

    /// `nodes` has the node of each of the objects' stacks.
    fn describe(
        &self,
        places: &[(u32, Option<u32>)],
        objects: &Selection<'a>,
        nodes: &[u32],
    ) -> Vec<Suspect<'a>> {
        let mut place_of = memory::filled(None, self.sums.len());
        for (index, &(node, _)) in places.iter().enumerate() {
            place_of[node as usize] = Some(index);
        }
        for (node, &(parent, _)) in self.steps.iter().enumerate() {
            place_of[node] = place_of[node].or(parent.and_then(|parent| place_of[parent as usize]));
        }
        let place = |stack: StackId| place_of[nodes[stack.index()] as usize];
        let mut suspects = memory::collect(places.iter().map(|&(node, crowd)| {
            let nodes =
                std::iter::successors(crowd.or(Some(node)), |&node| self.steps[node as usize].0);
            let mut path = memory::collect(nodes.map(|node| self.step(node)));
            path.reverse();
            Suspect {
                path,
                change: self.sums[node as usize].total,
                shared: 0.0,
                classes: Vec::new(),
                sites: Vec::new(),
            }
        }));

        let classes = objects
            .items
            .iter()
            .filter_map(|item| Some(((place(item.stack)?, item.class?), item.tally.amount)));
        for ((index, class), bytes) in largest_first(classes) {
            memory::push(&mut suspects[index].classes, (class, bytes));
        }
        let markers = objects
            .profile
            .threads
            .iter()
            .flat_map(|thread| &thread.markers);
        let mut sites = Vec::new();
        for (note, stack, bytes) in markers.filter_map(HeapNote::of) {
            match (note, place(stack)) {
                (HeapNote::Shared, Some(index)) if places[index].0 == nodes[stack.index()] => {
                    suspects[index].shared += bytes as f64
                }
                (HeapNote::AllocatedAt(file, line), Some(index)) => {
                    memory::push(&mut sites, ((index, (file, line)), bytes as f64))
                }
                _ => {}
            }
        }
        for ((index, site), bytes) in largest_first(sites) {
            memory::push(&mut suspects[index].sites, (site, bytes));
        }
        suspects
    }

    fn step(&self, node: u32) -> Step<'a> {
        let (label, [before, after]) = (
            self.steps[node as usize].1,
            self.sums[node as usize].members,
        );
        let parts = label
            .strip_suffix(')')
            .and_then(|rest| rest.rsplit_once(" ("));
        Step {
            name: parts.map(|(name, _)| name),
            class: parts.map_or(label, |(_, class)| class),
            count: if after > 0.0 { after } else { before }.round() as u64,
        }
    }

    /// It has all that was too small for a step of its own.
    fn is_leftover(&self, node: u32) -> bool {
        self.steps[node as usize].1.starts_with("(smaller ")
    }
}

impl Suspect<'_> {
    pub fn total(&self) -> Tally {
        self.change.after
    }
}
