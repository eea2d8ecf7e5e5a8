//! A heap tracker's objects at one moment, and the recording that is made of them.

use super::Recording;
use super::live_heap::{LiveHeap, Survivor};
use crate::memory;
use crate::profile::{Allocation, Counts, LabelsId, Sample, Site, Thread};
use crate::stack_table::{Func, StackId, StackTable};
use rustc_hash::FxHashSet;
use std::sync::Arc;

pub struct MeasuredObject {
    pub survivor: Survivor,
    /// An index into [`HeapSnapshot::classes`].
    pub class: u32,
    pub bytes: u64,
}

#[derive(Default)]
pub struct HeapSnapshot {
    pub objects: Vec<MeasuredObject>,
    pub classes: Vec<Arc<str>>,
    /// Why the tracker forgot its objects, if it did.
    pub failure: Option<String>,
    sites: Vec<(StackId, Site)>,
    rate: f64,
}

impl HeapSnapshot {
    /// The classes and sizes are left for the caller, who can ask the VM.
    pub fn unmeasured(heap: &LiveHeap, failure: Option<String>) -> Self {
        let object = |survivor| MeasuredObject {
            survivor,
            class: 0,
            bytes: 0,
        };
        Self {
            objects: memory::collect(heap.survivors().map(object)),
            classes: Vec::new(),
            failure,
            sites: heap.sites(),
            rate: heap.rate(),
        }
    }

    /// Leaves out the objects that are newer than the last marking, also from their sites' counts.
    /// How many of those there are depends only on when the collector last ran.
    pub fn without_unmarked(mut self, heap: &LiveHeap) -> Self {
        let mut unmarked = FxHashSet::default();
        memory::require(32 * heap.unmarked().len());
        unmarked.extend(heap.unmarked().iter().copied());
        self.objects.retain(|MeasuredObject { survivor, .. }| {
            let is_new = unmarked.contains(&survivor.address);
            if is_new
                && let Ok(index) = self
                    .sites
                    .binary_search_by_key(&survivor.stack, |site| site.0)
            {
                self.sites[index].1.allocated -= survivor.level.weight() as f64 / self.rate;
            }
            !is_new
        });
        // Thinning and rounding leave the counts a little off.
        self.sites.retain_mut(|(_, site)| {
            site.allocated = site.allocated.max(site.freed);
            site.allocated >= 0.5
        });
        self
    }

    pub fn sort_oldest_first(&mut self) {
        self.objects
            .sort_unstable_by_key(|object| (object.survivor.born_at, object.survivor.stack));
    }

    /// Leaves out what was allocated by the code in the folder `own_code`, or in the file of the
    /// same name: the VM's caches of the gem's calls, for one.
    pub fn into_recording(mut self, table: &StackTable, own_code: &str) -> Recording {
        let is_own = allocated_by(table, own_code);
        self.objects
            .retain(|object| !is_own[object.survivor.stack.index()]);
        self.sites.retain(|(stack, _)| !is_own[stack.index()]);
        self.sort_oldest_first();
        let allocations = memory::collect(self.objects.into_iter().map(|object| Allocation {
            time: object.survivor.born_at,
            stack: object.survivor.stack,
            class: self.classes[object.class as usize].clone(),
            labels: LabelsId::default(),
            objects: object.survivor.level.weight(),
            bytes: object.bytes * object.survivor.level.weight(),
        }));
        // Rounding each weight alone would err the same way for every object of one size.
        let (scale, mut bytes, mut weighed) = (1.0 / self.rate, 0, 0);
        let samples = memory::collect(allocations.iter().map(|object| {
            bytes += object.bytes;
            let weight = (bytes as f64 * scale).round() as u64 - weighed;
            weighed += weight;
            Sample::running(object.time, weight, object.stack)
        }));
        Recording {
            counts: Counts {
                collected: allocations.len() as u64,
                ..Counts::default()
            },
            threads: vec![Thread {
                samples,
                allocations,
                sites: self.sites,
                ..Thread::only("retained memory")
            }],
            scale,
            failure: self.failure,
            ..Recording::default()
        }
    }
}

/// For each stack, whether its innermost Ruby frame is in `folder`, or in the file of the same
/// name.
fn allocated_by(table: &StackTable, folder: &str) -> Vec<bool> {
    let is_inside = |func: &Func| {
        let is_built_in = func.filename().starts_with('<');
        let rest = func.filename().strip_prefix(folder);
        (!is_built_in).then_some(rest.is_some_and(|rest| rest == ".rb" || rest.starts_with('/')))
    };
    let funcs = memory::collect(table.funcs.iter().map(is_inside));
    let mut stacks = memory::filled(false, table.stacks.len());
    for (index, node) in table.stacks.iter().enumerate() {
        let of_caller = node.parent.is_some_and(|parent| stacks[parent.index()]);
        stacks[index] = funcs[table[node.frame].func.index()].unwrap_or(of_caller);
    }
    stacks
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::pacing::Level;
    use crate::stack_table::Interner;

    /// One object of 10 bytes for each stack, whose files are given root first.
    fn weights(rate: f64, stacks: &[&[&str]]) -> Vec<u64> {
        let (mut table, mut heap) = (Interner::default(), LiveHeap::new(0, rate, None));
        for (address, files) in (0..).zip(stacks) {
            let funcs = Vec::from_iter(files.iter().map(|&file| Func {
                path: file.into(),
                ..Func::default()
            }));
            let stack = table
                .intern_named(funcs.iter().map(|func| (func, 1)))
                .unwrap();
            heap.extend([Survivor {
                address,
                stack,
                born_at: 0,
                level: Level(0),
            }]);
        }
        let mut snapshot = HeapSnapshot::unmeasured(&heap, None);
        snapshot.classes.push("Object".into());
        snapshot
            .objects
            .iter_mut()
            .for_each(|object| object.bytes = 10);
        let recording = snapshot.into_recording(table.table(), "/gem");
        recording.threads[0]
            .samples
            .iter()
            .map(|sample| sample.weight)
            .collect()
    }

    #[test]
    fn only_what_the_gem_itself_allocated_is_left_out() {
        assert_eq!(
            weights(1.0, &[&["/gem.rb"], &["app.rb", "/gem/a.rb", "<cfunc>"]]),
            [0; 0]
        );
        assert_eq!(
            weights(1.0, &[&["/gem/a.rb", "app.rb"], &["/gem_too/a.rb"]]),
            [10, 10]
        );
    }

    #[test]
    fn rounding_errors_do_not_add_up() {
        assert_eq!(weights(0.3, &[&["app.rb"][..]; 3]), [33, 34, 33]);
    }
}
