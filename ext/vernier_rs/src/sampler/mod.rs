//! The one sampler of the process, which serves every running collector.
//!
//! Each Ruby thread has a [`slot`]. The [`ticker`] signals the threads that hold a GVL, and the
//! [`handler`] walks their stacks. A thread that waits, or collects garbage, is left alone and
//! walks its own stack afterwards, in the [`gvl_hook`] or the [`gc_hook`]. All of them put events
//! in the ring, which the [`registry`] empties into each [`session`].

mod account;
mod allocation_hook;
mod allocations;
mod control;
mod finish;
mod fork;
mod gc_hook;
mod gvl_hook;
mod handler;
mod job;
mod labels;
mod registry;
mod root;
mod session;
mod slot;
mod thread_hook;
mod ticker;
mod unwinding;
mod usage;

pub use control::{abandon, adopt, covers, disown, note_exit, start, step_aside, stop};
pub use finish::finish;
pub use fork::watch as watch_forks;
pub use labels::set_labels;
pub use root::{Root, pins};
pub use session::{SessionId, Settings, SharedStacks};
pub use thread_hook::set_identifier;

use slot::Slot;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use vernier_rs_core::panic::contain;
use vernier_rs_core::record::{Ring, SampleClock, SignalTargets};

/// Off, every callback returns at once.
static ACTIVE: AtomicBool = AtomicBool::new(false);

static CLOCK: SampleClock = SampleClock::stopped();

// Both are built before `ACTIVE` is first set, so the handler only ever reads them.
static RING: LazyLock<Ring> = LazyLock::new(|| Ring::new(64 * 1024));
static TARGETS: LazyLock<SignalTargets<Slot>> = LazyLock::new(SignalTargets::default);

#[inline]
pub fn is_active() -> bool {
    ACTIVE.load(Ordering::Acquire)
}

/// Runs a callback's body while the sampler is on. A panic is kept for `stop` to report.
#[inline]
fn when_active(body: impl FnOnce()) {
    if is_active()
        && let Err(message) = contain(body)
    {
        registry::lock().note_panic(&message);
    }
}
