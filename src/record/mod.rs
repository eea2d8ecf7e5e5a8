//! The half of the core that records: what the signal handler, the VM's hooks and the collector
//! thread share, and the tables that they fill.

pub mod event;
pub mod live_heap;
pub mod live_labels;
mod ring;
pub mod rss_log;
mod sample_clock;
mod schedule;
mod signal_targets;
pub mod timeline;

pub use ring::{Full, Ring};
pub use sample_clock::SampleClock;
pub use schedule::{Position, Schedule};
pub use signal_targets::{MAX_TARGETS, SignalTargets, TargetGuard, TargetId};

/// The atomics of the standard library, or loom's models of them.
mod sync {
    #[cfg(loom)]
    pub use loom::{sync::atomic::*, thread::yield_now};
    #[cfg(not(loom))]
    pub use std::{sync::atomic::*, thread::yield_now};
}
