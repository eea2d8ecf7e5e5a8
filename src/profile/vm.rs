//! How Ruby was set up, and how far its counters moved.

use crate::Nanos;
use serde::{Deserialize, Serialize};

/// These names are in files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Vm {
    /// As of the profile's end.
    pub yjit: Yjit,
    pub compile_time: Nanos,
    pub allocations: u64,
    /// The slots for the smallest objects, as of the end.
    pub slots: u64,
    /// The `RUBY_GC_` variables, each as `NAME=value`.
    pub gc_settings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Yjit {
    /// This Ruby was built without it, or runs another JIT.
    #[default]
    Unavailable,
    Off,
    On,
    /// It has used up its memory, and compiles no more.
    Full,
}

impl Yjit {
    pub fn description(self) -> &'static str {
        match self {
            Self::Unavailable => "no YJIT",
            Self::Off => "YJIT off",
            Self::On => "YJIT on",
            Self::Full => "YJIT out of memory",
        }
    }
}

impl Vm {
    /// For a merged profile, which has the first one's GC settings.
    pub fn plus(self, other: Self) -> Self {
        Self {
            yjit: self.yjit.max(other.yjit),
            slots: self.slots.max(other.slots),
            compile_time: self.compile_time.saturating_add(other.compile_time),
            allocations: self.allocations.saturating_add(other.allocations),
            ..self
        }
    }

    /// The counters have no times, so a part of a profile gets its share of them.
    pub fn scale(&mut self, share: f64) {
        for count in [&mut self.compile_time, &mut self.allocations] {
            *count = (*count as f64 * share).round() as u64;
        }
    }
}
