//! What the child finds out about a heap, and the profile that is made of it.

use crate::memory;
use crate::profile::{Allocation, HeapNote, LabelsId, Meta, Mode, Profile, Sample, Thread};
use crate::stack_table::{Frame, Func, Interner, StackId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The objects whose paths read alike.
#[derive(Serialize, Deserialize)]
pub struct Group {
    /// The index of an earlier group.
    pub parent: Option<u32>,
    pub label: String,
}

/// A line of the program.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Line {
    pub file: String,
    pub line: i32,
}

/// Each map is by group first.
#[derive(Default, Serialize, Deserialize)]
pub struct Census {
    pub(super) groups: Vec<Group>,
    pub(super) classes: Vec<String>,
    /// By class, how many objects and bytes.
    objects: BTreeMap<u32, BTreeMap<u32, (u64, u64)>>,
    /// By index into `lines`, the bytes that were allocated there.
    sites: BTreeMap<u32, BTreeMap<u32, f64>>,
    /// The bytes in and under a group that something outside it holds too.
    pub(super) shared: Vec<(u32, u64)>,
    /// The bytes in and under a group that only a few of its objects retain.
    pub(super) under_few: Vec<(u32, u64)>,
    pub lines: Vec<Line>,
    /// What `ObjectSpace` counts for the living threads, though little of it is resident.
    pub thread_stacks: u64,
}

impl Census {
    pub(super) fn add_objects(&mut self, group: u32, class: u32, count: u64, bytes: u64) {
        let sums = self
            .objects
            .entry(group)
            .or_default()
            .entry(class)
            .or_default();
        *sums = (sums.0 + count, sums.1 + bytes);
    }

    pub(super) fn add_site(&mut self, group: u32, line: u32, bytes: f64) {
        *self
            .sites
            .entry(group)
            .or_default()
            .entry(line)
            .or_default() += bytes;
    }

    pub fn object_count(&self) -> u64 {
        self.sums().map(|sums| sums.0).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.sums().map(|sums| sums.1).sum()
    }

    fn sums(&self) -> impl Iterator<Item = &(u64, u64)> {
        self.objects.values().flat_map(BTreeMap::values)
    }

    /// A path has the shape of a stack, so each group becomes one.
    pub fn into_profile(self, meta: Meta) -> Profile {
        let (mut interner, mut stacks) = (Interner::default(), Vec::<StackId>::new());
        for Group { parent, label } in self.groups {
            let func = interner.func_for_name(&Func {
                name: label.into(),
                ..Func::default()
            });
            let stack = interner.child(
                parent.map(|group| stacks[group as usize]),
                Frame { func, line: 0 },
            );
            memory::push(&mut stacks, stack);
        }
        let (time, classes) = (
            meta.started_at,
            memory::collect(self.classes.into_iter().map(Arc::<str>::from)),
        );
        let mut thread = Thread {
            pid: meta.pid,
            process_id: crate::profile::process_id(),
            started_at: time,
            ..Thread::only("heap")
        };
        for (group, by_class) in self.objects {
            let (stack, weight) = (
                stacks[group as usize],
                by_class.values().map(|sums| sums.1).sum(),
            );
            memory::push(&mut thread.samples, Sample::running(time, weight, stack));
            let rows = by_class
                .into_iter()
                .map(|(class, (objects, bytes))| Allocation {
                    time,
                    stack,
                    class: classes[class as usize].clone(),
                    labels: LabelsId::default(),
                    objects,
                    bytes,
                });
            memory::extend(&mut thread.allocations, rows);
        }
        let shared = self
            .shared
            .into_iter()
            .map(|(group, bytes)| (group, HeapNote::Shared, bytes));
        let sites = self.sites.iter().flat_map(|(&group, by_line)| {
            by_line
                .iter()
                .map(move |(&line, &bytes)| (group, line, bytes.round() as u64))
        });
        let sites = sites.map(|(group, line, bytes)| {
            let Line { file, line } = &self.lines[line as usize];
            (group, HeapNote::AllocatedAt(file, *line), bytes)
        });
        let under_few = self
            .under_few
            .into_iter()
            .map(|(group, bytes)| (group, HeapNote::UnderFew, bytes));
        let notes = shared.chain(under_few).chain(sites);
        thread.markers = memory::collect(
            notes.map(|(group, note, bytes)| note.marker(time, stacks[group as usize], bytes)),
        );
        Profile {
            meta: Meta {
                mode: Mode::Heap,
                interval: crate::MILLISECOND,
                period: crate::MILLISECOND,
                lacks_times: true,
                ..meta
            },
            stacks: interner.table().clone(),
            threads: vec![thread],
            ..Profile::default()
        }
    }
}
