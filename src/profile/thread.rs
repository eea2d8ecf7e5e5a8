//! What one thread did.

use super::Marker;
use crate::Nanos;
use crate::stack_table::StackId;
use serde::{Deserialize, Serialize};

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
}
