//! Waits for locks or pools, by the line that was in their way.

use super::evidence::Evidence;
use crate::analysis::{Place, Wait, WaitKind};
use crate::profile::State;
use crate::rows::largest_first;
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;

/// The least share of the work for the waits behind one line, and for those behind all lines.
const LEAST_SHARE: f64 = 0.1;
const LEAST_SHARE_OF_ALL: f64 = 0.25;

pub struct Contention {
    /// The holder's line, or if there is no known holder, the waiter's.
    pub place: Place,
    /// The place's name, and how many other lines the seconds are shared with.
    pub name: String,
    pub seconds: f64,
    pub holder: Option<(StackId, State)>,
    pub capacity: u32,
}

/// The contended lines, largest first. Waits behind a deadlock are left to the deadlock rule.
pub fn find(evidence: &Evidence, kind: WaitKind) -> Vec<Contention> {
    let parties = || evidence.deadlocks.iter().flat_map(|it| &it.parties);
    let (mut largest, mut parts) = (FxHashMap::default(), Vec::new());
    for wait in evidence.waits.iter().filter(|wait| wait.kind == kind) {
        let holder = main_holder(wait);
        let stack = holder.map_or(wait.stack, |(stack, _)| stack);
        if !parties().any(|party| party.stack == stack) {
            let place = evidence.line(stack);
            largest
                .entry(place.clone())
                .or_insert((holder, wait.capacity));
            parts.push((place, wait.seconds));
        }
    }
    let sums = largest_first(parts);
    let at = |place: &Place, name, seconds| Contention {
        place: place.clone(),
        name,
        seconds,
        holder: largest[place].0,
        capacity: largest[place].1,
    };
    let is_large = |seconds| seconds >= LEAST_SHARE * evidence.work;
    let total: f64 = sums.iter().map(|(_, seconds)| seconds).sum();
    match sums.first() {
        Some((top, most)) if !is_large(*most) && total >= LEAST_SHARE_OF_ALL * evidence.work => {
            let name = format!("{} or one of {} other lines", top.name, sums.len() - 1);
            vec![at(top, name, total)]
        }
        _ => sums
            .iter()
            .take_while(|(_, seconds)| is_large(*seconds))
            .map(|(place, seconds)| at(place, place.name.to_string(), *seconds))
            .collect(),
    }
}

/// Where a holder happened to lose the GVL says nothing of why it holds on.
fn main_holder(wait: &Wait) -> Option<(StackId, State)> {
    let holders = wait
        .holders
        .iter()
        .filter(|(_, state, _)| *state != State::GvlWait);
    let sums =
        largest_first(holders.map(|&(holder, state, seconds)| ((holder.stack, state), seconds)));
    sums.first().map(|&(holder, _)| holder)
}
