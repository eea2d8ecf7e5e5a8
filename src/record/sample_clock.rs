//! The process's sampling clock. Reading it is signal-safe and makes no system call.

use super::{Position, Schedule};
use crate::Nanos;
use std::sync::atomic::{AtomicU64, Ordering::*, fence};

/// A [`Schedule`], with the present position cached.
///
/// A tick counts from its instant, not from when the collector thread wakes: a late or starved
/// thread tends to get the CPU just when the program blocks, and would charge too much to the
/// waits.
pub struct SampleClock {
    /// Odd while the four fields below are being replaced.
    version: AtomicU64,
    origin: AtomicU64,
    interval: AtomicU64,
    grid: AtomicU64,
    /// The position at `origin`.
    base: AtomicU64,
    cached: AtomicU64,
    /// Until this time, `cached` is the position.
    valid_until: AtomicU64,
}

impl SampleClock {
    /// A clock that stands still until it is given an interval.
    pub const fn stopped() -> Self {
        Self {
            version: AtomicU64::new(0),
            origin: AtomicU64::new(u64::MAX),
            interval: AtomicU64::new(1),
            grid: AtomicU64::new(1),
            base: AtomicU64::new(0),
            cached: AtomicU64::new(0),
            valid_until: AtomicU64::new(u64::MAX),
        }
    }

    /// Goes on from the present position at another pace. The collector thread must not be running.
    pub fn set_interval(&self, now: Nanos, interval: Nanos, grid: Nanos) {
        let base = self.position(now).0;
        self.cached.store(base, Relaxed);
        self.version.fetch_add(1, Relaxed);
        fence(Release);
        self.origin.store(now, Relaxed);
        self.interval.store(interval, Relaxed);
        self.grid.store(grid, Relaxed);
        self.base.store(base, Relaxed);
        self.version.fetch_add(1, Release);
        self.valid_until.store(now, Release);
    }

    #[inline]
    pub fn interval(&self) -> Nanos {
        self.interval.load(Relaxed)
    }

    /// Ticks fall only on multiples of this.
    pub fn grid(&self) -> Nanos {
        self.grid.load(Relaxed)
    }

    /// Whether a tick fell on the last point of the grid.
    pub fn has_just_ticked(&self, now: Nanos) -> bool {
        self.computed(now) > self.computed(now - self.grid())
    }

    /// Caches the position until the next tick, and returns when that tick falls.
    pub fn cache_position(&self, now: Nanos) -> Nanos {
        let schedule = self.schedule();
        let ticks = schedule.ticks_until(now);
        let next = schedule.instant(ticks);
        self.cached.store(self.after(ticks), Relaxed);
        self.valid_until.store(next, Release);
        next
    }

    #[inline]
    pub fn position(&self, now: Nanos) -> Position {
        let valid = now < self.valid_until.load(Acquire);
        let cached = self.cached.load(Relaxed);
        Position(if valid {
            cached
        } else {
            cached.max(self.computed(now))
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
            grid: self.grid(),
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
    fn a_tick_counts_from_its_instant_whether_or_not_it_was_cached() {
        let clock = SampleClock::stopped();
        clock.set_interval(5 * MS, 10 * MS, 1);
        let first = clock.cache_position(5 * MS);
        assert_eq!(clock.position(first - 1), Position(0));
        assert_eq!(clock.position(first), Position(10 * MS));
        clock.cache_position(first);
        assert_eq!(clock.position(first), Position(10 * MS));
    }

    #[test]
    fn it_keeps_pace_without_the_collector_thread_and_across_intervals() {
        let clock = SampleClock::stopped();
        clock.set_interval(0, 10 * MS, 1);
        clock.set_interval(100 * MS, MS, 1);
        assert_eq!(clock.position(100 * MS), Position(100 * MS));
        assert_eq!(clock.position(150 * MS), Position(150 * MS));
    }
}
