//! Reads a tracker's objects as they are now.

use super::{Handle, hooks, watchers};
use crate::vm::gc;
use crate::vm::object::{self, ClassRef};
use magnus::rb_sys::FromRawValue;
use magnus::{Error, Ruby, Value};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use vernier_rs_core::profile::{Allocation, LabelsId, Site};
use vernier_rs_core::record::live_heap::Survivor;
use vernier_rs_core::stack_table::StackId;

#[derive(Default)]
pub struct Census {
    pub sites: Vec<(StackId, Site)>,
    pub rate: f64,
    pub failure: Option<String>,
    /// Each object, with the index of its class and its size.
    objects: Vec<(Survivor, u32, u64)>,
    classes: Vec<Arc<str>>,
}

impl Handle {
    /// None if a fork left the tracker behind.
    pub fn census(&self, ruby: &Ruby) -> Result<Option<Census>, Error> {
        // This finishes any sweep, so that no dead object is left, and holds off the next.
        let no_collection = gc::Held::new(ruby);
        hooks::check_for_missed_frees();
        let Some(mut census) = self.with(|tracker| Census {
            sites: tracker.heap().sites().collect(),
            rate: tracker.heap().rate(),
            failure: tracker.failure.clone(),
            objects: tracker
                .heap()
                .survivors()
                .map(|survivor| (survivor, 0, 0))
                .collect(),
            classes: Vec::new(),
        }) else {
            return Ok(None);
        };

        watchers().pinned = census
            .objects
            .iter()
            .map(|(survivor, ..)| survivor.address)
            .collect();
        let (mut indexes, mut classes) = (FxHashMap::<ClassRef, u32>::default(), Vec::new());
        for (survivor, class_index, bytes) in &mut census.objects {
            // SAFETY: its free hasn't been seen, none was missed, and it has been pinned since.
            let (class, size) = unsafe { object::measure(survivor.address) };
            *bytes = size;
            *class_index = *indexes.entry(class).or_insert_with(|| {
                watchers().pinned.push(class.word());
                classes.push(class);
                classes.len() as u32 - 1
            });
        }

        // Naming may let another thread run and collect, so an Array keeps the classes meanwhile.
        // SAFETY: each word is a class, or zero, which is `false`.
        let kept = ruby.ary_from_iter(
            classes
                .iter()
                .map(|class| unsafe { Value::from_raw(class.word()) }),
        );
        watchers().pinned = Vec::new();
        drop(no_collection);
        for index in 0..classes.len() {
            census
                .classes
                .push(object::class_name(ruby, kept.entry(index as isize)?)?);
        }
        Ok(Some(census))
    }
}

impl Census {
    /// Oldest first. This touches no Ruby object, and takes a while.
    pub fn allocations(&mut self) -> Vec<Allocation> {
        let mut objects = std::mem::take(&mut self.objects);
        objects.sort_unstable_by_key(|(survivor, ..)| (survivor.born_at, survivor.stack));
        let allocation = |(survivor, class, bytes): (Survivor, u32, u64)| Allocation {
            time: survivor.born_at,
            stack: survivor.stack,
            class: self.classes[class as usize].clone(),
            labels: LabelsId::default(),
            objects: 1,
            bytes,
        };
        objects.into_iter().map(allocation).collect()
    }
}
