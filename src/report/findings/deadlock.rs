//! Threads wait in a cycle, each for a lock that the next thread owns.

use super::evidence::Evidence;
use super::finding::{Finding, MOST, time};
use crate::analysis::Deadlock;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let finding = |Deadlock {
                       parties,
                       seconds,
                       goes_on,
                       ..
                   }: &Deadlock| {
        let names = Vec::from_iter(parties.iter().map(|party| evidence.line(party.stack).name));
        Finding {
            message: format!(
                "Deadlock: {} {} for each other's locks for {}",
                names.join(" and "),
                if *goes_on { "have waited" } else { "waited" },
                time(*seconds)
            ),
            advice: "Take those locks in the same order everywhere.".into(),
            cost: seconds * parties.len() as f64,
            place: parties.first().map(|party| evidence.line(party.stack)),
        }
    };
    evidence.deadlocks.iter().take(MOST).map(finding).collect()
}
