//! The thread with the GVL has no CPU. A busy machine is a banner, and any other cause a finding.

use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::analysis::{Item, Scope, throttling};
use crate::profile::Origin;
use crate::rows::largest_first;
use crate::stack_table::FuncId;

/// The least time without a CPU, as a share of the time with the GVL and of the profile's length.
const LEAST_SHARE: f64 = 0.25;
/// C functions block with the GVL if this share of their time is waiting, and of the waits is theirs.
const BLOCKING_SHARE: f64 = 0.85;
/// Half of the waits are enough if the other code waited for at most this share of its time.
const MOST_OF_REST: f64 = 0.7;
/// Throttling is the cause if it lasted for this share of the waits.
const THROTTLED_SHARE: f64 = 0.5;

enum Cause<'a> {
    BlockingFunction(&'a str),
    /// In CPUs.
    Quota(f64),
    BusyMachine,
}

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let Some((cause, waited, share)) = starvation(evidence) else {
        return Vec::new();
    };
    // Threads that waited for a blocked call gain no more time than they have work for.
    let is_blocking = matches!(cause, Cause::BlockingFunction(_));
    let cost = match is_blocking && evidence.seconds_in(Scope::Gvl) >= waited / 2.0 {
        true => waited.min(evidence.seconds_in(Scope::Cpu)),
        false => waited,
    };
    let (cause, advice, place) = match cause {
        Cause::BlockingFunction(name) => (
            format!("{name} blocked without letting go of it"),
            "Have that call release the GVL, so that other threads can run meanwhile.",
            evidence.top_line(|item| item.cpu_wait).map(|it| it.0),
        ),
        Cause::Quota(quota) => (
            format!("the container was over its quota of {quota} CPUs"),
            "Raise the container's CPU limit.",
            None,
        ),
        Cause::BusyMachine => return Vec::new(),
    };
    vec![Finding {
        message: format!(
            "No CPU for {}, {share} of the time with the GVL: {cause}",
            time(waited)
        ),
        advice: advice.into(),
        cost,
        place,
    }]
}

pub fn banner(evidence: &Evidence) -> Option<String> {
    let (Cause::BusyMachine, waited, share) = starvation(evidence)? else {
        return None;
    };
    Some(format!(
        "The machine was busy: the program had no CPU for {}, {share} of its time with the GVL. \
         The times below include that.",
        time(waited)
    ))
}

/// The cause, the seconds without a CPU, and their percentage of the time with the GVL.
fn starvation<'a>(evidence: &Evidence<'a>) -> Option<(Cause<'a>, f64, String)> {
    let waited = evidence.sum(|item| item.cpu_wait);
    let held = evidence.sum(|item| f64::from(item.state.holds_gvl()) * item.tally.amount);
    if waited <= LEAST_SHARE * held.max(evidence.duration()) {
        return None;
    }
    let throttled = throttling(evidence.profile).filter(|it| it.0 >= THROTTLED_SHARE * waited);
    let cause = match (blocking_function(evidence, waited, held), throttled) {
        (Some(name), _) => Cause::BlockingFunction(name),
        (None, Some((_, quota))) => Cause::Quota(quota),
        (None, None) => Cause::BusyMachine,
    };
    Some((cause, waited, percent(waited, held)))
}

/// The first of the C functions that hardly use a CPU, if they explain the waits.
fn blocking_function<'a>(evidence: &Evidence<'a>, waited: f64, held: f64) -> Option<&'a str> {
    let (profile, items) = (evidence.profile, evidence.active.items.iter());
    let leaf = |item: &Item| -> FuncId { profile.stacks.leaf(item.stack).func };
    let largest = largest_first(items.map(|it| (leaf(it), it.cpu_wait))).into_iter();
    let (mut first, mut their_wait, mut their_time) = (None, 0.0, 0.0);
    for (id, its_wait) in largest.take_while(|it| it.1 >= waited / 10.0) {
        let is_its = |item: &Item| leaf(item) == id && item.state.holds_gvl();
        let its_time = evidence.sum(|item| f64::from(is_its(item)) * item.tally.amount);
        let func = &profile.stacks[id];
        let origin = profile.meta.roots.locate_func(func).0;
        if matches!(origin, Origin::CFunction | Origin::Native)
            && its_wait >= BLOCKING_SHARE * its_time
        {
            first = first.or(Some(&*func.name));
            (their_wait, their_time) = (their_wait + its_wait, their_time + its_time);
        }
    }
    let rest_ran = waited - their_wait <= MOST_OF_REST * (held - their_time);
    first.filter(|_| their_wait >= waited * if rest_ran { 0.5 } else { BLOCKING_SHARE })
}
