//! The event table of requests and jobs.

use super::Builder;
use super::event_table::{Entry, EventTable, Kept};
use crate::analysis::Filter;
use crate::analysis::requests::{self, Served};
use crate::memory::{self, Grow};
use crate::profile::{LabelsId, Profile, Request};
use crate::report::printable;
use crate::rows::Rows;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::cmp::Reverse;

const VALUES: [&str; 12] = [
    "count",
    "time",
    "running",
    "gc",
    "native",
    "gvl_wait",
    "blocked",
    "cpu_wait",
    "queued",
    "queuedCount",
    "queries",
    "queriesCount",
];

/// A request with its id takes the room of this many samples.
const SIZE: usize = 12;

/// In a coarsened page, requests are summed only if their lengths are within this factor.
const LENGTH_BAND: f64 = 1.01;

/// A name, and the labels that all of its requests have.
#[derive(Serialize)]
pub struct Route(String, Vec<[String; 2]>);

/// Only requests of the same kind are summed.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Kind {
    /// A request that can be selected. The number is unique, so it is never summed.
    Itself(usize),
    Band(i32),
}

pub fn size(profile: &Profile) -> usize {
    SIZE * (profile.threads.iter().map(|thread| thread.requests.len())).sum::<usize>()
}

/// A key is an index into the columns `records`. With `room`, only the slowest of each route that
/// fit in it keep their ids and their samples.
pub fn all(builder: &mut Builder, room: Option<usize>) -> (EventTable<12>, Kept) {
    let profile = builder.profile;
    let chosen = room.map(|room| slowest(profile, room));
    let (mut records, mut entries, mut kept) = (Rows::default(), Vec::new(), Kept::default());
    for (index, thread) in profile.threads.iter().enumerate() {
        let mut ranges = Vec::new();
        for request in &thread.requests {
            let span = builder.time(request.start)..builder.time(request.end);
            let is_kept =
                (chosen.as_ref()).is_none_or(|it| it.contains(&std::ptr::from_ref(request)));
            let mut text = |text: Option<&str>| text.map_or(-1, |it| builder.places.string(it));
            let name = text(Some(&request.name));
            let record = if is_kept {
                memory::push(&mut ranges, span.clone());
                let (id, exception) = (request.id.as_deref(), request.exception.as_deref());
                let status = request.status.map_or(0, i64::from);
                (
                    Kind::Itself(entries.len()),
                    [name, text(id), text(exception), status],
                )
            } else {
                let band = (request.length().max(1) as f64).log(LENGTH_BAND) as i32;
                (Kind::Band(band), [name, -1, -1, 0])
            };
            let key = records.index(record).into();
            memory::push(
                &mut entries,
                Entry::new(index, request.labels, key, span, values(request)),
            );
        }
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, last| {
            let overlaps = next.start <= last.end;
            last.end = if overlaps {
                last.end.max(next.end)
            } else {
                last.end
            };
            overlaps
        });
        kept.make_room(1);
        kept.insert(index as u32, ranges);
    }
    for (index, name) in ["name", "id", "exception", "status"]
        .into_iter()
        .enumerate()
    {
        (builder.columns).add(
            format!("records.{name}"),
            records.iter().map(|it| it.1[index]),
        );
    }
    let is_itself = |(kind, _): &(Kind, _)| matches!(kind, Kind::Itself(_)).into();
    (builder.columns).add("records.isWhole", records.iter().map(is_itself));
    (EventTable::new("requests", VALUES, entries), kept)
}

/// A record's [`VALUES`], each multiplied by the number of requests that the record stands for.
fn values(request: &Request) -> [u64; 12] {
    let known = |value: Option<u64>| [value.unwrap_or(0), value.is_some().into()];
    let parts = [
        &[1, request.length()][..],
        &request.split.0,
        &known(request.queued),
        &known(request.queries),
    ];
    let (mut all, count) = (
        parts.into_iter().flatten(),
        request.left_out.saturating_add(1),
    );
    [(); 12].map(|()| all.next().map_or(0, |value| value.saturating_mul(count)))
}

/// Each route's slowest, then each route's second slowest, and so on while they fit.
fn slowest(profile: &Profile, mut room: usize) -> FxHashSet<*const Request> {
    let routes = requests::routes(&requests::requests(profile, &Filter::default()));
    let ranked = routes
        .iter()
        .flat_map(|route| route.served.iter().rev().enumerate());
    let mut ranked = memory::collect(ranked);
    ranked.sort_unstable_by_key(|(rank, served)| (*rank, Reverse(served.request.length())));
    let mut chosen = FxHashSet::default();
    for (_, &Served { request, .. }) in ranked {
        let ticks = request.length() / profile.meta.period.max(1);
        let size = ticks.saturating_add(request.queries.unwrap_or(0).saturating_mul(2));
        if let Some(left) = room.checked_sub((size as usize).saturating_add(SIZE)) {
            room = left;
            chosen.make_room(1);
            chosen.insert(std::ptr::from_ref(request));
        }
    }
    chosen
}

pub fn routes(builder: &Builder) -> Vec<Route> {
    let (profile, mut sets) = (
        builder.profile,
        FxHashMap::<&str, Rows<LabelsId>>::default(),
    );
    for request in profile.threads.iter().flat_map(|thread| &thread.requests) {
        sets.make_room(1);
        sets.entry(&request.name).or_default().index(request.labels);
    }
    let route = |(name, sets): (&str, Rows<LabelsId>)| {
        let is_shared = |label: &&_| sets.iter().all(|&set| profile.labels[set].contains(label));
        let shared = profile.labels[sets[0]].iter().filter(is_shared);
        let labels = shared.map(|(name, value)| [name, value].map(|it| printable(it).into()));
        Route(printable(name).into(), labels.collect())
    };
    memory::collect(sets.into_iter().map(route))
}
