//! Much of RSS is free memory that a peak left behind.

use super::evidence::Evidence;
use super::finding::{Finding, percent, size};
use crate::profile::MemoryAccount;

/// A healthy server has about this much free for each byte in use, and reuses it.
const USUAL_SLACK: f64 = 0.5;
/// The least that is free beyond that, and the least share of RSS that is free.
const LEAST_BYTES: f64 = 30e6;
const LEAST_OF_RSS: f64 = 0.5;

pub const ADVICE: &str = "Some code built that much at once: have it work in batches. --allocation-interval shows which.";

/// The free bytes beyond what is usual, if they are enough for a finding.
pub fn excess(account: MemoryAccount) -> Option<f64> {
    let (rss, free) = (
        account.rss as f64,
        account.free_slots as f64 + account.malloc_free as f64,
    );
    let excess = free - USUAL_SLACK * (rss - free).max(0.0);
    (excess >= LEAST_BYTES && free >= LEAST_OF_RSS * rss).then_some(excess)
}

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let account = evidence.profile.meta.memory;
    let Some((account, excess)) = account.zip(account.and_then(excess)) else {
        return Vec::new();
    };
    let [rss, slots, malloc] =
        [account.rss, account.free_slots, account.malloc_free].map(|it| it as f64);
    let free = slots + malloc;
    vec![Finding {
        message: format!(
            "Bloat: {} is free but kept, {} of RSS, mostly by {}; that is {} more than is usual",
            size(free),
            percent(free, rss),
            if malloc > slots {
                "malloc"
            } else {
                "Ruby's heap"
            },
            size(excess)
        ),
        advice: ADVICE.into(),
        cost: excess,
        place: None,
    }]
}
