//! The collector thread: it wakes at each tick, asks running threads for their stacks, and empties
//! the ring.
//!
//! It isn't a Ruby thread, takes no signals and never needs the GVL. It only tries the registry's
//! lock, and skips that drain if it is taken. Having got it, it may wait for a stack table's lock
//! and for `malloc`; with native frames, also for the CPU timers' lock and the dynamic loader's.
//! Ticks that pass meanwhile keep their weight, and count as late.

use super::handler::SIGPROF;
use super::{CLOCK, RING, TARGETS, cpu_timers, job, registry, unwinding};
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use vernier_rs_core::os::{self, signal};
use vernier_rs_core::record::TargetGuard;
use vernier_rs_core::record::thread_state::ThreadState;
use vernier_rs_core::{Nanos, panic};

/// The least time between two wakings. Ticks that come faster share a walk.
const SHORTEST_SLEEP: Nanos = 20_000;
/// The tables have left the CPU's cache by the next drain, so large batches cost less a sample.
const DRAIN_EVERY: Nanos = 8_000_000;
/// Each drain also arms the CPU timers for native frames.
const DRAIN_EVERY_IF_NATIVE: Nanos = 2_000_000;
/// After this long with no Ruby thread running, the collector thread sleeps until one does.
const IDLE_AFTER: Nanos = 50_000_000;

static STOPPING: AtomicBool = AtomicBool::new(false);
static IDLE: AtomicBool = AtomicBool::new(false);
static SIGNALS_ALLOWED: AtomicBool = AtomicBool::new(false);
/// When a safe point last stood in for a signal because `SIGPROF` was other code's.
static DISPLACED_AT: AtomicU64 = AtomicU64::new(0);

pub struct CollectorThread(JoinHandle<()>);

impl CollectorThread {
    pub fn spawn() -> io::Result<Self> {
        STOPPING.store(false, SeqCst);
        IDLE.store(false, SeqCst);
        let body = || {
            if let Err(failure) = panic::contain(run) {
                registry::lock().note_failure(failure);
            }
        };
        let builder = thread::Builder::new().name("vernier_rs".into());
        let handle = signal::with_signals_blocked(|| builder.spawn(body))?;
        registry::lock().collector_thread = Some(handle.thread().clone());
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
    cpu_timers::remove_all();
}

/// Whether a signal that is sent now finds our handler.
pub fn may_signal() -> bool {
    SIGNALS_ALLOWED.load(SeqCst) && SIGPROF.is_installed()
}

pub fn was_displaced_since(time: Nanos) -> bool {
    DISPLACED_AT.load(Relaxed) >= time
}

/// Call after registering a signal target.
#[inline]
pub fn wake_if_idle() {
    if IDLE.load(SeqCst)
        && IDLE.swap(false, SeqCst)
        && let Some(thread) = &registry::lock().collector_thread
    {
        thread.unpark();
    }
}

fn run() {
    os::become_timer_thread();
    let process = std::process::id();
    let (mut drained_at, mut busy_at) = (0, os::now());
    while !STOPPING.load(SeqCst) {
        let now = os::now();
        let next = CLOCK.cache_position(now);
        let is_installed = may_signal();
        TARGETS.for_each(|target| {
            busy_at = now;
            ask_for_stack(&target, process, now, is_installed);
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
                cpu_timers::arm(registry.states());
                drop(registry);
                unwinding::refresh_libraries();
                // A thread may be computing without the GVL.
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

fn ask_for_stack(target: &TargetGuard<ThreadState>, process: u32, now: Nanos, is_installed: bool) {
    let thread = target.thread;
    if thread.gc_since.get() != 0 || thread.is_ending.get() {
        return;
    }
    if thread.walk_limiter.is_throttled(now) {
        return thread.was_throttled.set(true);
    }
    let is_allowed = SIGNALS_ALLOWED.load(SeqCst);
    // `is_installed` was read before the guard, to keep a system call out of it. A `trap` may have
    // had the handler out just then, so a no is checked again.
    let can_signal = is_allowed && (is_installed || SIGPROF.is_installed());
    if can_signal {
        // SAFETY: a thread can't exit while it is guarded.
        target.signal(|| unsafe { signal::send_tick(process, thread.native()) });
    } else if is_allowed {
        DISPLACED_AT.store(now, Relaxed);
    }
    // A thread that hasn't acknowledged the last signal may have blocked it.
    if (!can_signal || target.unacknowledged) && thread.in_main_ractor.get() {
        // SAFETY: this is the guard of the main Ractor's running thread.
        unsafe { job::request_sample(thread) };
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
