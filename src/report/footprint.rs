//! The memory that a report needs. A report asks for it once, and then uses plain collections.
//!
//! Each figure is an upper estimate, in bytes, of all that is alive at once, with room for a list
//! to double. `tests/memory_limit.rs` holds the reports to them.

use crate::memory;
use crate::profile::{Profile, Thread};

const PER_ITEM: usize = 640;
const PER_STACK: usize = 128;
/// A frame's name and files are copied into a place for each of several tables.
const PER_FRAME: usize = 1024;
const COPIES_OF_A_NAME: usize = 8;
const PER_MARKER_OR_REQUEST: usize = 192;
const PER_THREAD_OR_LABELS: usize = 512;

/// Unwinds unless there is room for a report on these profiles, and for `extra` bytes more. Each
/// profile comes with the number of its samples or objects that were selected.
pub fn require<'a>(profiles: impl IntoIterator<Item = (&'a Profile, usize)>, extra: usize) {
    memory::require(profiles.into_iter().map(estimate).sum::<usize>() + extra);
}

fn estimate((profile, items): (&Profile, usize)) -> usize {
    let table = &*profile.stacks;
    let frames = table.frames.iter().map(|frame| {
        let func = &table[frame.func];
        PER_FRAME + COPIES_OF_A_NAME * (func.name.len() + func.filename().len())
    });
    let events = |thread: &Thread| thread.markers.len() + thread.requests.len();
    let parts = [
        PER_ITEM * items,
        PER_STACK * table.stacks.len(),
        frames.sum(),
        PER_MARKER_OR_REQUEST * profile.threads.iter().map(events).sum::<usize>(),
        PER_THREAD_OR_LABELS * (profile.threads.len() + profile.labels.all().len()),
    ];
    parts.iter().sum()
}
