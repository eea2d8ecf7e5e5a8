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
            "Run that work in a Thread and wait for its value, or yield every few ms.",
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
        let long = lines
            .into_iter()
            .take_while(|it| it.1 >= LEAST_SHARE * length);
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
