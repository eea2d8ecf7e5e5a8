//! Threads or fibers queue for a lock. The remedy depends on its kind, and on what its holder does.

use super::contention::{self, Contention, LEAST_SHARE};
use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::analysis::{Item, Place, Scope, Wait, WaitKind, WarmUp};
use crate::profile::State;
use crate::rows::Sums;
use crate::sort;
use crate::stack_table::StackId;

/// The least share of the work for the waits behind all lines together.
const LEAST_SHARE_OF_ALL: f64 = 0.25;
/// The GVL is full if it is held for this share of the time.
const FULL_GVL: f64 = 0.8;

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    // By the holder's line, or else the waiter's: the largest wait, and the seconds of all.
    let mut sums = Sums::<Place, (Contention, f64)>::default();
    let waits = contention::find(evidence, WaitKind::Lock).into_iter();
    for wait in waits.filter(|it| !is_behind_the_gvl(it.wait) && !seems_innocent(evidence, it.wait))
    {
        let (stack, seconds) = (wait.holder.map_or(wait.wait.stack, |it| it.0), wait.seconds);
        let index = sums.index_or(evidence.line(stack), || (wait, 0.0));
        sums.values[index].1 += seconds;
    }
    let mut lines = Vec::from_iter(sums.into_rows());
    sort::descending(&mut lines, |(_, (_, seconds))| *seconds);
    let is_large = |seconds| seconds >= LEAST_SHARE * evidence.work;
    let total: f64 = lines.iter().map(|(_, (_, seconds))| seconds).sum();
    match lines.first() {
        Some((place, (wait, most)))
            if !is_large(*most) && total >= LEAST_SHARE_OF_ALL * evidence.work =>
        {
            let name = format!("{} or one of {} other lines", place.name, lines.len() - 1);
            Vec::from_iter(finding(evidence, wait, place, &name, total))
        }
        _ => (lines.iter().take_while(|it| is_large(it.1.1)))
            .filter_map(|(place, (wait, sum))| finding(evidence, wait, place, &place.name, *sum))
            .collect(),
    }
}

fn finding(
    evidence: &Evidence,
    &Contention { wait, holder, .. }: &Contention,
    place: &Place,
    name: &str,
    seconds: f64,
) -> Option<Finding> {
    let kinds = &evidence.attribution.kinds;
    let is_semaphore = (kinds.calls(wait.stack).take_while(|call| !call.is_app))
        .any(|call| call.name.contains("Semaphore#"));
    let cause = match holder {
        _ if is_semaphore => format!("for a semaphore in {name}"),
        Some((stack, State::Blocked)) => {
            format!("while {name} held it and waited {}", kinds.phrase(stack))
        }
        Some(_) => format!("while {name} held it and ran"),
        None => format!("in {name}"),
    };
    let library = holder.and_then(|(stack, _)| owner(evidence, wait.stack, stack));
    let library = library.unwrap_or_default();
    let advice = match holder {
        // Tasks that compute would take turns under any limit.
        _ if is_semaphore && is_gvl_full(evidence) => return None,
        _ if is_semaphore => "Raise the semaphore's limit.".into(),
        Some((stack, state)) if state.holds_gvl() && waits_to_do(evidence, wait.stack, stack) => {
            "Make that work shorter, or spread it over processes: without the lock, \
             the threads would wait for the GVL."
                .into()
        }
        _ if !library.is_empty() => {
            format!("The lock is inside {library}: give each thread an object of its own to call.")
        }
        Some((_, State::Blocked)) => "Move that wait out of the lock.".into(),
        Some(_) => "Do that work outside the lock, and take it only to store the result.".into(),
        None => "Hold the lock for less time, or have one for each key. \
                 If the wait never ends, look for a deadlock."
            .into(),
    };
    Some(Finding {
        message: format!(
            "Lock contention: {} of waits, {} of the time, {cause}",
            time(seconds),
            percent(seconds, evidence.work)
        ),
        advice,
        cost: seconds,
        place: Some(place.clone()),
    })
}

/// A lock whose holder mostly waits for the GVL only passes that wait on.
fn is_behind_the_gvl(wait: &Wait) -> bool {
    let stalled = wait.holders.iter().filter(|it| it.1 == State::GvlWait);
    stalled.map(|it| it.2).sum::<f64>() > wait.seconds / 2.0
}

/// With no holder known, the threads that are past the waiter's own line stand in. Their time says
/// whether the lock only passes on a wait for the GVL, or for code to load.
fn seems_innocent(evidence: &Evidence, wait: &Wait) -> bool {
    if !wait.holders.is_empty() {
        return false;
    }
    let stacks = &evidence.profile.stacks;
    let (taker, warm_up) = (
        evidence.attribution.library_frame(wait.stack),
        WarmUp::new(stacks),
    );
    // The method that the waiter's line calls there, such as `Mutex#synchronize`.
    let entered = |stack| {
        let callers = stacks.frames_of(stack).skip(1);
        let calls = stacks.frames_of(stack).zip(callers);
        calls.filter_map(move |(callee, caller)| (caller == taker).then_some(callee.func))
    };
    let (locking, leaf) = (entered(wait.stack).next(), stacks.leaf(wait.stack).func);
    let time_past_line = |counts: &dyn Fn(&Item) -> bool| {
        evidence.sum(|item| {
            let is_past = stacks.leaf(item.stack).func != leaf
                && entered(item.stack).any(|func| Some(func) == locking);
            match is_past && counts(item) {
                true => item.tally.amount,
                false => 0.0,
            }
        })
    };
    let passed_on = time_past_line(&|item| item.state == State::GvlWait || warm_up.has(item.stack));
    passed_on > time_past_line(&|_| true) / 2.0
}

fn is_gvl_full(evidence: &Evidence) -> bool {
    let held = evidence.active.within(Scope::Cpu).total().amount;
    held >= FULL_GVL * evidence.duration() * evidence.profile.process_count() as f64
}

/// Whether the holder came through the waiter's own method, so that the waiter will do the same work.
fn waits_to_do(evidence: &Evidence, waiter: StackId, holder: StackId) -> bool {
    let method = evidence.attribution.frame(waiter).func;
    (evidence.profile.stacks.frames_of(holder)).any(|frame| frame.func == method)
}

/// The library that takes the lock, if the holder ran none of the application's code under it.
fn owner(evidence: &Evidence, waiter: StackId, holder: StackId) -> Option<String> {
    let attribution = &evidence.attribution;
    let taker = attribution.library_frame(waiter);
    let mut inside = attribution.kinds.calls(holder).take_while(|it| !it.is_app);
    inside.find(|call| call.frame == taker)?;
    attribution.line_of(taker).library().map(String::from)
}
