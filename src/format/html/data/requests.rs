//! The event table of requests and jobs.

use super::columns::Columns;
use super::event_table::{Entry, EventTable, Kept};
use super::part::Part;
use crate::memory::{self, Grow};
use crate::profile::{LabelSets, LabelsId, Request};
use crate::report::printable;
use crate::rows::{Rows, Sums};
use crate::{Nanos, sort};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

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

/// The first three are indexes among the page's strings, or -1. No route counts a test or an
/// unfinished request.
const FIELDS: [&str; 5] = ["name", "id", "outcome", "status", "isOfRoute"];
type Fields = [i64; FIELDS.len()];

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

type Whole = (usize, Range<i64>, Request);

pub struct Requests {
    /// A key is an index into `records`.
    pub table: EventTable<12>,
    /// The requests that aren't summed, each with its thread and times. They enter the table last.
    whole: Vec<Whole>,
    /// A kind, and then the [`FIELDS`].
    records: Rows<(Kind, Fields)>,
    /// By thread, the time up to which its events have been summed,
    summed_until: FxHashMap<usize, i64>,
    /// and the threads and starts of the unfinished requests whose events were spared then.
    spared: FxHashSet<(usize, i64)>,
    labels: Sums<Arc<str>, Rows<LabelsId>>,
}

impl Default for Requests {
    fn default() -> Self {
        Self {
            table: EventTable::new("requests", VALUES),
            whole: Vec::new(),
            records: Rows::default(),
            summed_until: FxHashMap::default(),
            spared: FxHashSet::default(),
            labels: Sums::default(),
        }
    }
}

impl Requests {
    /// Each part has all the requests that are unfinished so far.
    pub fn add(&mut self, part: &mut Part) {
        self.whole.retain(|it| !it.2.is_unfinished);
        for (index, thread) in part.profile.threads.iter().enumerate() {
            for request in &thread.requests {
                if is_of_route(part, request) {
                    self.labels.at(request.name.clone()).index(request.labels);
                }
                let span = part.time(request.start)..part.time(request.end);
                let is_summed = self
                    .summed_until
                    .get(&index)
                    .is_some_and(|&it| span.start < it);
                let has_events = !is_summed || self.spared.contains(&(index, span.start));
                let whole = (index, span, request.clone());
                match has_events {
                    true => memory::push(&mut self.whole, whole),
                    false => self.enter_in_band(part, whole),
                }
            }
        }
    }

    /// The room that the requests which aren't in the table yet will take.
    pub fn size(&self) -> usize {
        SIZE * self.whole.len()
    }

    /// Only the slowest of each route that fit in `room` keep their ids. Returns their times, in
    /// which no event may be summed.
    pub fn thin(&mut self, part: &mut Part, room: usize) -> Kept {
        let chosen = self.slowest(part.profile.meta.period, room);
        let mut kept = Kept::default();
        self.spared.clear();
        for (index, thread) in part.profile.threads.iter().enumerate() {
            self.summed_until.make_room(1);
            (self.summed_until).extend(thread.samples.last().map(|it| (index, part.time(it.time))));
        }
        for (whole, is_chosen) in std::mem::take(&mut self.whole).into_iter().zip(chosen) {
            let (thread, span, request) = &whole;
            if is_chosen {
                self.spared.make_room(1);
                self.spared
                    .extend(request.is_unfinished.then_some((*thread, span.start)));
                kept.make_room(1);
                memory::push(kept.entry(*thread as u32).or_default(), span.clone());
                memory::push(&mut self.whole, whole);
            } else {
                self.enter_in_band(part, whole);
            }
        }
        for ranges in kept.values_mut() {
            ranges.sort_unstable_by_key(|range| range.start);
            ranges.dedup_by(|next, last| {
                let overlaps = next.start <= last.end;
                last.end = last.end.max(if overlaps { next.end } else { last.end });
                overlaps
            });
        }
        kept
    }

    /// Picks each route's slowest, then each route's second slowest, and so on while they fit.
    fn slowest(&self, period: Nanos, mut room: usize) -> Vec<bool> {
        let requests = self.whole.iter().map(|it| &it.2);
        let mut ranked = memory::collect(requests.enumerate().map(|(at, it)| (0, at, it)));
        ranked.sort_unstable_by_key(|&(_, at, it)| (Reverse(it.length()), at));
        let mut counts = Sums::<&str, usize>::default();
        for (rank, _, request) in &mut ranked {
            let count = counts.at(&request.name);
            (*rank, *count) = (*count, *count + 1);
        }
        sort::by_key(&mut ranked, |it| it.0);
        let mut chosen = memory::filled(false, ranked.len());
        for (_, at, request) in ranked {
            let ticks = request.length() / period.max(1);
            let size = ticks.saturating_add(request.queries.unwrap_or(0).saturating_mul(2));
            if let Some(left) = room.checked_sub((size as usize).saturating_add(SIZE)) {
                (room, chosen[at]) = (left, true);
            }
        }
        chosen
    }

    /// For a request that can't be picked.
    fn enter_in_band(&mut self, part: &mut Part, whole: Whole) {
        let request = &whole.2;
        if !request.is_unfinished {
            let band = (request.length().max(1) as f64).log(LENGTH_BAND) as i32;
            let name = part.places.string(&request.name);
            let fields = [name, -1, -1, 0, is_of_route(part, request).into()];
            self.enter(whole, (Kind::Band(band), fields));
        }
    }

    fn enter(&mut self, whole: Whole, record: (Kind, Fields)) {
        let ((thread, span, request), key) = (whole, self.records.index(record).into());
        (self.table).push(Entry::new(
            thread,
            request.labels,
            key,
            span,
            values(&request),
        ));
    }

    pub fn finish(&mut self, last: &mut Part, columns: &mut Columns) {
        for (number, whole) in std::mem::take(&mut self.whole).into_iter().enumerate() {
            let request = &whole.2;
            let id = request.id.as_deref();
            let name = id.filter(|_| last.profile.labels.is_of_suite(request.labels));
            let outcome = request
                .is_unfinished
                .then_some("unfinished")
                .or(request.exception.as_deref());
            let [name, id, outcome] = [name.or(Some(&*request.name)), id, outcome]
                .map(|text| text.map_or(-1, |it| last.places.string(it)));
            let status = request.status.map_or(0, i64::from);
            let fields = [name, id, outcome, status, is_of_route(last, request).into()];
            self.enter(whole, (Kind::Itself(number), fields));
        }
        let records = || self.records.iter();
        for (index, name) in FIELDS.iter().enumerate() {
            columns.add(format!("records.{name}"), records().map(|it| it.1[index]));
        }
        let is_itself = |(kind, _): &(Kind, _)| matches!(kind, Kind::Itself(_)).into();
        columns.add("records.isWhole", records().map(is_itself));
    }

    pub fn routes(&self, labels: &LabelSets) -> Vec<Route> {
        memory::collect(self.labels.iter().map(|(name, sets)| {
            let is_shared = |label: &&_| sets.iter().all(|&set| labels[set].contains(label));
            let shared = labels[sets[0]].iter().filter(is_shared);
            let shared = shared.map(|(name, value)| [name, value].map(|it| printable(it).into()));
            Route(printable(name).into(), shared.collect())
        }))
    }
}

fn is_of_route(part: &Part, request: &Request) -> bool {
    !request.is_unfinished && !part.profile.labels.is_of_suite(request.labels)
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
