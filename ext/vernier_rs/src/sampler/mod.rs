//! The one sampler of the process, which serves every running collector.
//!
//! Each Ruby thread has a `ThreadState`. The [`collector_thread`] signals the threads that hold a
//! GVL, or their [`cpu_timers`] do, and the [`handler`] walks their stacks. A thread that sleeps with the GVL is read by the [`sleep_sampler`] instead. A thread that waits, or collects garbage, is left
//! alone and walks its own stack afterwards, in the [`gvl_hook`] or the [`gc_hook`]. All of them
//! put [`events`] in the ring, which the [`registry`] empties into each [`session`]. A sample also
//! has its [`claims`] on locks and pools, and a scheduler's [`fibers`] report their own waits.

mod allocation_hook;
mod call_chain;
mod claims;
mod collector_thread;
mod control;
mod cpu_timers;
pub mod deadlock;
mod events;
mod fibers;
mod finish;
mod fork;
mod gc_hook;
mod gvl_hook;
mod handler;
mod job;
mod labels;
mod marking;
mod raise_hook;
mod registry;
pub mod requests;
mod session;
mod signal_driver;
mod sleep_sampler;
mod stack_sampler;
mod suspensions;
mod thread_hook;
mod threads;
mod unwinding;
mod wait_sites;

pub use control::{abandon, disown_start, note_exit, shut_down, start, stop};
pub use finish::finish;
pub use fork::ForkGuard;
pub use labels::set_labels;
pub use marking::{mark, pins};
pub use session::{SessionId, Settings, ThreadFilter};
pub use signal_driver::without_signals;
pub use threads::{
    add_times, adopt_all, adopt_fiber, include_thread, take_unknown_fibers, with_thread_filter,
};

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use vernier_rs_core::panic::contain;
use vernier_rs_core::record::thread_state::ThreadState;
use vernier_rs_core::record::{Ring, SampleClock, SignalTargets};

/// While this is off, every callback returns at once.
static ACTIVE: AtomicBool = AtomicBool::new(false);

static CLOCK: SampleClock = SampleClock::stopped();

// Both are built before `ACTIVE` is first set, so the handler only ever reads them.
static RING: LazyLock<Ring> = LazyLock::new(|| Ring::new(64 * 1024));
static TARGETS: LazyLock<SignalTargets<ThreadState>> = LazyLock::new(SignalTargets::default);

#[inline]
pub fn is_active() -> bool {
    ACTIVE.load(Ordering::Acquire)
}

/// Runs a callback's body while the sampler is on. A panic is kept for `stop` to report.
#[inline]
fn when_active(body: impl FnOnce()) {
    if is_active()
        && let Err(failure) = contain(body)
    {
        registry::lock().note_failure(failure);
    }
}
