//! Groups the objects whose shortest paths read alike.
//!
//! An object that retains much gets its own name. The others are grouped by class, and a group is
//! named after a few examples.

use super::census::{Census, Group};
use super::graph::{Graph, NO_NODE, Node, Objects, ROOT};
use super::{Heap, Kind, Tier, VM_HEADING, dominators, paths};
use crate::rows::Rows;
use rustc_hash::FxHashMap;

/// A group with under this share of the heap, or under this many bytes, has no name of its own.
const LEAST_SHARE: u64 = 5000;
const LEAST_BYTES: u64 = 16_000;
/// How many of a group's objects are asked for their names, and how many names it may have.
const EXAMPLES: usize = 6;
const MOST_NAMES: usize = 3;
/// Up to this many objects that hold much stand out from the others of their group.
const FEW: u64 = 4;
/// Deeper objects stay in the group at this depth.
const DEEPEST: usize = 40;
/// A class that is twice among this many of a path's last steps makes a list or a tree.
const RECURSION_WINDOW: usize = 6;

const CODE: &str = "(classes and methods)";
const PROFILER: &str = "(the profiler)";
const THREAD_STACKS: &str = "(threads' VM stacks, as reserved)";

/// One step of a path, for all the objects that come to it.
struct Step {
    parent: u32,
    depth: usize,
    /// The class of the step's objects. None for a heading.
    class: Option<u32>,
    /// None until the examples have been named.
    label: Option<String>,
    examples: Vec<Node>,
    /// How many objects have reached the step.
    seen: u64,
    bytes: u64,
    shared: u64,
}

const TOP: u32 = 0;

struct Grouper<'a, H> {
    heap: &'a mut H,
    objects: &'a Objects,
    parents: &'a [Node],
    /// For each node, the nearest node on its path that isn't a part of another, itself included.
    owners: Vec<Node>,
    steps_of: Vec<u32>,
    steps: Vec<Step>,
    /// For a parent and a class, the step of the objects that retain little, and whether that step
    /// is earlier on the same path.
    by_class: FxHashMap<(u32, u32), (u32, bool)>,
    by_label: FxHashMap<(u32, String), u32>,
    random: fastrand::Rng,
}

/// `sites` has the allocation site of each address that the graph was asked to find, and how many
/// objects that one stands for.
pub fn group(heap: &mut impl Heap, graph: Graph, sites: &[(u32, f64)]) -> Census {
    let Graph {
        objects,
        mut edges,
        found,
    } = graph;
    let paths::Paths { parents, order } = paths::find(&mut edges, &objects.kinds);
    let dominators = dominators::find(edges);
    let sizes_under = |parents: &[Node]| {
        let mut sizes = Vec::from_iter((0..order.len() as Node).map(|node| objects.bytes(node)));
        for &node in order[1..].iter().rev() {
            sizes[parents[node as usize] as usize] += sizes[node as usize];
        }
        sizes
    };

    let on_path = sizes_under(&parents);
    let least = (on_path[ROOT as usize] / LEAST_SHARE).max(LEAST_BYTES);
    let mut grouper = Grouper {
        heap,
        objects: &objects,
        parents: &parents,
        owners: vec![ROOT; order.len()],
        steps_of: vec![TOP; order.len()],
        steps: vec![Step::new(TOP, 0, None, None)],
        by_class: FxHashMap::default(),
        by_label: FxHashMap::default(),
        random: fastrand::Rng::with_seed(1),
    };
    for &node in &order[1..] {
        grouper.place(node, on_path[node as usize] >= least);
    }
    drop(on_path);
    let retained = sizes_under(&dominators);
    for &node in &order[1..] {
        grouper.note_sharing(node, dominators[node as usize], retained[node as usize]);
    }
    let sampled = found.into_iter().zip(sites.iter().copied());
    grouper.finish(least, sampled.filter(|&(node, _)| node != NO_NODE))
}

impl Step {
    fn new(parent: u32, depth: usize, class: Option<u32>, label: Option<String>) -> Self {
        Self {
            parent,
            depth,
            class,
            label,
            examples: Vec::new(),
            seen: 0,
            bytes: 0,
            shared: 0,
        }
    }
}

impl<H: Heap> Grouper<'_, H> {
    fn place(&mut self, node: Node, holds_much: bool) {
        let (index, parent) = (node as usize, self.parents[node as usize] as usize);
        let (kind, class) = (self.objects.kinds[index], self.objects.classes[index]);
        let is_part = matches!(kind, Kind::Hidden | Kind::Code)
            || (kind == Kind::Fiber && self.objects.kinds[parent] == Kind::Thread);
        self.owners[index] = if is_part { self.owners[parent] } else { node };
        self.steps_of[index] = match kind {
            _ if is_part => self.steps_of[parent],
            Kind::Roots(_) => {
                self.labelled(TOP, None, self.objects.root_names[class as usize].clone())
            }
            Kind::Vm => self.labelled(TOP, None, VM_HEADING.into()),
            Kind::Profiler => self.labelled(TOP, None, PROFILER.into()),
            Kind::Module | Kind::Thread => {
                let above = if kind == Kind::Module {
                    self.labelled(TOP, None, CODE.into())
                } else {
                    TOP
                };
                let title = self.title(node);
                self.labelled(above, None, title)
            }
            _ => match self.step_by_class(self.steps_of[parent], class, kind) {
                (step, false) if holds_much || self.is_variable(node) => {
                    self.step_by_name(node, self.steps[step as usize].parent)
                }
                (step, false) => {
                    self.offer_example(step, node);
                    step
                }
                (step, true) => {
                    self.steps[step as usize].seen += 1;
                    step
                }
            },
        };
    }

    /// Whether the node is in a module's variable or a global. Those are named at any size, or they
    /// would move from one path to another as the heap grows.
    fn is_variable(&mut self, node: Node) -> bool {
        let kind = self.objects.kinds[self.parents[node as usize] as usize];
        matches!(kind, Kind::Module | Kind::Roots(Tier::Names)) && self.name(node).is_some()
    }

    fn step_by_class(&mut self, above: u32, class: u32, kind: Kind) -> (u32, bool) {
        let steps = &mut self.steps;
        *self.by_class.entry((above, class)).or_insert_with(|| {
            let path =
                std::iter::successors(Some(above), |&step| Some(steps[step as usize].parent));
            let (window, repeats) = if kind == Kind::Container {
                (3, 3)
            } else {
                (RECURSION_WINDOW, 2)
            };
            let alike = Vec::from_iter(
                path.take(window)
                    .filter(|&step| steps[step as usize].class == Some(class)),
            );
            let depth = steps[above as usize].depth + 1;
            if alike.len() >= repeats {
                return (alike[0], true);
            } else if depth > DEEPEST {
                return (above, true);
            }
            steps.push(Step::new(above, depth, Some(class), None));
            (steps.len() as u32 - 1, false)
        })
    }

    /// A module's variables and the globals begin paths of their own.
    fn step_by_name(&mut self, node: Node, mut above: u32) -> u32 {
        let (name, title) = (self.name(node), self.title(node));
        let owner = self.owners[self.parents[node as usize] as usize];
        match (&name, self.objects.kinds[owner as usize]) {
            (Some(name), Kind::Module) if name.starts_with('@') => {
                let module = self.title(owner);
                above = self.labelled(TOP, None, module);
            }
            (Some(_), Kind::Module | Kind::Roots(_)) => above = TOP,
            _ => {}
        }
        let step = self.labelled(
            above,
            Some(self.objects.classes[node as usize]),
            label(name, title),
        );
        self.steps[step as usize].seen += 1;
        step
    }

    fn labelled(&mut self, above: u32, class: Option<u32>, label: String) -> u32 {
        let steps = &mut self.steps;
        *self
            .by_label
            .entry((above, label))
            .or_insert_with_key(|(_, label)| {
                steps.push(Step::new(
                    above,
                    steps[above as usize].depth + 1,
                    class,
                    Some(label.clone()),
                ));
                steps.len() as u32 - 1
            })
    }

    /// Each object of a step has the same chance to be among its examples.
    fn offer_example(&mut self, step: u32, node: Node) {
        let Step { examples, seen, .. } = &mut self.steps[step as usize];
        *seen += 1;
        if examples.len() < EXAMPLES {
            examples.push(node);
        } else if let Some(example) = examples.get_mut(self.random.u64(..*seen) as usize) {
            *example = node;
        }
    }

    fn name(&mut self, node: Node) -> Option<String> {
        let parent = self.parents[node as usize];
        let owner = self.owners[parent as usize];
        if self.objects.kinds[owner as usize] == Kind::Profiler {
            return None;
        }
        let [owner, parent, child] =
            [owner, parent, node].map(|node| self.objects.addresses[node as usize]);
        self.heap.name(owner, parent, child)
    }

    fn title(&mut self, node: Node) -> String {
        let title = self.heap.title(self.objects.addresses[node as usize]);
        title.unwrap_or_else(|| {
            self.heap.classes()[self.objects.classes[node as usize] as usize].clone()
        })
    }

    /// What a node retains would outlive each step between it and its dominator.
    fn note_sharing(&mut self, node: Node, dominator: Node, retained: u64) {
        let (owner, until) = (
            self.owners[self.parents[node as usize] as usize],
            self.steps_of[dominator as usize],
        );
        if self.owners[dominator as usize] == owner
            || self.steps[self.steps_of[node as usize] as usize]
                .class
                .is_none()
        {
            return;
        }
        let mut step = self.steps_of[node as usize];
        while step != until && step != TOP {
            self.steps[step as usize].shared += retained;
            step = self.steps[step as usize].parent;
        }
    }

    /// A label from what the step's examples have in common.
    fn label_from_examples(&mut self, step: usize) -> String {
        let examples = std::mem::take(&mut self.steps[step].examples);
        let mut names = Vec::from_iter(examples.iter().map(|&node| self.name(node)));
        let mut titles = Vec::from_iter(examples.iter().map(|&node| self.title(node)));
        names.sort();
        names.dedup();
        titles.dedup();
        let is_told = names.len() <= MOST_NAMES;
        let names = names
            .into_iter()
            .collect::<Option<Vec<_>>>()
            .filter(|_| is_told);
        let title = match (titles.pop(), self.steps[step].class) {
            (Some(title), _) if titles.is_empty() => title,
            (_, class) => self.heap.classes()[class.unwrap_or(0) as usize].clone(),
        };
        label(names.map(|names| names.join(" or ")), title)
    }

    fn finish(mut self, least: u64, sampled: impl Iterator<Item = (Node, (u32, f64))>) -> Census {
        let objects = self.objects;
        let stacks = self.labelled(TOP, None, THREAD_STACKS.into());
        let mut sums = FxHashMap::<(u32, u32), (u64, u64)>::default();
        for node in (0..objects.kinds.len()).filter(|&node| objects.addresses[node] != 0) {
            let is_thread = objects.kinds[node] == Kind::Thread;
            let step = if is_thread {
                stacks
            } else {
                self.steps_of[node]
            };
            let (count, bytes) = sums.entry((step, objects.classes[node])).or_default();
            (*count, *bytes) = (*count + 1, *bytes + objects.bytes(node as Node));
            self.steps[step as usize].bytes += objects.bytes(node as Node);
        }
        for step in (1..self.steps.len()).rev() {
            let Step { parent, bytes, .. } = self.steps[step];
            self.steps[parent as usize].bytes += bytes;
        }

        // For each step, its group, and whether the group has its own label.
        let (mut groups, mut places) = (Rows::default(), vec![(None, true)]);
        let mut census = Census::default();
        for step in 1..self.steps.len() {
            let Step {
                parent,
                bytes,
                shared,
                ..
            } = self.steps[step];
            let (above, is_above_named) = places[parent as usize];
            let is_named = bytes >= least;
            if !is_above_named {
                places.push((above, false));
                continue;
            }
            let is_few =
                self.steps[step].label.is_some() && (1..=FEW).contains(&self.steps[step].seen);
            let label = match self.steps[step].label.take() {
                _ if !is_named => if parent == TOP {
                    "(smaller holders)"
                } else {
                    "(smaller objects)"
                }
                .into(),
                Some(label) => label,
                None => self.label_from_examples(step),
            };
            let group = groups.index((above, label));
            census
                .shared
                .extend((is_named && shared > 0).then_some((group, shared.min(bytes))));
            census
                .under_few
                .extend((is_named && is_few).then_some((group, bytes)));
            places.push((Some(group), is_named));
        }
        let group_of = |step: u32| places[step as usize].0.expect("only the top has no group");
        for ((step, class), (count, bytes)) in sums {
            census.add_objects(group_of(step), class, count, bytes);
        }
        for (node, (site, scale)) in sampled {
            let bytes = objects.bytes(node) as f64 * scale;
            census.add_site(group_of(self.steps_of[node as usize]), site, bytes);
        }
        census.groups = groups
            .into_iter()
            .map(|(parent, label)| Group { parent, label })
            .collect();
        census.classes = self.heap.classes().to_vec();
        census.thread_stacks = self.steps[stacks as usize].bytes;
        census
    }
}

/// Joins a reference's name to an object's title. [`crate::analysis::Step`] splits them again.
fn label(name: Option<String>, title: String) -> String {
    name.map_or_else(|| title.clone(), |name| format!("{name} ({title})"))
}
