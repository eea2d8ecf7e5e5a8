//! One `create` in a test makes many records, through its factory's associations.

use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::report::Cell;
use crate::report::cell::counted;
use crate::rows::largest_first;

/// The least records that one call makes, and the least share of the work in all but the first.
const LEAST_RECORDS: f64 = 4.0;
const LEAST_OF_WORK: f64 = 0.05;
const MOST_NAMED: usize = 3;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let all = evidence.digest.sums.factories.all.iter();
    let found = all.filter(|(key, _)| key.1 == "create").filter_map(|((name, _), factory)| {
        let calls = factory.direct_calls;
        let nested = largest_first(factory.nested.iter().map(|(name, count)| (name, count / calls)));
        let records = 1.0 + nested.iter().map(|it| it.1).sum::<f64>();
        let cost: f64 = factory.in_nested.values.iter().sum();
        if records < LEAST_RECORDS || cost < LEAST_OF_WORK * evidence.work_with_cpu() {
            return None;
        }
        let most = nested.iter().take(MOST_NAMED).filter(|it| it.1 >= 0.5);
        let most = Vec::from_iter(most.map(|(name, count)| format!("{} × {name}", Cell::count(*count))));
        let lines = evidence.by_line(factory.in_nested.iter().map(|(&stack, &seconds)| (stack, seconds)));
        Some(Finding {
            message: format!(
                "Factory cascade: one create(:{name}) makes {} records, with {}; in {} the others took {}, {} of the time",
                Cell::count(records),
                most.join(", "),
                counted(calls as u64, "call", "calls"),
                time(cost),
                percent(cost, evidence.work)
            ),
            advice: "Pass its associations records that exist already, or use build_stubbed where the test needs no rows.".into(),
            cost,
            place: lines.into_iter().next().map(|it| it.0),
        })
    });
    found.collect()
}
