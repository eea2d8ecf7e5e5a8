//! The thread with the GVL has no CPU.

use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::analysis::{Item, throttling};
use crate::profile::Origin;
use crate::rows::largest_first;
use crate::stack_table::FuncId;

/// The least time without a CPU, as a share of the time with the GVL and of the profile's length.
const LEAST_SHARE: f64 = 0.25;
/// A C function blocks with the GVL if this share of the waits is in it, and of its time is
/// waiting.
const BLOCKING_SHARE: f64 = 0.85;
/// Throttling is the cause if it lasted for this share of the waits.
const THROTTLED_SHARE: f64 = 0.5;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let waited = evidence.sum(|item| item.cpu_wait);
    let held = evidence.sum(|item| {
        if item.state.holds_gvl() {
            item.tally.amount
        } else {
            0.0
        }
    });
    if waited <= LEAST_SHARE * held.max(evidence.duration()) {
        return Vec::new();
    }
    let throttled = throttling(evidence.profile).filter(|it| it.0 >= THROTTLED_SHARE * waited);
    let (cause, advice) = match (blocking_function(evidence, waited), throttled) {
        (Some(name), _) => (
            format!("{name} blocked without letting go of it"),
            "Have that call release the GVL, so that other threads can run meanwhile.",
        ),
        (None, Some((_, quota))) => (
            format!("the container was over its quota of {quota} CPUs"),
            "Raise the container's CPU limit, or run fewer processes in it.",
        ),
        (None, None) => (
            "the machine was busy".into(),
            "Run no more busy processes than the machine has cores.",
        ),
    };
    vec![Finding {
        message: format!(
            "No CPU for {}, {} of the time with the GVL: {cause}",
            time(waited),
            percent(waited, held)
        ),
        advice: advice.into(),
        cost: waited,
        place: evidence.top_line(|item| item.cpu_wait).map(|it| it.0),
    }]
}

fn blocking_function<'a>(evidence: &Evidence<'a>, waited: f64) -> Option<&'a str> {
    let (profile, items) = (evidence.profile, evidence.active.items.iter());
    let leaf = |item: &Item| -> FuncId { profile.stacks.leaf(item.stack).func };
    let &(id, its_wait) = largest_first(items.map(|it| (leaf(it), it.cpu_wait))).first()?;
    let is_its = |item: &Item| leaf(item) == id && item.state.holds_gvl();
    let its_time = evidence.sum(|item| if is_its(item) { item.tally.amount } else { 0.0 });
    let func = &profile.stacks[id];
    let is_c = matches!(
        profile.meta.roots.locate_func(func).0,
        Origin::CFunction | Origin::Native
    );
    (is_c && its_wait >= BLOCKING_SHARE * waited.max(its_time)).then_some(&func.name)
}
