//! Sums the time that requests queued for a thread, and how full each server's pool was.

use crate::Nanos;
use crate::analysis::Filter;
use crate::analysis::requests::finished;
use crate::profile::{Mode, Process, Profile, Request};
use std::collections::BTreeMap;

/// Lengths within this factor share a bucket.
const BAND: f64 = 1.01;

#[derive(Default)]
pub struct Queueing {
    /// Of the HTTP requests whose time in a queue is known: that time, their own, and both.
    pub queued: Histogram,
    pub served: Histogram,
    pub whole: Histogram,
    pub pools: BTreeMap<Process, Pool>,
}

#[derive(Default)]
pub struct Pool {
    pub recorded: f64,
    pub all_busy: f64,
    /// The requests that saw a backlog's length, and the sum of those lengths.
    pub requests: f64,
    pub backlogs: f64,
    pub longest_backlog: u32,
    /// The first request's start, and the last request's end.
    span: Option<(Nanos, Nanos)>,
}

#[derive(Default)]
pub struct Histogram {
    /// How many lengths there were, and the longest.
    buckets: BTreeMap<i32, (f64, Nanos)>,
    pub count: f64,
    pub seconds: f64,
}

impl Histogram {
    fn add(&mut self, length: Nanos, count: f64) {
        let index = (length.max(1) as f64).log(BAND) as i32;
        let bucket = self.buckets.entry(index).or_default();
        *bucket = (bucket.0 + count, bucket.1.max(length));
        self.count += count;
        self.seconds += count * length as f64 / 1e9;
    }

    pub fn is_empty(&self) -> bool {
        self.buckets.is_empty()
    }

    pub fn p50_and_p99(&self) -> [Nanos; 2] {
        [0.5, 0.99].map(|share| {
            let mut seen = 0.0;
            let reached = self.buckets.values().find(|bucket| {
                seen += bucket.0;
                seen >= share * self.count
            });
            reached.map_or(0, |bucket| bucket.1)
        })
    }
}

impl Queueing {
    /// A pool is of all its requests, whatever the filter.
    pub(super) fn add(&mut self, part: &Profile, filter: &Filter) {
        let picked = finished(part, filter).into_iter().map(|it| it.request);
        for request in picked.filter(|it| it.status.is_some() || it.backlog.is_some()) {
            if let Some(queued) = request.queued {
                let (length, count) = (request.length(), request.count());
                self.queued.add(queued, count);
                self.served.add(length, count);
                self.whole.add(queued.saturating_add(length), count);
            }
        }
        for thread in part.everyone() {
            // A worker may have ended long before the profile. In wall mode its samples show when.
            let end = match part.meta.mode {
                Mode::Wall => thread.samples.last().map_or(0, |sample| sample.time),
                _ => thread.stopped_at.unwrap_or(part.meta.stopped_at),
            };
            let pool = self.pools.entry(thread.process()).or_default();
            pool.recorded = (end.saturating_sub(thread.started_at) as f64 / 1e9).max(pool.recorded);
            thread.finished_requests().for_each(|it| pool.add(it));
        }
    }
}

impl Pool {
    /// The seconds from its first request to its last.
    pub fn serving(&self) -> f64 {
        (self.span).map_or(0.0, |(start, end)| end.saturating_sub(start) as f64 / 1e9)
    }

    fn add(&mut self, request: &Request) {
        let (start, end) = self.span.unwrap_or((request.start, request.end));
        self.span = Some((start.min(request.start), end.max(request.end)));
        let Some(backlog) = request.backlog else {
            return;
        };
        self.requests += request.count();
        self.backlogs += request.count() * f64::from(backlog);
        self.all_busy += request.count() * request.all_busy as f64 / 1e9;
        self.longest_backlog = self.longest_backlog.max(backlog);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_within_a_band_and_counts_what_a_record_stands_for() {
        let mut histogram = Histogram::default();
        (1..=1000).for_each(|length| histogram.add(length * 1000, 1.0));
        let [p50, p99] = histogram.p50_and_p99();
        assert!((500_000..505_100).contains(&p50) && (990_000..1_000_001).contains(&p99));
        histogram.add(0, 1e6);
        assert_eq!(histogram.p50_and_p99(), [0, 0]);
    }
}
