//! Requests queue because the server has no thread for them.

use super::evidence::Evidence;
use super::finding::{Finding, time};
use crate::analysis::digest::queueing::{Histogram, Pool};
use crate::report::Cell;

const LEAST_REQUESTS: f64 = 20.0;
/// The queue must add this share to the requests' own time.
const LEAST_OF_SERVED: f64 = 0.5;
/// The queue must add this share, and these seconds, to the clients' p99 or p50.
const LEAST_OF_PERCENTILE: f64 = 0.25;
const LEAST_SECONDS: f64 = 0.05;
/// With the GVL held for more of the time, more threads can't double the throughput.
const MOST_GVL_USE: f64 = 0.4;
/// Threads want the GVL at random times, so it takes this many times the mean to keep the GVL busy.
const THREAD_MARGIN: f64 = 1.25;
/// With this share of the requests' time in waits for locks, more threads would wait there too.
const LOCKED_SHARE: f64 = 0.1;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let (sums, capacity) = (&evidence.digest.sums.queueing, &evidence.capacity);
    let queued = sums.queued.seconds;
    let Some((percentile, own, clients)) = lengthened(&sums.served, &sums.whole) else {
        return Vec::new();
    };
    if sums.queued.count < LEAST_REQUESTS
        || queued < LEAST_OF_SERVED * sums.served.seconds
        || capacity.is_warming
        || !was_full(evidence, queued)
    {
        return Vec::new();
    }
    let (threads, served) = (capacity.threads, &capacity.served);
    // Only Puma tells of a backlog, and the other servers have no threads to add.
    let backlog = sums.pools.values().map(|it| it.longest_backlog).max();
    let wanted = threads.saturating_add(backlog.unwrap_or(0));
    let gvl_use = capacity.gvl_use();
    let enough = (THREAD_MARGIN * f64::from(threads) / gvl_use).ceil() as u32;
    let advice = match wanted > threads
        && gvl_use <= MOST_GVL_USE
        && served.lock_wait < LOCKED_SHARE * served.seconds
    {
        true => format!(
            "Requests mostly wait, so raise each process's threads from {threads} to {}, \
             and any connection pool with them.",
            wanted.min(enough).max(threads.saturating_mul(2))
        ),
        false => capacity.more_processes(threads, served.pool_wait > 0.0),
    };
    vec![Finding {
        message: format!(
            "Saturated: {} requests queued {} for a thread, so clients saw a {percentile} of {}, not {}",
            Cell::count(sums.queued.count),
            time(queued),
            time(clients),
            time(own)
        ),
        advice,
        cost: queued,
        place: None,
    }]
}

/// The percentile that the queue lengthens, without the queue and with it. A few requests that are
/// slow by themselves, as those are that starve at a pool, can be all of the p99.
fn lengthened(served: &Histogram, whole: &Histogram) -> Option<(&'static str, f64, f64)> {
    let [own, clients] = [served, whole].map(|it| it.p50_and_p99().map(|time| time as f64 / 1e9));
    [("p99", own[1], clients[1]), ("p50", own[0], clients[0])]
        .into_iter()
        .find(|&(_, own, clients)| clients - own >= (LEAST_OF_PERCENTILE * own).max(LEAST_SECONDS))
}

/// Whether the server's own load explains the queue. A boot, or a proxy whose clock is behind, doesn't.
fn was_full(evidence: &Evidence, queued: f64) -> bool {
    let pools = || evidence.digest.sums.queueing.pools.values();
    let sum = |amount: fn(&Pool) -> f64| pools().map(amount).sum::<f64>();
    let (served, serving) = (&evidence.capacity.served, sum(Pool::serving));
    if sum(|pool| pool.requests) == 0.0 {
        return served.seconds >= f64::from(evidence.capacity.threads) * serving / 2.0;
    }
    let lacked_threads = sum(|it| it.all_busy * (f64::from(it.longest_backlog) + 1.0));
    // A server whose GVL is full may have free threads, and no turn in which to accept a request.
    let lacked_gvl =
        sum(|pool| pool.backlogs) > 0.0 && served.computed + served.cpu_wait >= serving / 2.0;
    lacked_threads >= queued / 2.0 || lacked_gvl
}
