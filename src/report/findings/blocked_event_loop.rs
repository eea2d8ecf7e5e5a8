//! One of a scheduler's fibers keeps the event loop from the others.

use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::analysis::Scope;

/// The share of the profile's length for which one line must hold the loop.
const LEAST_SHARE: f64 = 0.1;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let (turns, length) = (evidence.digest.long_turns(), evidence.duration());
    let kinds = [
        (
            Scope::Cpu,
            "ran",
            "Yield every few ms there, with sleep(0), or move that work to another process.",
        ),
        (
            Scope::Blocked,
            "blocked",
            "That call bypasses the scheduler: make it in a Thread, and wait for its value.",
        ),
    ];
    let mut found = Vec::new();
    for (scope, verb, advice) in kinds {
        let items = turns.within(scope).items.into_iter();
        // A thread with no CPU would be late whatever it ran.
        let lines = evidence.by_line(items.map(|it| (it.stack, it.tally.amount - it.cpu_wait)));
        // Fibers that all compute in short turns only queue for the CPU, and yielding saves nothing.
        let stalls =
            |seconds| scope != Scope::Cpu || evidence.digest.sums.load.stalls >= seconds / 2.0;
        let long = lines
            .into_iter()
            .filter(|it| it.1 >= LEAST_SHARE * length && stalls(it.1));
        found.extend(long.map(|(place, seconds)| Finding {
            message: format!(
                "Blocked event loop: {} {verb} for {} without yielding, {} of the time",
                place.name,
                time(seconds),
                percent(seconds, length)
            ),
            advice: advice.into(),
            cost: seconds,
            place: Some(place),
        }));
    }
    found
}
