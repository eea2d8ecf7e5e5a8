//! Most of RSS is what C code has from malloc, or in a malloc profile, one line's blocks pile up.

use super::evidence::Evidence;
use super::finding::{Finding, percent, size, time};
use super::leak;
use crate::analysis::Item;
use crate::analysis::native_sites::NativeSite;
use crate::rows::largest_first;

/// The VM, its JIT and the usual libraries have up to this much for each byte of living objects.
const USUAL_SHARE: f64 = 1.0;
/// The least that is in use beyond that, and the least share of RSS that is in use.
const LEAST_BYTES: f64 = 30e6;
const LEAST_OF_RSS: f64 = 0.5;

/// A line whose blocks came unevenly must have this share of the live bytes, and [`LEAST_BYTES`].
const LEAST_OF_LIVE: f64 = 0.3;

pub const ADVICE: &str =
    "While it grows, `vernier-rs record PID --mode malloc` names the line and the C function.";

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

pub fn find_lines(evidence: &Evidence) -> Vec<Finding> {
    let (meta, whole) = (&evidence.profile.meta, evidence.active.total().amount);
    // With no collection first, the latest blocks may be those of garbage.
    let has_garbage = meta.memory.is_some_and(|account| account.has_garbage());
    let is_settled =
        |item: &Item| !has_garbage || item.time < meta.stopped_at - meta.duration() / 5;
    let finding = |blocks: Vec<&Item>| {
        let by_asker = blocks
            .iter()
            .map(|it| (evidence.profile.stacks.leaf(it.stack).func, it.tally.amount));
        let asker = largest_first(by_asker).first()?.0;
        let example = blocks
            .iter()
            .find(|it| evidence.profile.stacks.leaf(it.stack).func == asker)?;
        let place = NativeSite::of(&evidence.attribution, example.stack).place;
        let settled: f64 = blocks
            .iter()
            .filter(|it| is_settled(it))
            .map(|it| it.tally.amount)
            .sum();
        let (cost, message, advice) = match leak::steady_growth(evidence, blocks) {
            Some(growth) => (
                growth.bytes,
                format!(
                    "Leak in C: {} grew steadily to {} in {}, and even the oldest is live",
                    place.name,
                    size(growth.bytes),
                    time(growth.seconds)
                ),
                "Close or free what that line opens, or drop the objects that hold it.",
            ),
            None if settled >= LEAST_BYTES.max(LEAST_OF_LIVE * whole) => (
                settled,
                format!(
                    "Leak suspect in C: {} still has {}",
                    place.name,
                    size(settled)
                ),
                "If a longer recording has more there, close or free what that line opens.",
            ),
            None => return None,
        };
        Some(Finding {
            message,
            advice: advice.into(),
            cost,
            place: Some(place),
        })
    };
    leak::by_line(evidence).filter_map(finding).collect()
}
