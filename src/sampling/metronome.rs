//! The process's sampling clock. Reading it is signal-safe and makes no system call.

use super::{Position, Schedule};
use crate::Nanos;
use std::sync::atomic::{AtomicU64, Ordering::*, fence};

/// A [`Schedule`], and its answer for the present interval.
///
/// A tick counts from its instant, not from when the ticking thread wakes: a late or starved thread
/// tends to get the CPU just when the program blocks, and would charge too much to the waits.
pub struct Metronome {
    /// Odd while the three fields below are being replaced.
    version: AtomicU64,
    origin: AtomicU64,
    interval: AtomicU64,
    /// The position at `origin`.
    base: AtomicU64,
    announced: AtomicU64,
    /// Until this time, `announced` is the whole answer.
    valid_until: AtomicU64,
}

impl Metronome {
    /// A clock that stands still until it is given an interval.
    pub const fn stopped() -> Self {
        Self {
            version: AtomicU64::new(0),
            origin: AtomicU64::new(u64::MAX),
            interval: AtomicU64::new(1),
            base: AtomicU64::new(0),
            announced: AtomicU64::new(0),
            valid_until: AtomicU64::new(u64::MAX),
        }
    }

    /// Goes on from the present position at another pace. The ticking thread must not be running.
    pub fn set_interval(&self, now: Nanos, interval: Nanos) {
        let base = self.position(now).0;
        self.announced.store(base, Relaxed);
        self.version.fetch_add(1, Relaxed);
        fence(Release);
        self.origin.store(now, Relaxed);
        self.interval.store(interval, Relaxed);
        self.base.store(base, Relaxed);
        self.version.fetch_add(1, Release);
        self.valid_until.store(now, Release);
    }

    pub fn interval(&self) -> Nanos {
        self.interval.load(Relaxed)
    }

    /// Spares readers the arithmetic until the next tick, and returns when that falls.
    pub fn announce(&self, now: Nanos) -> Nanos {
        let schedule = self.schedule();
        let ticks = schedule.ticks_until(now);
        let next = schedule.instant(ticks);
        self.announced.store(self.after(ticks), Relaxed);
        self.valid_until.store(next, Release);
        next
    }

    #[inline]
    pub fn position(&self, now: Nanos) -> Position {
        let valid = now < self.valid_until.load(Acquire);
        let announced = self.announced.load(Relaxed);
        Position(if valid {
            announced
        } else {
            announced.max(self.computed(now))
        })
    }

    /// The position by the schedule alone, or zero while that is being replaced.
    fn computed(&self, now: Nanos) -> u64 {
        let version = self.version.load(Acquire);
        let position = self.after(self.schedule().ticks_until(now));
        fence(Acquire);
        let whole = version.is_multiple_of(2) && version == self.version.load(Relaxed);
        if whole { position } else { 0 }
    }

    fn schedule(&self) -> Schedule {
        Schedule {
            origin: self.origin.load(Relaxed),
            interval: self.interval(),
        }
    }

    fn after(&self, ticks: u64) -> u64 {
        self.base
            .load(Relaxed)
            .wrapping_add(ticks.wrapping_mul(self.interval()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Nanos = 1_000_000;

    #[test]
    fn a_tick_counts_from_its_instant_whether_or_not_it_was_announced() {
        let metronome = Metronome::stopped();
        metronome.set_interval(5 * MS, 10 * MS);
        let first = metronome.announce(5 * MS);
        assert_eq!(metronome.position(first - 1), Position(0));
        assert_eq!(metronome.position(first), Position(10 * MS));
        metronome.announce(first);
        assert_eq!(metronome.position(first), Position(10 * MS));
    }

    #[test]
    fn it_keeps_pace_without_the_ticking_thread_and_across_intervals() {
        let metronome = Metronome::stopped();
        metronome.set_interval(0, 10 * MS);
        metronome.set_interval(100 * MS, MS);
        assert_eq!(metronome.position(100 * MS), Position(100 * MS));
        assert_eq!(metronome.position(150 * MS), Position(150 * MS));
    }
}
