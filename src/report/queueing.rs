//! How long clients waited before a thread took their requests, and how full the server was.

use super::{Cell, Fact};
use crate::Nanos;
use crate::analysis::digest::queueing::{Histogram, Pool, Queueing};
use serde_json::json;

/// A kernel's clock ticks this often at worst, so a shorter wait may be none.
const LEAST_WAIT: Nanos = 10_000_000;
/// The queue is spoken of if it adds this much to the p50 or the p99.
const LEAST_GROWTH: f64 = 1.1;
/// The pool is spoken of if it was full for this share of the time.
const LEAST_FULL: f64 = 0.05;

pub fn facts(sums: &Queueing) -> impl Iterator<Item = Fact> {
    [wait_fact(sums), pool_fact(sums)].into_iter().flatten()
}

fn wait_fact(sums: &Queueing) -> Option<Fact> {
    if sums.queued.is_empty() {
        return None;
    }
    let [queued, served, whole] =
        [&sums.queued, &sums.served, &sums.whole].map(Histogram::p50_and_p99);
    let matters =
        |at: usize| queued[at] > LEAST_WAIT && whole[at] as f64 >= LEAST_GROWTH * served[at] as f64;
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

fn pool_fact(sums: &Queueing) -> Option<Fact> {
    let pools = || sums.pools.values().filter(|pool| pool.requests > 0.0);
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

fn only_if(is_shown: bool, text: String) -> String {
    if is_shown { text } else { String::new() }
}
