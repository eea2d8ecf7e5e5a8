//! Why nothing moves: deadlocks, a held event loop, and where idle threads are parked.

use super::cell::counted;
use super::table::TimeTable;
use super::{Cell, Fact, Limits, Line, Schema, Table};
use crate::analysis::Attribution;
use crate::analysis::{Deadlock, Digest, Holder, Place, Scope, Selection};
use crate::rows::largest_first;
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;

/// How many frames of a deadlocked stack are shown, beside the application's innermost.
const DEADLOCK_FRAMES: usize = 6;

/// Nearly everything is idle if idle waits are this share of all time, and the threads worked for
/// under this share of the profile's length.
const LEAST_IDLE: f64 = 1.0 / 3.0;
const MOST_WORK: f64 = 0.1;

/// How many of the threads that are parked in one place are named.
pub const NAMED_THREADS: usize = 3;

pub const DEADLOCKS: &str = "deadlocks";
const EVENT_LOOP: TimeTable = TimeTable {
    key: "event_loop",
    title: "what kept the event loop from other fibers",
    column: "held",
};
pub const PARKED: TimeTable = TimeTable {
    key: "parked",
    title: "where the idle threads are parked",
    column: "idle",
};

pub fn deadlock_fact(attribution: &Attribution, deadlocks: &[Deadlock]) -> Option<Fact> {
    let longest = deadlocks.first()?;
    let names = longest
        .parties
        .iter()
        .map(|party| attribution.line(party.stack).name);
    let mut text = format!(
        "{} {} for each other's locks",
        Vec::from_iter(names).join(" and "),
        if longest.goes_on { "wait" } else { "waited" }
    );
    if let more @ 1.. = deadlocks.len() - 1 {
        text += &format!(
            ", and there {} {more} more",
            if more == 1 { "is" } else { "are" }
        );
    }
    Some(Fact::new("deadlocks", deadlocks.len(), "Deadlock", text))
}

/// A row for each deadlocked thread, and under it, the frames of its stack.
pub fn deadlock_table(attribution: &Attribution, deadlocks: &[Deadlock], top: usize) -> Table {
    let name = |party: &Holder| &attribution.profile.everyone()[party.thread].identity.name;
    let mut rows = Vec::new();
    for Deadlock {
        parties, seconds, ..
    } in deadlocks.iter().take(top)
    {
        for (party, next) in parties.iter().zip(parties.iter().cycle().skip(1)) {
            let mut place = attribution.line(party.stack);
            place.name = format!(
                "{} waits for {}'s lock, in {}{}",
                place.name,
                attribution.line(next.stack).name,
                name(party),
                attribution.for_labels(party.labels),
            );
            rows.push((place, Some(*seconds)));
            let calls = attribution.kinds.calls(party.stack).enumerate();
            let shown = calls.filter(|(index, call)| *index < DEADLOCK_FRAMES || call.is_app);
            let frames = shown.take(2 * DEADLOCK_FRAMES);
            rows.extend(frames.map(|(_, call)| (attribution.line_of(call.frame), None)));
        }
    }
    Schema::<(Place, Option<f64>)>::new(DEADLOCKS, "deadlocked, with their stacks")
        .prose()
        .column("waited", "waited", |row| {
            row.1.map_or(Cell::Empty, Cell::time)
        })
        .table(rows, |(place, seconds)| {
            Line::about(place).detail_if(seconds.is_none())
        })
}

/// What a fiber was doing while it didn't yield to the others.
pub fn event_loop(attribution: &Attribution, digest: &Digest, limits: Limits, least: f64) -> Table {
    let turns = digest.long_turns();
    let by_stack = largest_first(
        turns
            .items
            .iter()
            .map(|item| ((item.stack, item.state, item.labels), item.tally.amount)),
    );
    let by_place = largest_first(
        by_stack
            .into_iter()
            .map(|((stack, state, labels), seconds)| {
                let mut place = attribution.holder(stack, state);
                place.name += &attribution.for_labels(labels);
                (place, seconds)
            }),
    );
    let rows = by_place.into_iter().filter(|&(_, seconds)| seconds > least);
    EVENT_LOOP.table(rows, turns.total().amount, limits)
}

pub fn is_nearly_idle(all: &Selection) -> bool {
    let [whole, idle, blocked] =
        [Scope::All, Scope::Idle, Scope::Blocked].map(|scope| all.within(scope).total().amount);
    let length = all.profile.meta.duration() as f64 / 1e9 * all.profile.process_count() as f64;
    idle > LEAST_IDLE * whole && whole - idle - blocked < MOST_WORK * length
}

pub fn parking_place(attribution: &Attribution, stack: StackId) -> Place {
    let place = attribution.line_of(attribution.library_frame(stack));
    let name = format!("{}, at {}", attribution.kinds.phrase(stack), place.name);
    Place { name, ..place }
}

/// The threads that are parked in one place share a row.
pub fn parked(attribution: &Attribution, all: &Selection, limits: Limits) -> Table {
    let idle = all.within(Scope::Idle);
    let by_thread = largest_first(idle.items.iter().map(|item| {
        let place = parking_place(attribution, item.stack);
        ((place, item.thread), item.tally.amount)
    }));
    let mut names = FxHashMap::<&Place, Vec<&str>>::default();
    for ((place, thread), _) in &by_thread {
        let name = &all.profile.threads[*thread as usize].identity.name;
        names.entry(place).or_default().push(name);
    }
    let by_place = largest_first(
        by_thread
            .iter()
            .map(|((place, _), seconds)| (place, *seconds)),
    );
    let rows = by_place.into_iter().map(|(place, seconds)| {
        let names = &names[place];
        let mut first = names[..names.len().min(NAMED_THREADS)].to_vec();
        first.dedup();
        first.extend((names.len() > NAMED_THREADS).then_some("…"));
        let count = counted(names.len() as u64, "thread", "threads");
        let mut place = place.clone();
        place.name = format!("{count} {}: {}", place.name, first.join(", "));
        (place, seconds)
    });
    PARKED.table(rows, idle.total().amount, limits)
}
