//! The collector thread: it wakes at each tick, asks running threads for their stacks, and empties
//! the ring.
//!
//! The thread isn't Ruby's, takes no signals and never needs the GVL. It only tries the registry's
//! lock, and skips a drain if that is taken. With that lock, it may wait for a stack table's lock,
//! for `malloc` and for the CPU timers' lock; with native frames, also for the dynamic loader's.
//! Ticks that pass meanwhile keep their weight, and count as late.

use super::handler::{SIGPROF, TIMER_SIGNAL};
use super::registry::{self, Registry};
use super::sleep_sampler::SleepSampler;
use super::state::{CLOCK, RING, TARGETS, ticks_by_timer};
use super::{cpu_timers, job_trigger, parking, unwinding};
use crate::vm::gc;
use std::io;
use std::sync::MutexGuard;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::thread::{self, JoinHandle};
use vernier_rs_core::os::{self, SleepProbe, signal};
use vernier_rs_core::record::thread_state::ThreadState;
use vernier_rs_core::record::{Position, TargetGuard};
use vernier_rs_core::{Nanos, panic};

/// The least sleep between two wakings. Ticks that come faster share a walk.
const SHORTEST_SLEEP: Nanos = 20_000;
/// The tables have left the CPU's cache by the next drain, so large batches cost less a sample.
const DRAIN_EVERY: Nanos = 8_000_000;
/// After this long with no Ruby thread running, the collector thread sleeps until one does.
const IDLE_AFTER: Nanos = 50_000_000;
/// A thread that has slept with the GVL may do so again while a signal is on its way. So it is sent
/// none for this many times as long as it slept, up to a limit.
const SPARED_PER_SLEEP: u64 = 8;
const LONGEST_SPARED: Nanos = 200_000_000;

static SIGNALS_ALLOWED: AtomicBool = AtomicBool::new(false);
/// When a safe point last stood in for a signal because other code had taken it.
static DISPLACED_AT: AtomicU64 = AtomicU64::new(0);

pub struct CollectorThread(JoinHandle<()>);

impl CollectorThread {
    pub fn spawn() -> io::Result<Self> {
        parking::reset();
        let body = || {
            if let Err(failure) = panic::contain(run) {
                registry::lock().note_failure(failure);
            }
        };
        let builder = thread::Builder::new().name("vernier_rs".into());
        signal::with_signals_blocked(|| builder.spawn(body)).map(Self)
    }

    /// False after a panic.
    pub fn is_alive(&self) -> bool {
        !self.0.is_finished()
    }

    pub fn stop(self) {
        parking::request_stop();
        let _ = self.0.join();
    }
}

/// Once this returns with `false`, no signal is being sent, and none will be.
pub fn allow_signals(allowed: bool) {
    SIGNALS_ALLOWED.store(allowed, SeqCst);
    TARGETS.wait_for_guards();
    update_timers();
}

/// Turns the CPU timers on or off. The caller must hold the signal driver's mutex or the registry's.
fn update_timers() {
    cpu_timers::allow(|| {
        wants_timers() && SIGNALS_ALLOWED.load(SeqCst) && TIMER_SIGNAL.is_installed()
    });
}

pub fn wants_timers() -> bool {
    ticks_by_timer() || unwinding::WANTED.get()
}

/// Whether a tick's signal would find our handler now.
fn is_installed() -> bool {
    match ticks_by_timer() {
        true => TIMER_SIGNAL.is_installed(),
        false => SIGPROF.is_installed(),
    }
}

pub fn was_displaced_since(time: Nanos) -> bool {
    DISPLACED_AT.load(Relaxed) >= time
}

/// What the collector thread knows as it wakes for a tick.
struct Round {
    process: u32,
    now: Nanos,
    /// The ticks' signal had our handler a moment ago.
    is_installed: bool,
    /// The sample clock at the waking before.
    last_position: Position,
}

fn run() {
    os::become_timer_thread();
    let mut probe = SleepProbe::for_this_thread();
    let (process, mut sleep_sampler) = (std::process::id(), SleepSampler::default());
    let (mut drained_at, mut busy_at, mut last_position) = (0, os::now(), Position(0));
    while !parking::is_stopping() {
        let now = os::now();
        let next = CLOCK.cache_position(now);
        let round = Round {
            process,
            now,
            is_installed: SIGNALS_ALLOWED.load(SeqCst) && is_installed(),
            last_position: std::mem::replace(&mut last_position, CLOCK.position(now)),
        };
        // Other code may have taken the signal, or given it back.
        let mut needs_timers = ticks_by_timer() && cpu_timers::are_on() != round.is_installed;
        TARGETS.for_each(|target| {
            busy_at = now;
            needs_timers |= cpu_timers::lacks_timer(target.thread);
            ask_for_stack(&target, &round, &mut probe, &mut sleep_sampler);
        });
        if (now - drained_at >= DRAIN_EVERY || RING.is_filling() || needs_timers)
            && let Some(mut registry) = registry::try_lock()
        {
            if needs_timers || unwinding::WANTED.get() {
                start_timers(&registry);
            }
            registry.drain();
            drop(registry);
            if unwinding::WANTED.get() {
                unwinding::refresh_libraries();
                // A thread may be computing without the GVL.
                busy_at = now;
            }
            drained_at = now;
        }
        if now - busy_at >= IDLE_AFTER {
            parking::sleep_while_idle();
            busy_at = os::now();
        }
        parking::sleep_until(next.max(os::now() + SHORTEST_SLEEP));
    }
}

/// Starts timers for the threads that already hold the GVL, or compute without it. Any other thread
/// starts its own as it takes the GVL.
fn start_timers(registry: &MutexGuard<Registry>) {
    update_timers();
    let is_due = |thread: &&ThreadState| {
        cpu_timers::lacks_timer(thread) && (thread.holds_gvl.get() || unwinding::WANTED.get())
    };
    (registry.states().filter(is_due)).for_each(|thread| cpu_timers::start(registry, thread));
}

fn ask_for_stack(
    target: &TargetGuard<ThreadState>,
    round: &Round,
    probe: &mut SleepProbe,
    sleeper: &mut SleepSampler,
) {
    let (thread, now) = (target.thread, round.now);
    if thread.gc_since.get() != 0 || thread.is_ending.get() {
        return;
    }
    if thread.walk_limiter.is_throttled(now) {
        return thread.was_throttled.set(true);
    }
    let is_allowed = SIGNALS_ALLOWED.load(SeqCst);
    // `is_installed` was read before the guard was taken, to keep a system call out of the guard. A
    // `trap` may have removed the handler just then, so `false` is checked again.
    if !(is_allowed && (round.is_installed || is_installed())) {
        if is_allowed {
            DISPLACED_AT.store(now, Relaxed);
        }
        return job_trigger::request_sample(target);
    }
    if ticks_by_timer() && thread.accounted() >= CLOCK.position(now) {
        return;
    }
    // A thread that waits for another Ractor's collection is in no call of the program's.
    // SAFETY: a thread can't exit while it is guarded.
    let asleep_at =
        unsafe { probe.cpu_time_if_asleep(thread.native()) }.filter(|_| !gc::is_running());
    let needs_safepoint = if let Some(cpu) = asleep_at {
        let until = thread.spared_until.get().max(now) + SPARED_PER_SLEEP * CLOCK.interval();
        thread.spared_until.set(until.min(now + LONGEST_SPARED));
        !sleeper.sample(target, cpu, now)
    } else if now < thread.spared_until.get() {
        true
    } else if ticks_by_timer() {
        // A thread that is a whole tick behind may have no timer, or have blocked the signal.
        thread.accounted() < round.last_position
    } else {
        // SAFETY: a thread can't exit while it is guarded.
        target.signal(|| unsafe { signal::send_tick(round.process, thread.native()) });
        // A thread that hasn't acknowledged the last signal may have blocked it.
        target.unacknowledged
    };
    if needs_safepoint {
        job_trigger::request_sample(target);
    }
}
