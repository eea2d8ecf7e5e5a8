//! Names the trackers' frames as they appear. An unnamed frame is pinned, and would keep its class
//! alive.
//!
//! Runs in a postponed job of the main Ractor. May allocate, but must not call Ruby methods.

use super::active;
use crate::vm::{frames, text};
use magnus::Ruby;
use vernier_rs_core::panic::lock;

/// A frame that can't be named here waits for the next result, with those behind it.
pub fn name_new_frames(ruby: &Ruby) {
    let ids: Vec<_> = active().list.iter().map(|tracker| tracker.id).collect();
    let _naming = Naming::begin();
    for id in ids {
        while name_next(ruby, id).is_some() {}
    }
}

/// Keeps the names' own objects from being tracked, until it is dropped.
struct Naming;

impl Naming {
    fn begin() -> Self {
        active().is_naming = true;
        Self
    }
}

impl Drop for Naming {
    fn drop(&mut self) {
        active().is_naming = false;
    }
}

/// The tracker is looked up each time, since naming may start the collection that frees it.
fn name_next(ruby: &Ruby, tracker_id: u64) -> Option<()> {
    let stacks = active()
        .list
        .iter()
        .find(|tracker| tracker.id == tracker_id)?
        .stacks
        .clone();
    let (id, handle) = lock(&stacks).handles().next_unnamed()?;
    // SAFETY: the root pins the unnamed frames of every tracker in the list, and from here on this
    // one is on the machine stack.
    let func = unsafe { frames::describe(ruby, handle, text::to_text_unconverted) }.ok()?;
    lock(&stacks).name((id, handle), func);
    Some(())
}
