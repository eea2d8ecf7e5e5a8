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
    pub collections: u64,
    pub marking_time: Nanos,
    pub sweeping_time: Nanos,
    /// In the order that the `RUBY_GC_HEAP_n_INIT_SLOTS` variables number them.
    pub pools: Vec<SizePool>,
    /// `RUBY_GC_HEAP_INIT_BYTES` sizes every pool, in place of those variables.
    pub sizes_pools_in_bytes: bool,
    /// The `RUBY_GC_` variables, each as `NAME=value`.
    pub gc_settings: Vec<String>,
}

/// The part of the heap that has the slots of one size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SizePool {
    pub slot_size: u64,
    /// As of the profile's end.
    pub slots: u64,
    pub allocations: u64,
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
    pub fn plus(mut self, mut other: Self) -> Self {
        self.yjit = self.yjit.max(other.yjit);
        let pools = self.pools.len().max(other.pools.len());
        self.pools.resize(pools, SizePool::default());
        for (pool, other) in self.pools.iter_mut().zip(&other.pools) {
            pool.slot_size = pool.slot_size.max(other.slot_size);
            pool.slots = pool.slots.max(other.slots);
        }
        for (count, other) in self.counters().zip(other.counters()) {
            *count = count.saturating_add(*other);
        }
        self
    }

    /// The counters have no times, so a part of a profile gets its share of them.
    pub fn scale(&mut self, share: f64) {
        for count in self.counters() {
            *count = (*count as f64 * share).round() as u64;
        }
    }

    fn counters(&mut self) -> impl Iterator<Item = &mut u64> {
        let own = [
            &mut self.compile_time,
            &mut self.allocations,
            &mut self.collections,
            &mut self.marking_time,
            &mut self.sweeping_time,
        ];
        (own.into_iter()).chain(self.pools.iter_mut().map(|pool| &mut pool.allocations))
    }
}
