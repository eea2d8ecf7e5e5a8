//! Much of RSS is free memory that a peak left behind.

use super::evidence::Evidence;
use super::finding::{Finding, percent, size};

const LEAST_BYTES: f64 = 30e6;
const LEAST_OF_RSS: f64 = 0.35;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let Some(account) = evidence.profile.meta.memory else {
        return Vec::new();
    };
    let [rss, slots, malloc] =
        [account.rss, account.free_slots, account.malloc_free].map(|it| it as f64);
    let free = slots + malloc;
    if free < LEAST_BYTES.max(LEAST_OF_RSS * rss) {
        return Vec::new();
    }
    vec![Finding {
        message: format!(
            "Bloat: {} is free but kept, {} of RSS, mostly by {}",
            size(free),
            percent(free, rss),
            if malloc > slots {
                "malloc"
            } else {
                "Ruby's heap"
            }
        ),
        advice: "Some code built that much at once: have it work in batches. \
                 --allocation-interval shows which."
            .into(),
        cost: free,
        place: None,
    }]
}
