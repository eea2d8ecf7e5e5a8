//! Threads or fibers queue for a pool's connections.

use super::capacity::CROWD_OF_WORK;
use super::contention::{self, Contention, LEAST_SHARE};
use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::analysis::WaitKind;
use crate::profile::State;
use crate::rows::largest_first;

/// If the holders have the GVL for more of the time, a larger pool can't win back half of the waits.
const MOST_GVL_USE: f64 = 0.6;

/// Pools are told apart by their sizes, so each has one finding, however many lines use it.
pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let all = contention::find(evidence, WaitKind::Pool);
    let sizes = largest_first(all.iter().map(|it| (it.wait.capacity, it.seconds)));
    let is_large = |&(_, seconds): &(u32, f64)| seconds >= LEAST_SHARE * evidence.work;
    let large = sizes.into_iter().take_while(is_large);
    let findings = large.map(|(size, seconds)| {
        let waits = Vec::from_iter(all.iter().filter(|it| it.wait.capacity == size));
        finding(evidence, &waits, size, seconds)
    });
    findings.collect()
}

fn finding(evidence: &Evidence, waits: &[&Contention], size: u32, seconds: f64) -> Finding {
    let holds = || waits.iter().flat_map(|it| &it.wait.holders);
    let held: f64 = holds().map(|it| it.2).sum();
    // Holders run one at a time, so their shares add up. They wait for the GVL together.
    let weight = |state: State| match state {
        State::Running | State::Gc => f64::from(size),
        _ => f64::from(state == State::GvlWait),
    };
    let on_gvl: f64 = holds().map(|it| weight(it.1) * it.2).sum();
    let (capacity, threads) = (&evidence.capacity, evidence.capacity.threads);
    let gvl_use = match held > 0.0 {
        true => on_gvl / held,
        false => capacity.gvl_use(),
    };
    let served = &capacity.served;
    let is_crowded = capacity.is_crowded && served.gvl_wait > CROWD_OF_WORK * served.seconds;
    let (cause, advice, place) = if gvl_use >= MOST_GVL_USE || is_crowded {
        let cause = "; with a larger pool alone, the wait would be for the GVL";
        let advice = capacity.more_processes(threads.div_ceil(2), true);
        (cause.into(), advice, None)
    } else {
        let blocked = holds().filter(|it| it.1 == State::Blocked);
        let lines = evidence.by_line(blocked.map(|it| (it.0.stack, it.2)));
        let top = lines.into_iter().next().filter(|it| it.1 >= held / 2.0);
        let place = top.map(|it| it.0);
        let cause = (place.as_ref()).map_or(String::new(), |it| format!(", held by {}", it.name));
        let advice = match served.count > 0.0 && threads > size {
            true => format!("at least {threads}, "),
            false => String::new(),
        };
        let advice = format!(
            "Raise the pool's size to {advice}one connection for each thread that uses it."
        );
        (cause, advice, place)
    };
    let pool = match size {
        0 => "a pool".into(),
        size => format!("a pool of {size}"),
    };
    Finding {
        message: format!(
            "Pool exhausted: {} of waits for {pool}, {} of the time{cause}",
            time(seconds),
            percent(seconds, evidence.work)
        ),
        advice,
        cost: seconds,
        place,
    }
}
