//! A finished profile. It holds no Ruby objects, so reports can read it without the GVL.

mod datum;
mod marker;
mod recording;
mod roots;
mod thread;

pub use datum::Datum;
pub use marker::{Clocks, Detail, GcInfo, GcPhase, Marker, Phase, UserMarker};
pub use recording::Recording;
pub use roots::{Origin, Roots};
pub use thread::{Allocation, Identity, Sample, Site, State, Thread};

use crate::Nanos;
use crate::stack_table::StackTable;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Profile {
    pub meta: Meta,
    pub counts: Counts,
    pub stacks: Arc<StackTable>,
    /// The main thread first, and the others in the order that they were seen.
    pub threads: Vec<Thread>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// A weight is a number of intervals of real time.
    Wall,
    /// A weight is a number of samples that the program asked for.
    Custom,
    /// A sample is a live object, and its weight the bytes that it stands for.
    Retained,
}

pub struct Meta {
    pub mode: Mode,
    pub interval: Nanos,
    /// How many objects each [`Allocation`] stands for.
    pub scale: f64,
    pub pid: u32,
    /// Readings of the monotonic clock, like every other time in a profile.
    pub started_at: Nanos,
    pub stopped_at: Nanos,
    /// `started_at`, counted from the Unix epoch.
    pub unix_started_at: Nanos,
    pub roots: Roots,
    /// Descriptions of marker types, from hooks, in the Firefox Profiler's own terms.
    pub marker_schemas: Vec<Datum>,
    /// Counter tracks, likewise. Their times are milliseconds on the monotonic clock.
    pub counters: Vec<Datum>,
}

impl Meta {
    /// The estimate for the whole heap, from a sum over the sampled objects.
    pub fn scaled(&self, amount: u64) -> u64 {
        (amount as f64 * self.scale).round() as u64
    }

    pub fn duration(&self) -> Nanos {
        self.stopped_at - self.started_at
    }
}

/// Why a tick has no stack of its own. Its time is in the profile all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DropReason {
    /// The walk came after the next tick, or the thread let go of the GVL before it.
    Late,
    /// Walks were taking too large a share of the thread's time.
    Overload,
    /// The VM was in the middle of changing the stack.
    Unwalkable,
    RingFull,
    /// A collection was under way that the hooks didn't see begin.
    UnseenGc,
    /// The thread is in another Ractor, and was running at the start or waiting at the stop.
    OtherRactor,
}

impl DropReason {
    pub const ALL: [Self; 6] =
        [Self::Late, Self::Overload, Self::Unwalkable, Self::RingFull, Self::UnseenGc, Self::OtherRactor];

    pub fn name(self) -> &'static str {
        match self {
            Self::Late => "late",
            Self::Overload => "overload",
            Self::Unwalkable => "unwalkable",
            Self::RingFull => "ring_full",
            Self::UnseenGc => "unseen_gc",
            Self::OtherRactor => "other_ractor",
        }
    }
}

/// How many ticks, summed over threads, did and didn't get a stack of their own.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    pub collected: u64,
    pub dropped: BTreeMap<DropReason, u64>,
}

impl Counts {
    pub fn drop(&mut self, reason: DropReason, ticks: u64) {
        if ticks > 0 {
            *self.dropped.entry(reason).or_default() += ticks;
        }
    }

    /// The drops as a map from the reason's name to its count.
    pub fn dropped_by_name(&self) -> Datum {
        Datum::fields(self.dropped.iter().map(|(reason, &count)| (reason.name(), count.into())))
    }
}
