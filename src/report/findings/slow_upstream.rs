//! Requests wait long for another service, in one call or in several that could overlap.

use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::analysis::digest::upstream::{Caller, Calls};
use crate::sort;
use rustc_hash::FxHashSet;

/// The cost must be this share of the calling requests' time, and this share of all the work.
const LEAST_OF_CALLERS: f64 = 0.4;
const LEAST_OF_WORK: f64 = 0.1;
/// The least cost for one request, in seconds.
const LEAST_A_REQUEST: f64 = 0.05;
/// One call is slow from this many seconds. Only a cache or a job would save a quicker one.
const SLOW_CALL: f64 = 0.1;
/// The least calls in a request, on average, that can overlap.
const LEAST_IN_A_ROW: f64 = 1.5;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let callers = evidence.digest.sums.upstream.0.iter();
    // A program whose threads wait for longer than it runs overlaps its calls already.
    let of_threads = callers
        .clone()
        .filter(|it| matches!(it.0, Caller::Thread(_)));
    if of_threads.map(|it| it.1.seconds()).sum::<f64>() > 1.5 * evidence.duration() {
        return Vec::new();
    }
    let mut found =
        Vec::from_iter(callers.filter_map(|(who, calls)| finding(evidence, who, calls)));
    sort::descending(&mut found, |finding| finding.cost);
    let mut lines = FxHashSet::default();
    found.retain(|finding| lines.insert(finding.place.clone()));
    found
}

fn finding(evidence: &Evidence, caller: &Caller, calls: &Calls) -> Option<Finding> {
    let (seconds, each) = (calls.seconds(), calls.count / calls.requests);
    let (whose, whole, unit) = match caller {
        Caller::Route(name) => (&**name, calls.served, " a request"),
        Caller::Job(name) => (&**name, calls.served, " a job"),
        Caller::Thread(_) => ("the time", evidence.duration(), ""),
    };
    let is_large = |cost: f64| {
        cost >= (LEAST_OF_CALLERS * whole).max(LEAST_OF_WORK * evidence.work)
            && cost >= LEAST_A_REQUEST * calls.requests
    };
    let (avoidable, mean) = (seconds - calls.longest, seconds / calls.requests);
    let lines = evidence.by_line(calls.by_stack.iter().map(|(&stack, &time)| (stack, time)));
    let (place, _) = lines.into_iter().next()?;
    let (cause, advice, cost) = if each >= LEAST_IN_A_ROW && is_large(avoidable) {
        (
            format!(
                "{each:.0} HTTP calls{unit}, one after another, add {} to the longest",
                time(avoidable)
            ),
            "Make the calls that don't need each other's answers at once, each in a Thread.",
            avoidable,
        )
    } else if matches!(caller, Caller::Route(_)) && mean >= SLOW_CALL && is_large(seconds) {
        (
            format!("HTTP takes {}{unit}, {} in all", time(mean), time(seconds)),
            "Cache the answer, or make the call in a job.",
            seconds,
        )
    } else {
        return None;
    };
    Some(Finding {
        message: format!(
            "Slow upstream in {}: {cause}, {} of {whose}",
            place.name,
            percent(cost, whole)
        ),
        advice: advice.into(),
        cost,
        place: Some(place),
    })
}
