//! What the event tables share as they read one part of a profile.

use super::tree::{Places, Tree};
use crate::Nanos;
use crate::analysis::Attribution;
use crate::profile::{Profile, State};
use crate::stack_table::StackId;

pub struct Part<'a> {
    pub profile: &'a Profile,
    pub attribution: Attribution<'a>,
    pub places: &'a mut Places,
    pub tree: &'a mut Tree,
}

impl Part<'_> {
    pub fn node(&mut self, stack: StackId, state: State) -> u32 {
        self.tree.insert(self.profile, self.places, stack, state)
    }

    /// Nanoseconds since the start, or zero without a timeline.
    pub fn time(&self, time: Nanos) -> i64 {
        match has_timeline(self.profile) {
            true => time.wrapping_sub(self.profile.meta.started_at) as i64,
            false => 0,
        }
    }
}

pub fn has_timeline(profile: &Profile) -> bool {
    profile.meta.mode.is_timed() && !profile.meta.lacks_times && profile.meta.duration() > 0
}
