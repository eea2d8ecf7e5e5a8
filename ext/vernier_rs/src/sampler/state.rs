//! What every part of the sampler shares without a lock. Signal-safe.

use crate::vm::thread::RubyThread;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};
use vernier_rs_core::record::thread_state::ThreadState;
use vernier_rs_core::record::{Ring, SampleClock, SignalTargets};

/// While this is off, every callback returns at once.
pub static ACTIVE: AtomicBool = AtomicBool::new(false);

pub static CLOCK: SampleClock = SampleClock::stopped();

// These two are built before `ACTIVE` is first set, so the handler only ever reads them.
pub static RING: LazyLock<Ring> = LazyLock::new(|| Ring::new(64 * 1024));
pub static TARGETS: LazyLock<SignalTargets<ThreadState>> = LazyLock::new(SignalTargets::default);

#[inline]
pub fn is_active() -> bool {
    ACTIVE.load(Ordering::Acquire)
}

/// Whether ticks fall on the kernel's own, so that CPU timers send the signals.
pub fn ticks_by_timer() -> bool {
    CLOCK.grid() > 1
}

#[inline]
pub fn ruby_thread(state: &ThreadState) -> Option<RubyThread> {
    // SAFETY: the registry pins the thread of every state that is in use.
    state
        .object()
        .map(|value| unsafe { RubyThread::from_raw(value) })
}
