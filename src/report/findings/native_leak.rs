//! Most of RSS is what C code has from malloc, and no Ruby object's size.

use super::evidence::Evidence;
use super::finding::{Finding, percent, size};

/// The VM, its JIT and the usual libraries have up to this much for each byte of living objects.
const USUAL_SHARE: f64 = 1.0;
/// The least that is in use beyond that, and the least share of RSS that is in use.
const LEAST_BYTES: f64 = 30e6;
const LEAST_OF_RSS: f64 = 0.5;

pub const ADVICE: &str = "A C library or extension holds it. If it is still there after GC.start, \
    look for streams, documents or statements that are never closed: --by class counts them.";

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let Some(account) = evidence.profile.meta.memory else {
        return Vec::new();
    };
    let [rss, objects, malloc] = [account.rss, account.objects, account.malloc].map(|it| it as f64);
    let excess = malloc - USUAL_SHARE * objects;
    if excess < LEAST_BYTES || malloc < LEAST_OF_RSS * rss {
        return Vec::new();
    }
    vec![Finding {
        message: format!(
            "Leak suspect in C: {} is in use outside Ruby's objects, {} of RSS",
            size(malloc),
            percent(malloc, rss)
        ),
        advice: ADVICE.into(),
        cost: excess,
        place: None,
    }]
}
