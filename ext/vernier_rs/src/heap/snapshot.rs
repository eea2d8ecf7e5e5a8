//! Reads the classes and sizes of a tracker's objects.

use super::{Tracker, TrackerHandle, active, hooks};
use crate::vm::capabilities::Capability;
use crate::vm::objspace_library::HiddenList;
use crate::vm::{gc, object};
use magnus::rb_sys::FromRawValue;
use magnus::{Error, Ruby, Value};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use vernier_rs_core::memory;
use vernier_rs_core::record::heap_snapshot::HeapSnapshot;

/// Which of a tracker's objects a snapshot has.
#[derive(Clone, Copy)]
pub enum Objects {
    All,
    /// The objects that have survived a marking.
    Marked,
}

impl TrackerHandle {
    /// None if a fork left the tracker behind.
    pub fn snapshot(&self, ruby: &Ruby, wanted: Objects) -> Result<Option<HeapSnapshot>, Error> {
        // This finishes any sweep, so that no dead object is left, and holds off the next. A tracker
        // that reads marks has dropped those already.
        let awaits_frees = self.with(|tracker| !tracker.reads_marks) == Some(true);
        let no_collection = awaits_frees.then(|| gc::Disabled::new(ruby));
        hooks::check_for_missed_frees();
        let copy = |tracker: &mut Tracker| {
            let failure = tracker.failure.clone();
            let all = HeapSnapshot::unmeasured(tracker.heap(), failure);
            let snapshot = match wanted {
                Objects::All => all,
                Objects::Marked => all.without_unmarked(tracker.heap()),
            };
            let addresses = snapshot.objects.iter().map(|it| it.survivor.address);
            let addresses = Arc::new(memory::collect(addresses));
            (snapshot, addresses)
        };
        let Some((mut snapshot, addresses)) = self.with(copy) else {
            return Ok(None);
        };

        active().pinned_objects = Some(addresses.clone());
        let (mut indexes, mut classes) = (FxHashMap::default(), Vec::new());
        for object in &mut snapshot.objects {
            // SAFETY: the object's free hasn't been seen, no free was missed, and it is pinned.
            let (class, bytes) = unsafe { object::measure(object.survivor.address) };
            object.bytes = bytes;
            object.class = *indexes.entry(class).or_insert_with(|| {
                active().pinned_classes.push(class);
                classes.push(class);
                classes.len() as u32 - 1
            });
        }

        // Naming may let another thread run and collect, so an Array keeps the classes meanwhile.
        // SAFETY: each word is a class, or zero, which is `false`.
        let kept = ruby.ary_from_iter(
            classes
                .iter()
                .map(|&class| unsafe { Value::from_raw(class) }),
        );
        // SAFETY: the objects are still pinned.
        let list = || unsafe { HiddenList::new(ruby, &addresses) };
        let unsized_objects = (!Capability::ObjectSizes.is_on()).then(list);
        let mut active = active();
        (active.pinned_objects, active.pinned_classes) = (None, Vec::new());
        drop((active, no_collection));
        if let Some(list) = unsized_objects.transpose()? {
            for (index, object) in snapshot.objects.iter_mut().enumerate() {
                object.bytes = list.size_at(ruby, index)?;
            }
        }
        for index in 0..classes.len() {
            snapshot
                .classes
                .push(object::class_name(ruby, kept.entry(index as isize)?)?);
        }
        Ok(Some(snapshot))
    }
}
