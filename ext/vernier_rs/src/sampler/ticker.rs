//! The collector thread: it wakes at each tick, asks running threads for their stacks, and empties
//! the ring.
//!
//! It isn't a Ruby thread. It takes no signals, and never waits for another thread.

use super::handler::SIGPROF;
use super::slot::Slot;
use super::{CLOCK, RING, TARGETS, job, registry, unwinding};
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use vernier_rs_core::os::{self, signal};
use vernier_rs_core::record::TargetGuard;
use vernier_rs_core::{Nanos, panic};

/// The least time between two wakings. Ticks that come faster share a walk.
const SHORTEST_SLEEP: Nanos = 20_000;
/// The tables have left the cache by the next drain, so a batch costs much less than its samples one by one.
const DRAIN_EVERY: Nanos = 8_000_000;
/// Each drain also sets the alarms for native frames.
const DRAIN_EVERY_IF_NATIVE: Nanos = 2_000_000;
/// After this long with no thread running, the ticker sleeps until one does.
const IDLE_AFTER: Nanos = 50_000_000;

static STOPPING: AtomicBool = AtomicBool::new(false);
static IDLE: AtomicBool = AtomicBool::new(false);
static SIGNALS_ALLOWED: AtomicBool = AtomicBool::new(false);
/// When a safe point last stood in for a signal because other code had taken `SIGPROF` over.
static DISPLACED_AT: AtomicU64 = AtomicU64::new(0);

pub struct Ticker(JoinHandle<()>);

impl Ticker {
    pub fn spawn() -> io::Result<Self> {
        STOPPING.store(false, SeqCst);
        IDLE.store(false, SeqCst);
        let builder = thread::Builder::new().name("vernier_rs".into());
        let handle = signal::with_signals_blocked(|| {
            builder.spawn(|| {
                panic::contain(run).unwrap_or_else(|message| registry::lock().note_panic(&message))
            })
        })?;
        registry::lock().ticker = Some(handle.thread().clone());
        Ok(Self(handle))
    }

    pub fn stop(self) {
        STOPPING.store(true, SeqCst);
        self.0.thread().unpark();
        let _ = self.0.join();
    }
}

/// Once this returns with `false`, no signal is being sent, and none will be.
pub fn allow_signals(allowed: bool) {
    SIGNALS_ALLOWED.store(allowed, SeqCst);
    TARGETS.wait_for_guards();
    unwinding::disarm_all();
}

/// Whether a signal that is sent now finds our handler.
pub fn may_signal() -> bool {
    SIGNALS_ALLOWED.load(SeqCst) && SIGPROF.is_installed()
}

pub fn was_displaced_since(time: Nanos) -> bool {
    DISPLACED_AT.load(Relaxed) >= time
}

/// Call after taking a seat.
#[inline]
pub fn wake_if_idle() {
    if IDLE.load(SeqCst)
        && IDLE.swap(false, SeqCst)
        && let Some(ticker) = &registry::lock().ticker
    {
        ticker.unpark();
    }
}

fn run() {
    os::become_timer_thread();
    let process = std::process::id();
    let (mut drained_at, mut busy_at) = (0, os::now());
    while !STOPPING.load(SeqCst) {
        let now = os::now();
        let next = CLOCK.cache_position(now);
        let is_installed = SIGPROF.is_installed();
        TARGETS.for_each(|visit| {
            busy_at = now;
            ask_for_stack(&visit, process, now, is_installed);
        });
        let pause = if unwinding::WANTED.get() {
            DRAIN_EVERY_IF_NATIVE
        } else {
            DRAIN_EVERY
        };
        if (now - drained_at >= pause || RING.is_filling())
            && let Some(mut registry) = registry::try_lock()
        {
            registry.drain();
            if unwinding::WANTED.get() {
                registry.arm_alarms();
                drop(registry);
                unwinding::follow_libraries();
                // A thread may be computing with no seat taken.
                busy_at = now;
            }
            drained_at = now;
        }
        if now - busy_at >= IDLE_AFTER {
            sleep_while_idle();
            busy_at = os::now();
        }
        sleep_until(next.max(now + SHORTEST_SLEEP));
    }
}

fn ask_for_stack(visit: &TargetGuard<Slot>, process: u32, now: Nanos, is_installed: bool) {
    let slot = visit.thread;
    if slot.gc_since.get() != 0 || slot.ending.get() {
        return;
    }
    if slot.needs_rest(now) {
        return slot.spared.set(true);
    }
    let allowed = SIGNALS_ALLOWED.load(SeqCst);
    // The first look keeps a system call out of the visit, but may have fallen in a `trap`.
    let usable = allowed && (is_installed || SIGPROF.is_installed());
    if usable {
        // SAFETY: a thread can't leave its seat, let alone exit, during a visit.
        visit.signal(|| unsafe { signal::send_tick(process, slot.native()) });
    } else if allowed {
        DISPLACED_AT.store(now, Relaxed);
    }
    // A thread that hasn't answered may have blocked the signal.
    if (!usable || visit.unacknowledged) && slot.in_main_ractor.get() {
        // SAFETY: this is a visit to the main Ractor's running thread.
        unsafe { job::request_sample() };
    }
}

fn sleep_until(time: Nanos) {
    while let Some(left @ 1..) = time.checked_sub(os::now())
        && !STOPPING.load(SeqCst)
    {
        thread::park_timeout(Duration::from_nanos(left));
    }
}

fn sleep_while_idle() {
    IDLE.store(true, SeqCst);
    while IDLE.load(SeqCst) && TARGETS.is_empty() && !STOPPING.load(SeqCst) {
        thread::park();
    }
    IDLE.store(false, SeqCst);
}
