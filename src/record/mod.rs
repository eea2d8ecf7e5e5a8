//! The half of the core that records: what the signal handler, the VM's hooks and the collector
//! thread share, and the tables that they fill.

mod allocation_log;
pub mod burst_plan;
pub mod event;
mod free_batch;
pub mod heap_snapshot;
pub mod live_heap;
pub mod live_labels;
pub mod malloc;
pub mod marker_log;
pub mod mask;
pub mod pacing;
mod raise_log;
mod rate_limiter;
mod recording;
mod relaxed;
pub mod request_log;
mod ring;
mod route_words;
pub mod rss_log;
mod sample_clock;
mod schedule;
mod signal_targets;
pub mod sql;
mod state;
pub mod thread_state;
mod throttling;
pub mod timeline;
pub mod trace_log;
pub mod weaving;
mod window;

pub use allocation_log::AllocationLog;
pub use free_batch::FreeBatch;
pub use raise_log::RaiseLog;
pub use rate_limiter::RateLimiter;
pub use recording::{Header, Reading, Recording, Start};
pub use relaxed::{RelaxedBool, RelaxedU64};
pub use ring::{Full, Ring};
pub use sample_clock::SampleClock;
pub use schedule::{Position, Schedule};
pub use signal_targets::{MAX_TARGETS, SignalTargets, TargetGuard, TargetId};
pub use state::{CollectorState, StateError, StateMachine};
pub use throttling::Throttling;
pub use window::Window;

/// The atomics of the standard library, or loom's models of them.
mod sync {
    #[cfg(loom)]
    pub use loom::{sync::atomic::*, thread::yield_now};
    #[cfg(not(loom))]
    pub use std::{sync::atomic::*, thread::yield_now};
}
