//! Threads or fibers queue for a pool's connections.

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
                       capacity,
                   }| {
        let pool = match capacity {
            0 => "a pool".into(),
            size => format!("a pool of {size}"),
        };
        let whose = if holder.is_some() { "held by" } else { "in" };
        // With more connections, holders that compute would wait for the GVL instead.
        let advice = match holder {
            Some((_, State::Running | State::Gc)) => {
                "Give the connection back before this line, which computes while it holds one."
            }
            _ => "Raise the pool's size to one connection for each thread that uses it.",
        };
        Finding {
            message: format!(
                "Pool exhausted: {} of waits for {pool}, {} of the time, {whose} {name}",
                time(seconds),
                percent(seconds, evidence.work)
            ),
            advice: advice.into(),
            cost: seconds,
            place: Some(place),
        }
    };
    contention::find(evidence, WaitKind::Pool)
        .into_iter()
        .map(finding)
        .collect()
}
