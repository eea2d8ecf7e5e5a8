//! What one thread did.

use super::Marker;
use crate::Nanos;
use crate::stack_table::StackId;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// What a thread was doing. The numbers are public, as Ruby's sample categories.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum State {
    Running = 0,
    /// Off the GVL by its own choice: asleep, in IO, on a lock, or in C code that released it.
    Blocked = 1,
    /// Ready to run, and waiting for the GVL.
    Stalled = 2,
    Gc = 3,
}

impl State {
    pub const ALL: [Self; 4] = [Self::Running, Self::Blocked, Self::Stalled, Self::Gc];

    pub fn holds_gvl(self) -> bool {
        matches!(self, Self::Running | Self::Gc)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub time: Nanos,
    pub weight: u64,
    pub stack: StackId,
    pub state: State,
}

/// One sampled object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub time: Nanos,
    pub stack: StackId,
    pub class: Arc<str>,
    /// Its own size, not scaled.
    pub bytes: u64,
}

/// Estimates of how many objects one stack allocated, and how many of those were freed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Site {
    pub allocated: f64,
    pub freed: f64,
}

/// How the program knows a thread.
#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub object_id: u64,
    pub name: String,
    pub is_main: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Thread {
    pub identity: Identity,
    /// The native thread that it last ran on, or zero. Others may have run on the same one.
    pub tid: u64,
    /// Whether this thread started the profile.
    pub is_start: bool,
    /// No earlier than the profile's start.
    pub started_at: Nanos,
    pub stopped_at: Option<Nanos>,
    /// In order of time.
    pub samples: Vec<Sample>,
    pub markers: Vec<Marker>,
    /// In order of time. In retained mode, these are the samples' objects.
    pub allocations: Vec<Allocation>,
    /// In retained mode.
    pub sites: Vec<(StackId, Site)>,
}

impl Thread {
    /// Appends a later stretch of the same thread.
    pub fn absorb(&mut self, later: Self) {
        (self.identity, self.tid, self.stopped_at) = (later.identity, later.tid, later.stopped_at);
        self.samples.extend(later.samples);
        self.markers.extend(later.markers);
        self.allocations.extend(later.allocations);
    }
}
