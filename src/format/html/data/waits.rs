//! The event tables of who was in the way.

use super::event_table::{Entry, EventTable, Runs};
use super::{Builder, has_timeline};
use crate::analysis::{self, Filter, Idleness};
use crate::memory::{self, Grow};
use crate::profile::{Mode, SpanKind, State};
use crate::report::views::waits;
use crate::report::{blame, footprint};
use crate::rows::Rows;
use rustc_hash::FxHashMap;

/// Past this many overlaps of a wait for the GVL with a hold, a sample of them is looked at.
const MOST_OVERLAPS: usize = 4_000_000;

/// A key is the holder's place. The flag is false if the overlaps were only sampled.
pub fn blame(builder: &mut Builder) -> (EventTable<1>, bool) {
    let (profile, mut places) = (builder.profile, FxHashMap::default());
    let mut runs = Runs::new((profile.meta.period / 2) as i64);
    let take = |part: analysis::BlamedPart| {
        places.make_room(1);
        let place = *places.entry(part.holder).or_insert_with(|| {
            let place = blame::place_of(&builder.attribution, part.holder);
            builder.places.index(&place)
        });
        let time = [part.nanoseconds.round() as u64];
        runs.add(Entry::new(
            part.thread,
            part.labels,
            place as u64,
            part.span,
            time,
        ));
    };
    let is_exact =
        !has_timeline(profile) || analysis::blame_each_wait(profile, MOST_OVERLAPS, take);
    (runs.into_table("blame"), is_exact)
}

/// The waits of suspended fibers, by node, and the holders of locks and pools, by an index into the
/// columns `holds`. The columns `sites` have each node that waited, and its row's place.
pub fn sites(builder: &mut Builder) -> [EventTable<1>; 2] {
    let (profile, interval) = (builder.profile, builder.profile.meta.interval as i64);
    let (mut holds, mut runs) = (Rows::default(), Runs::new(interval));
    let take = |part: analysis::HeldPart| {
        let key = holds.index((
            part.stack,
            part.holder.stack,
            part.state,
            part.holder.labels,
        ));
        let time = builder.time(part.time);
        let span = time.saturating_sub(interval / 2)..time.saturating_add(interval / 2);
        let time = [(part.seconds * 1e9).round() as u64];
        runs.add(Entry::new(part.thread, part.labels, key.into(), span, time));
    };
    let found = match profile.meta.mode {
        Mode::Wall => analysis::waits_in_parts(profile, &Filter::default(), take),
        _ => Vec::new(),
    };

    let Builder {
        attribution,
        places,
        tree,
        columns,
        ..
    } = builder;
    footprint::require([(profile, found.len())], 0);
    let mut rows = Vec::new();
    for (place, site) in waits::sites(attribution, &found) {
        let (place, has_holders) = (places.index(&place), site.waits[0].kind.has_holders());
        for wait in site.waits {
            let node = tree.insert(profile, places, wait.stack, State::Blocked);
            memory::push(&mut rows, [node.into(), place, has_holders.into()]);
        }
    }
    for (index, name) in ["node", "place", "hasHolders"].into_iter().enumerate() {
        columns.add(format!("sites.{name}"), rows.iter().map(|row| row[index]));
    }
    let rows = memory::collect(holds.iter().map(|&(waiter, holder, state, labels)| {
        let node = tree.insert(profile, places, waiter, State::Blocked);
        [
            node.into(),
            places.index(&attribution.holder(holder, state)),
            labels.0.into(),
        ]
    }));
    for (index, name) in ["node", "place", "labels"].into_iter().enumerate() {
        columns.add(format!("holds.{name}"), rows.iter().map(|row| row[index]));
    }
    [fibers(builder), runs.into_table("holders")]
}

fn fibers(builder: &mut Builder) -> EventTable<1> {
    let (profile, mut entries) = (builder.profile, Vec::new());
    let idleness = Idleness::new(profile);
    for (index, thread) in profile.threads.iter().enumerate() {
        for span in &thread.spans {
            if let (SpanKind::FibersWaited { total }, Some(stack)) = (span.kind, span.stack)
                && !idleness.of_fiber(stack, span.labels)
            {
                let node =
                    (builder.tree).insert(profile, &mut builder.places, stack, State::Blocked);
                let times = builder.time(span.start)..builder.time(span.end);
                let entry = Entry::new(index, span.labels, node.into(), times, [total]);
                memory::push(&mut entries, entry);
            }
        }
    }
    EventTable::new("fibers", ["time"], entries)
}
