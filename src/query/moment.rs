//! An end of a stretch of time, which may be relative to the profiles.

use crate::os::local_time;
use crate::{Nanos, SECOND};
use serde::Deserialize;
use std::ops::RangeInclusive;

const DAY: i64 = 86_400;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    Unix(Nanos),
    AfterStart(Nanos),
    BeforeEnd(Nanos),
    /// The time since midnight, and the seconds by which its zone is ahead of UTC, unless that is
    /// the process's own zone.
    TimeOfDay(Nanos, Option<i32>),
}

impl Moment {
    /// Counted from the Unix epoch, as is `whole`, the time that the profiles cover. A time of day is
    /// on the last day that puts it within that time, or else on the day that puts it nearest.
    pub fn within(self, whole: &RangeInclusive<Nanos>) -> Nanos {
        let (start, end) = (*whole.start(), *whole.end());
        match self {
            Self::Unix(time) => time,
            Self::AfterStart(length) => start.saturating_add(length),
            Self::BeforeEnd(length) => end.saturating_sub(length),
            Self::TimeOfDay(clock, zone) => {
                let offset_at = |time| zone.map_or_else(|| local_time::offset(time), i64::from);
                let today = ((end / SECOND) as i64 + offset_at(end)).div_euclid(DAY);
                let on_day = |day: i64| {
                    let at = |offset: i64| {
                        clock.saturating_add_signed(
                            (day * DAY - offset).saturating_mul(SECOND as i64),
                        )
                    };
                    // The clocks may have been changed between that time and the end.
                    at(offset_at(at(offset_at(end))))
                };
                let times = [today + 1, today, today - 1].map(on_day).into_iter();
                let nearest = times.min_by_key(|&time| time.abs_diff(time.clamp(start, end)));
                nearest.unwrap_or(end)
            }
        }
    }
}

/// As `from 2026-12-25 10:42:10.000 CET to ...`.
pub fn describe(ends: [Option<Nanos>; 2]) -> String {
    let words = ["from", "to"]
        .into_iter()
        .zip(ends)
        .filter_map(|(word, time)| {
            let [day, zone] =
                time.map(|it| [c"%F", c"%Z"].map(|part| local_time::format(it, part)))?;
            Some(format!("{word} {day} {} {zone}", local_time::clock(time?)))
        });
    Vec::from_iter(words).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Nanos = 3600 * SECOND;

    #[test]
    fn a_time_of_day_is_on_the_last_day_that_has_it_or_else_the_nearest() {
        let hour_of = |hour: u64, zone: i32, whole: RangeInclusive<u64>| {
            let whole = whole.start() * HOUR..=whole.end() * HOUR;
            Moment::TimeOfDay(hour * HOUR, Some(zone * 3600)).within(&whole) / HOUR
        };
        assert_eq!(hour_of(23, 0, 46..=50), 47);
        assert_eq!(hour_of(1, 0, 46..=50), 49);
        assert_eq!(hour_of(1, 0, 10..=50), 49);
        assert_eq!(hour_of(0, 0, 44..=47), 48);
        assert_eq!(hour_of(8, 9, 46..=50), 47);
    }
}
