//! When ticks fall: one in each interval, at a random instant within it.

use crate::Nanos;
use serde::{Deserialize, Serialize};

/// A reading of the sampling clock, in nanoseconds.
///
/// That clock stands still between ticks and jumps by one interval at each, so on average it keeps
/// pace with real time. Whatever a thread was doing at a tick is charged the whole jump.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position(pub u64);

/// An endless series of ticks. It is a pure function of time, so any thread can tell how many have
/// passed, even while the collector thread is starved or asleep.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// When the first interval begins. It also seeds the ticks' random offsets.
    pub origin: u64,
    pub interval: Nanos,
    /// Ticks fall only on multiples of this, which is at most the interval.
    pub grid: Nanos,
}

impl Schedule {
    /// A schedule whose ticks may fall at any instant.
    pub const fn new(origin: u64, interval: Nanos) -> Self {
        Self {
            origin,
            interval,
            grid: 1,
        }
    }

    /// How many ticks fall at or before `time`.
    #[inline]
    pub fn ticks_until(&self, time: u64) -> u64 {
        let Some(elapsed) = time.checked_sub(self.origin) else {
            return 0;
        };
        let whole = elapsed / self.interval;
        whole + u64::from(self.instant(whole) <= time)
    }

    /// When the tick with this index falls.
    pub fn instant(&self, index: u64) -> u64 {
        let random = scramble(self.origin ^ scramble(index));
        let start = self.origin + index * self.interval;
        let first = start.div_ceil(self.grid);
        let choices = (start + self.interval).div_ceil(self.grid) - first;
        (first + ((u128::from(random) * u128::from(choices)) >> 64) as u64) * self.grid
    }

    /// How many whole intervals a range of the sampling clock is worth. A range that isn't a
    /// multiple of the interval comes from a faster sampler, and is rounded at random, without
    /// bias.
    pub fn weigh(&self, from: Position, until: Position) -> u64 {
        let length = until.0.saturating_sub(from.0);
        if length.is_multiple_of(self.interval) {
            length / self.interval
        } else {
            self.ticks_until(until.0) - self.ticks_until(from.0)
        }
    }
}

/// The finaliser of SplitMix64.
pub(super) fn scramble(seed: u64) -> u64 {
    let mut bits = seed.wrapping_add(0x9e37_79b9_7f4a_7c15);
    bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SCHEDULE: Schedule = Schedule::new(123_456, 1000);

    #[test]
    fn each_interval_has_one_tick_on_the_grid_at_which_the_count_rises() {
        for grid in [1, 400, 1000] {
            let schedule = Schedule { grid, ..SCHEDULE };
            for index in 0..1000 {
                let instant = schedule.instant(index);
                assert_eq!(instant % grid, 0);
                assert_eq!((instant - schedule.origin) / 1000, index);
                assert_eq!(schedule.ticks_until(instant - 1), index);
                assert_eq!(schedule.ticks_until(instant), index + 1);
            }
        }
    }

    #[test]
    fn work_in_step_with_the_interval_gets_its_share() {
        let in_first_part = |&index: &u64| (SCHEDULE.instant(index) - SCHEDULE.origin) % 1000 < 300;
        let hits = (0..100_000).filter(in_first_part).count();
        assert!(hits.abs_diff(30_000) < 500, "{hits}");
    }

    #[test]
    fn the_steps_of_a_faster_sampler_add_up() {
        let step = |index: u64| Position(SCHEDULE.origin + index * 300);
        let total: u64 = (0..10_000)
            .map(|i| SCHEDULE.weigh(step(i), step(i + 1)))
            .sum();
        assert_eq!(total, 3000);
    }
}
