//! How long clients waited before a thread took their requests, and how full the server was.
//!
//! Everything here is a sum or a maximum, so files can be added one by one, in any order.

use super::{Cell, Fact};
use crate::Nanos;
use crate::profile::{Process, Profile, Request};
use serde_json::json;
use std::collections::BTreeMap;

/// Lengths within this factor share a bucket.
const BAND: f64 = 1.01;
/// A kernel's clock ticks this often at worst, so a shorter wait may be none.
const LEAST_WAIT: Nanos = 10_000_000;
/// The queue is spoken of if it adds this much to the p50 or the p99.
const LEAST_GROWTH: f64 = 1.1;
/// The pool is spoken of if it was full for this share of the time.
const LEAST_FULL: f64 = 0.05;

#[derive(Default)]
pub struct Queueing {
    /// Of the HTTP requests whose time in a queue is known: that time, their own, and both.
    queued: Histogram,
    served: Histogram,
    whole: Histogram,
    pools: BTreeMap<Process, Pool>,
}

#[derive(Default)]
struct Pool {
    recorded: f64,
    all_busy: f64,
    /// The requests that saw a backlog's length, and the sum of those lengths.
    requests: f64,
    backlogs: f64,
    longest_backlog: u32,
}

/// By bucket: how many lengths there were, and the longest.
#[derive(Default)]
struct Histogram(BTreeMap<i32, (f64, Nanos)>);

impl Histogram {
    fn add(&mut self, length: Nanos, count: f64) {
        let index = (length.max(1) as f64).log(BAND) as i32;
        let bucket = self.0.entry(index).or_default();
        *bucket = (bucket.0 + count, bucket.1.max(length));
    }

    fn p50_and_p99(&self) -> [Nanos; 2] {
        let total: f64 = self.0.values().map(|bucket| bucket.0).sum();
        [0.5, 0.99].map(|share| {
            let mut seen = 0.0;
            let reached = self.0.values().find(|bucket| {
                seen += bucket.0;
                seen >= share * total
            });
            reached.map_or(0, |bucket| bucket.1)
        })
    }
}

impl Queueing {
    /// `picked` are the profile's requests that pass the filter. A pool is of all its requests.
    pub fn add<'a>(&mut self, profile: &Profile, picked: impl Iterator<Item = &'a Request>) {
        for request in picked.filter(|it| it.status.is_some() || it.backlog.is_some()) {
            if let Some(queued) = request.queued {
                let (length, count) = (request.length(), request.count());
                self.queued.add(queued, count);
                self.served.add(length, count);
                self.whole.add(queued.saturating_add(length), count);
            }
        }
        let mut lives = BTreeMap::<Process, Nanos>::new();
        for thread in profile.everyone() {
            let end = thread.stopped_at.unwrap_or(profile.meta.stopped_at);
            let life = lives.entry(thread.process()).or_default();
            *life = end.saturating_sub(thread.started_at).max(*life);
            let pool = self.pools.entry(thread.process()).or_default();
            thread.requests.iter().for_each(|it| pool.add(it));
        }
        for (process, life) in lives {
            self.pools.entry(process).or_default().recorded += life as f64 / 1e9;
        }
    }

    pub fn facts(&self) -> impl Iterator<Item = Fact> {
        [self.wait_fact(), self.pool_fact()].into_iter().flatten()
    }

    fn wait_fact(&self) -> Option<Fact> {
        self.queued.0.first_key_value()?;
        let [queued, served, whole] =
            [&self.queued, &self.served, &self.whole].map(Histogram::p50_and_p99);
        let matters = |at: usize| {
            queued[at] > LEAST_WAIT && whole[at] as f64 >= LEAST_GROWTH * served[at] as f64
        };
        let [queued, served, whole] = [queued, served, whole].map(|it| it.map(Cell::seconds));
        let text = format!(
            "{} at p50 and {} at p99, so clients saw a p99 of {}, not {}",
            queued[0], queued[1], whole[1], served[1]
        );
        let value = json!({
            "p50": queued[0].to_json(), "p99": queued[1].to_json(),
            "client_p50": whole[0].to_json(), "client_p99": whole[1].to_json(),
        });
        let is_shown = matters(0) || matters(1);
        Some(Fact::new(
            "queued",
            value,
            "Queued",
            only_if(is_shown, text),
        ))
    }

    fn pool_fact(&self) -> Option<Fact> {
        let pools = || self.pools.values().filter(|pool| pool.requests > 0.0);
        let longest = pools().map(|pool| pool.longest_backlog).max()?;
        let sum = |amount: fn(&Pool) -> f64| pools().map(amount).sum::<f64>();
        let (all_busy, recorded) = (
            sum(|it| it.all_busy.min(it.recorded)),
            sum(|it| it.recorded),
        );
        let (share, time) = (Cell::share(all_busy, recorded), Cell::time(all_busy));
        let mean = sum(|it| it.backlogs) / sum(|it| it.requests);
        let mut text = match pools().count() {
            1 => format!("every thread busy for {time}, {share} of the time"),
            count => {
                format!("every thread of a worker busy for {share} of the time, in {count} workers")
            }
        };
        if longest > 0 {
            text += &format!("; a backlog of {mean:.1} on average, and {longest} at most");
        }
        let value = json!({
            "all_busy_seconds": time.to_json(), "all_busy": share.to_json(),
            "mean_backlog": (mean * 100.0).round() / 100.0, "max_backlog": longest,
        });
        let is_shown = longest > 0 || all_busy >= LEAST_FULL * recorded;
        Some(Fact::new("puma", value, "Puma", only_if(is_shown, text)))
    }
}

impl Pool {
    fn add(&mut self, request: &Request) {
        let Some(backlog) = request.backlog else {
            return;
        };
        self.requests += request.count();
        self.backlogs += request.count() * f64::from(backlog);
        self.all_busy += request.count() * request.all_busy as f64 / 1e9;
        self.longest_backlog = self.longest_backlog.max(backlog);
    }
}

fn only_if(is_shown: bool, text: String) -> String {
    if is_shown { text } else { String::new() }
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
