//! What the writer and the reader must agree on.

use crate::Nanos;
use crate::profile::{Mode, Profile};

/// The version of what is under the `vernierRs` keys. Every earlier one must stay readable. The
/// second added heap snapshots, and the third [`Layout::Shared`] and malloc mode.
pub const FORMAT_VERSION: u64 = 3;

/// Where a file has its stacks, frames, functions and strings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    /// Each thread has its own. Vernier's tools read nothing else.
    PerThread,
    /// All threads share them, and markers refer to their strings. Much smaller for a server.
    Shared,
}

impl Layout {
    /// The version of the viewer's format.
    pub fn viewer_version(self) -> u64 {
        match self {
            Self::PerThread => 48,
            Self::Shared => 66,
        }
    }

    /// The oldest version of ours that can hold the profile.
    pub fn format_version(self, profile: &Profile) -> u64 {
        match (self, profile.meta.mode) {
            (Self::Shared, _) | (_, Mode::Malloc) => 3,
            (_, Mode::Heap) => 2,
            _ => 1,
        }
    }
}

/// The key of a counter's process id.
pub const COUNTER_PROCESS: &str = "vernierRsProcessId";

pub fn milliseconds(profile: &Profile, time: Nanos) -> f64 {
    time.wrapping_sub(profile.meta.started_at) as i64 as f64 / 1e6
}
