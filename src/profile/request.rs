//! A request, a job or another unit of work, as its thread's clocks and counters measured it.

use super::LabelsId;
use crate::Nanos;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// It is in the profile in which it ended, whole, even if it began before that did.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    pub name: Arc<str>,
    pub id: Option<String>,
    pub labels: LabelsId,
    pub start: Nanos,
    pub end: Nanos,
    /// How long it waited before the start, if that is known.
    pub queued: Option<Nanos>,
    pub status: Option<u16>,
    /// The class of what it raised.
    pub exception: Option<String>,
    pub split: Split,
    /// None if nothing counted them.
    pub queries: Option<u64>,
    pub allocations: u64,
    /// How many others it stands for. They had its name and about its length.
    pub left_out: u64,
}

/// The parts of a request's length. A file has them in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Split(pub [Nanos; 6]);

impl Split {
    pub const KEYS: [&str; 6] = ["running", "gc", "native", "gvl_wait", "blocked", "cpu_wait"];
}

impl Request {
    pub fn length(&self) -> Nanos {
        self.end.saturating_sub(self.start)
    }

    /// Itself, and those that it stands for.
    pub fn count(&self) -> f64 {
        1.0 + self.left_out as f64
    }

    pub fn overlaps(&self, from: Nanos, until: Nanos) -> bool {
        self.start <= until && self.end >= from
    }
}
