//! What a collector has gathered, before it is given its stacks and its header.

use super::{Counts, LabelSet, LabelSets, LabelsId, Thread};
use rustc_hash::FxHashMap;

#[derive(Clone, Default)]
pub struct Recording {
    pub threads: Vec<Thread>,
    pub counts: Counts,
    /// How many objects each [`super::Allocation`] stands for.
    pub scale: f64,
    /// What the samples' ids stand for.
    pub labels: LabelSets,
    /// Some stacks were taken at safe points.
    pub used_safepoints: bool,
    /// Why the recording is incomplete, if it is.
    pub failure: Option<String>,
}

impl Recording {
    /// Appends what the same collector recorded next, with the same stack table.
    pub fn absorb(&mut self, mut later: Self) {
        if self.threads.is_empty() {
            *self = later;
            return;
        }
        let known = self.indexes_by_object_id();
        move_labels(
            &mut later.threads,
            |id| later.labels[id].clone(),
            &mut self.labels,
        );
        for thread in later.threads {
            match known.get(&thread.identity.object_id) {
                Some(&index) => self.threads[index].absorb(thread),
                None => self.threads.push(Thread {
                    is_start: false,
                    ..thread
                }),
            }
        }
        self.counts.add(&later.counts);
        self.used_safepoints |= later.used_safepoints;
        self.failure = self.failure.take().or(later.failure);
    }

    /// Takes the sets that its samples' ids stand for.
    pub fn keep_labels(&mut self, set: impl Fn(LabelsId) -> LabelSet) {
        move_labels(&mut self.threads, set, &mut self.labels);
    }

    pub fn indexes_by_object_id(&self) -> FxHashMap<u64, usize> {
        self.threads
            .iter()
            .enumerate()
            .map(|(index, thread)| (thread.identity.object_id, index))
            .collect()
    }
}

fn move_labels(threads: &mut [Thread], set: impl Fn(LabelsId) -> LabelSet, table: &mut LabelSets) {
    let mut ids = FxHashMap::default();
    for thread in threads {
        thread.relabel(|id| *ids.entry(id).or_insert_with(|| table.id(set(id))));
    }
}
