//! The parts of the sampler that are outside the VM: the collector thread and the signal handlers.
//!
//! The driver's mutex is taken before the registry's, and its owner keeps the same rules.

use super::collector_thread::{self, CollectorThread};
use super::handler::{SIGPROF, TIMER_SIGNAL};
use super::state::{ACTIVE, CLOCK, TARGETS};
use crate::vm::capabilities::Capability;
use crate::vm::fault_guard;
use std::sync::atomic::Ordering::Release;
use std::sync::{Mutex, MutexGuard};
use std::{io, mem};
use vernier_rs_core::os::cpu_timer::kernel_tick;
use vernier_rs_core::{MILLISECOND, Nanos, os, panic};

/// From this interval on, ticks fall on the kernel's own, and CPU timers send the signals.
const TIMERS_FROM: Nanos = 5 * MILLISECOND;

pub struct SignalDriver {
    thread: Option<CollectorThread>,
    wants_signals: bool,
    wants_timers: bool,
    /// How many calls of [`without_signals`] are under way.
    suspensions: usize,
}

static DRIVER: Mutex<SignalDriver> = Mutex::new(SignalDriver {
    thread: None,
    wants_signals: false,
    wants_timers: false,
    suspensions: 0,
});

pub fn lock() -> MutexGuard<'static, SignalDriver> {
    panic::lock(&DRIVER)
}

impl SignalDriver {
    /// Starts ticking, or goes on with other settings.
    pub fn run(&mut self, interval: Nanos, wants_signals: bool) -> io::Result<()> {
        fault_guard::install();
        let serves = |&tick: &Nanos| wants_signals && interval >= TIMERS_FROM.max(tick);
        let tick = Capability::CpuTimers.is_on().then(kernel_tick).flatten();
        let grid = tick.filter(serves).unwrap_or(1);
        let has_thread = self.thread.as_ref().is_some_and(CollectorThread::is_alive);
        if !has_thread || (CLOCK.interval(), CLOCK.grid()) != (interval, grid) {
            self.stop_thread();
            CLOCK.set_interval(os::now(), interval, grid);
        }
        let wanted = (wants_signals, collector_thread::wants_timers());
        if wanted != (self.wants_signals, self.wants_timers) {
            (self.wants_signals, self.wants_timers) = wanted;
            self.update_handlers();
        }
        if self.thread.is_none() {
            self.thread = Some(CollectorThread::spawn()?);
        }
        Ok(())
    }

    /// Stops everything that could run by itself. Touches nothing in the VM.
    pub fn halt(&mut self) {
        ACTIVE.store(false, Release);
        self.stop_thread();
        TARGETS.clear();
        self.wants_signals = false;
        self.update_handlers();
        fault_guard::uninstall();
    }

    /// Halts in a forked child, where the collector thread doesn't exist.
    pub fn halt_in_child(&mut self) {
        mem::forget(self.thread.take());
        self.suspensions = 0;
        self.halt();
    }

    fn stop_thread(&mut self) {
        if let Some(thread) = self.thread.take() {
            thread.stop();
        }
    }

    fn update_handlers(&self) {
        let is_on = self.wants_signals && self.suspensions == 0;
        if is_on {
            fault_guard::install();
            if !is_another_profilers() {
                SIGPROF.install();
            }
            if self.wants_timers {
                TIMER_SIGNAL.install();
            }
        }
        collector_thread::allow_signals(is_on);
        if !is_on {
            SIGPROF.uninstall(true);
            os::signal::forget_ticks();
        }
        if !(is_on && self.wants_timers) {
            TIMER_SIGNAL.uninstall(true);
        }
    }
}

/// Whether `SIGPROF` has a handler that isn't Ruby's own, for `trap`. The signal can't be shared:
/// one that is sent while ours is pending is lost, and Vernier aborts the process if it loses one.
/// So the handler is left in place, and stacks are taken at safe points.
fn is_another_profilers() -> bool {
    let in_ruby = rb_sys::rb_profile_thread_frames as *const () as usize;
    SIGPROF
        .other_handler()
        .is_some_and(|handler| !os::in_same_library(handler, in_ruby))
}

/// Runs `work` with the signals given back to the program, and none of ours in flight. Whatever
/// action is in place afterwards gets the signals that aren't ours. Any Ractor may call this.
pub fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    let adjust = |change: isize| {
        let mut driver = lock();
        driver.suspensions = driver.suspensions.saturating_add_signed(change);
        driver.update_handlers();
    };
    adjust(1);
    let value = work();
    adjust(-1);
    value
}
