//! Puts the collector thread to sleep, and wakes it for a new signal target or for a stop.

use super::state::TARGETS;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use vernier_rs_core::Nanos;
use vernier_rs_core::os::{self, Parker};

static PARKER: Parker = Parker::new();
static STOPPING: AtomicBool = AtomicBool::new(false);
static IDLE: AtomicBool = AtomicBool::new(false);

/// Call before a collector thread is spawned.
pub fn reset() {
    STOPPING.store(false, SeqCst);
    IDLE.store(false, SeqCst);
}

pub fn request_stop() {
    STOPPING.store(true, SeqCst);
    PARKER.unpark();
}

pub fn is_stopping() -> bool {
    STOPPING.load(SeqCst)
}

/// Call after registering a signal target.
#[inline]
pub fn wake_if_idle() {
    if IDLE.load(SeqCst) && IDLE.swap(false, SeqCst) {
        PARKER.unpark();
    }
}

pub fn sleep_until(time: Nanos) {
    while let Some(left @ 1..) = time.checked_sub(os::now())
        && !STOPPING.load(SeqCst)
    {
        PARKER.park(Some(left));
    }
}

pub fn sleep_while_idle() {
    IDLE.store(true, SeqCst);
    while IDLE.load(SeqCst) && TARGETS.is_empty() && !STOPPING.load(SeqCst) {
        PARKER.park(None);
    }
    IDLE.store(false, SeqCst);
}
