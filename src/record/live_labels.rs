//! The sets of labels that running profiles refer to by id.
//!
//! A process may be profiled for months, so an id is used again once no profile can have it.

use crate::Nanos;
use crate::profile::{LabelSet, LabelSets, LabelsId};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct LiveLabels {
    ids: FxHashMap<LabelSet, LabelsId>,
    /// Each set, and when a thread was last seen to have it.
    sets: FxHashMap<LabelsId, (LabelSet, Nanos)>,
    free_ids: Vec<LabelsId>,
}

impl LiveLabels {
    /// The id for a set that a thread takes at `now`.
    pub fn take(&mut self, set: LabelSet, now: Nanos) -> LabelsId {
        let mut set = LabelSets::normal(set);
        if set.is_empty() {
            return LabelsId::default();
        }
        if self.ids.len() >= LabelSets::MOST && !self.ids.contains_key(&set) {
            set = LabelSets::overflow();
        }
        let id = *self.ids.entry(set).or_insert_with_key(|set| {
            let id = self
                .free_ids
                .pop()
                .unwrap_or(LabelsId(self.sets.len() as u16 + 1));
            self.sets.insert(id, (set.clone(), now));
            id
        });
        self.renew(id, now);
        id
    }

    /// Notes that a thread still has this set. Call for every thread when a profile begins.
    pub fn renew(&mut self, id: LabelsId, now: Nanos) {
        self.sets.entry(id).and_modify(|(_, seen)| *seen = now);
    }

    /// Frees the sets that no thread has had since the oldest profile began.
    pub fn forget_before(&mut self, time: Nanos) {
        for (id, (set, _)) in self.sets.extract_if(|_, (_, seen)| *seen < time) {
            self.ids.remove(&set);
            self.free_ids.push(id);
        }
    }

    pub fn set(&self, id: LabelsId) -> LabelSet {
        self.sets
            .get(&id)
            .map(|(set, _)| set.clone())
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(number: u64) -> LabelSet {
        vec![("n".into(), number.to_string())]
    }

    #[test]
    fn ids_are_used_again_and_a_renewed_one_keeps_its_set() {
        let mut labels = LiveLabels::default();
        let kept = labels.take(set(0), 0);
        for time in 1..100_000 {
            let id = labels.take(set(time), time);
            assert_eq!(labels.set(id), set(time));
            labels.renew(kept, time);
            labels.forget_before(time);
        }
        assert_eq!((labels.set(kept), labels.ids.len()), (set(0), 2));
    }
}
