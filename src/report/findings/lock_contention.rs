//! Threads or fibers queue for a lock.

use super::contention::{self, Contention};
use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::analysis::WaitKind;
use crate::profile::State;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let finding = |Contention {
                       place,
                       name,
                       seconds,
                       holder,
                       ..
                   }| {
        let share = percent(seconds, evidence.work);
        let (cause, advice) = match holder {
            Some((stack, State::Blocked)) => (
                format!(
                    "while {name} held it and waited {}",
                    evidence.attribution.kinds.phrase(stack)
                ),
                "Move that wait out of the lock.",
            ),
            Some(_) => (
                format!("while {name} held it and ran"),
                "Do that work outside the lock, and take it only to store the result.",
            ),
            None => (
                format!("in {name}"),
                "Hold the lock for less time, or have one for each key.",
            ),
        };
        Finding {
            message: format!(
                "Lock contention: {} of waits, {share} of the time, {cause}",
                time(seconds)
            ),
            advice: advice.into(),
            cost: seconds,
            place: Some(place),
        }
    };
    contention::find(evidence, WaitKind::Lock)
        .into_iter()
        .map(finding)
        .collect()
}
