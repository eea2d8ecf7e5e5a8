//! Why nothing moves: deadlocks, a held event loop, and where idle threads are parked.

use super::cell::counted;
use super::culprit::Culprits;
use super::{Cell, Fact, Line, Table};
use crate::analysis::{Deadlock, Filter, Holder, Place, Scope, Selection, Unit};
use crate::memory::{self, Grow};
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
const NAMED_THREADS: usize = 3;

pub fn deadlock_fact(culprits: &Culprits, deadlocks: &[Deadlock]) -> Option<Fact> {
    let longest = deadlocks.first()?;
    let names = longest
        .parties
        .iter()
        .map(|party| culprits.line(party.stack).name);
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

/// Each party, and under it, its stack.
pub fn deadlock_table(culprits: &Culprits, deadlocks: &[Deadlock], top: usize) -> Table {
    let name = |party: &Holder| &culprits.profile.everyone()[party.thread].identity.name;
    let mut lines = Vec::new();
    for Deadlock {
        parties, seconds, ..
    } in deadlocks.iter().take(top)
    {
        for (party, next) in parties.iter().zip(parties.iter().cycle().skip(1)) {
            let place = culprits.line(party.stack);
            let text = format!(
                "{} waits for {}'s lock, in {}{}",
                place.name,
                culprits.line(next.stack).name,
                name(party),
                culprits.for_labels(party.labels),
            );
            let cells = vec![Cell::Amount(*seconds, Unit::Seconds)];
            memory::push(
                &mut lines,
                Line::new(
                    cells,
                    Place {
                        name: text,
                        ..place
                    },
                ),
            );
            let calls = culprits.kinds.calls(party.stack).enumerate();
            let shown = calls.filter(|(index, call)| *index < DEADLOCK_FRAMES || call.is_app);
            let frames = shown.take(2 * DEADLOCK_FRAMES).map(|(_, call)| Line {
                is_detail: true,
                ..Line::new(vec![Cell::Empty], culprits.line_of(call.frame))
            });
            memory::extend(&mut lines, frames);
        }
    }
    Table {
        lines,
        is_prose: true,
        ..Table::new(
            "deadlocks",
            "deadlocked, with their stacks",
            &[("waited", "waited")],
            [],
        )
    }
}

/// What a fiber was doing while it didn't yield to the others.
pub fn event_loop(culprits: &Culprits, filter: &Filter, top: usize, least: f64) -> Table {
    let turns = Selection::of_long_turns(culprits.profile, filter);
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
                let place = culprits.holder(stack, state);
                (
                    Place {
                        name: place.name + &culprits.for_labels(labels),
                        ..place
                    },
                    seconds,
                )
            }),
    );
    let whole = turns.total().amount;
    let rows = by_place
        .into_iter()
        .filter(|&(_, seconds)| seconds > least)
        .take(top);
    Table::of_times(
        "event_loop",
        "what kept the event loop from other fibers",
        "held",
        whole,
        rows,
    )
}

pub fn is_nearly_idle(all: &Selection) -> bool {
    let [whole, idle, blocked] =
        [Scope::All, Scope::Idle, Scope::Blocked].map(|scope| all.within(scope).total().amount);
    let length = all.profile.meta.duration() as f64 / 1e9 * all.profile.process_count() as f64;
    idle > LEAST_IDLE * whole && whole - idle - blocked < MOST_WORK * length
}

pub fn parking_place(culprits: &Culprits, stack: StackId) -> Place {
    let place = culprits.line_of(culprits.library_frame(stack));
    let name = format!("{}, at {}", culprits.kinds.phrase(stack), place.name);
    Place { name, ..place }
}

/// The threads that are parked in one place share a row.
pub fn parked(culprits: &Culprits, all: &Selection, top: usize) -> Table {
    let idle = all.within(Scope::Idle);
    let by_thread = largest_first(idle.items.iter().map(|item| {
        let place = parking_place(culprits, item.stack);
        ((place, item.thread), item.tally.amount)
    }));
    let mut names = FxHashMap::<&Place, Vec<&str>>::default();
    for ((place, thread), _) in &by_thread {
        names.make_room(1);
        let name = &all.profile.threads[*thread as usize].identity.name;
        memory::push(names.entry(place).or_default(), name);
    }
    let by_place = largest_first(
        by_thread
            .iter()
            .map(|((place, _), seconds)| (place, *seconds)),
    );
    let rows = by_place.into_iter().take(top).map(|(place, seconds)| {
        let names = &names[place];
        let mut first = names[..names.len().min(NAMED_THREADS)].to_vec();
        first.dedup();
        let mut list = first.join(", ");
        list += if names.len() > NAMED_THREADS {
            ", …"
        } else {
            ""
        };
        let count = counted(names.len() as u64, "thread", "threads");
        (
            Place {
                name: format!("{count} {}: {list}", place.name),
                ..place.clone()
            },
            seconds,
        )
    });
    Table::of_times(
        "parked",
        "where the idle threads are parked",
        "idle",
        idle.total().amount,
        rows,
    )
}
