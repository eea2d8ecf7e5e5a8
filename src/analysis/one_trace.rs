//! Picks what was done for one distributed trace, or for one of its spans.
//!
//! A trace may have several requests, on any threads, and spans outside all of them.

use super::Filter;
use crate::Nanos;
use crate::memory;
use crate::profile::{
    LabelsId, Profile, Request, SpanIds, Thread, parse_trace_or_span_id as parse_id,
};
use std::ops::Range;
use std::sync::Arc;

/// How the header's description of this filter begins.
const FILTER: &str = "trace ";

/// The number in a trace's id or a span's.
#[derive(Clone, Copy)]
struct Wanted(u128);

impl Wanted {
    fn has_span(self, ids: SpanIds) -> bool {
        ids.trace == self.0 || u128::from(ids.span) == self.0
    }

    /// A span's requests are those of its trace that ran on its thread meanwhile.
    fn has_request(self, request: &Request, thread: &Thread) -> bool {
        let Some(trace) = request.trace_id.as_deref().and_then(parse_id) else {
            return false;
        };
        let first = thread.traced.partition_point(|it| it.end <= request.start);
        let later = thread.traced[first..].iter();
        let mut meanwhile = later.take_while(|part| part.start <= request.end);
        trace == self.0 || meanwhile.any(|it| it.ids.trace == trace && self.has_span(it.ids))
    }

    /// When the thread worked for it, in order and with no overlaps.
    fn times(self, thread: &Thread) -> Vec<Range<Nanos>> {
        let requests = thread.requests.iter();
        let requests = requests.filter(|request| self.has_request(request, thread));
        let parts = thread.traced.iter().filter(|part| self.has_span(part.ids));
        let requests = requests.map(|request| request.start..request.end);
        let mut all = memory::collect(requests.chain(parts.map(|part| part.start..part.end)));
        all.sort_unstable_by_key(|range| range.start);
        all.dedup_by(|next, last| {
            let overlaps = next.start <= last.end;
            if overlaps {
                last.end = last.end.max(next.end);
            }
            overlaps
        });
        all
    }

    /// Drops the rest of a thread. On a fiber server, other requests run during the trace's own.
    /// Their spans tell them apart, or else their labels. `whole` is the thread before the clip.
    fn trim(self, thread: &mut Thread, whole: &Thread, profile: &Profile) {
        let times = self.times(whole);
        let touches = |start: Nanos, end: Nanos| {
            let next = times.get(times.partition_point(|range| range.end < start));
            next.is_some_and(|range| range.start <= end)
        };
        (thread.requests).retain(|request| self.has_request(request, whole));
        let mut own_sets = memory::collect(thread.requests.iter().map(|it| it.labels));
        own_sets.sort_unstable();
        own_sets.dedup();
        let sets = profile.labels.all().iter().map(|set| {
            let has_all = |&own: &LabelsId| profile.labels[own].iter().all(|it| set.contains(it));
            own_sets.is_empty() || own_sets.iter().any(has_all)
        });
        let sets = memory::collect(sets);
        let is_shared = (whole.requests.iter())
            .any(|it| touches(it.start, it.end) && !self.has_request(it, whole));
        let has_labels = |labels: LabelsId| !is_shared || sets[usize::from(labels.0)];
        let keeps = |time, labels| match whole.span_at(time) {
            Some(ids) => self.has_span(ids),
            None => touches(time, time) && has_labels(labels),
        };
        // A clip would leave a tick of the wait that came before.
        let samples = whole.samples.iter().copied();
        thread.samples = memory::collect(samples.filter(|it| keeps(it.time, it.labels)));
        thread.allocations.retain(|it| keeps(it.time, it.labels));
        (thread.markers).retain(|it| keeps(it.start, whole.labels_of(it)));
        (thread.spans).retain(|it| touches(it.start, it.end) && has_labels(it.labels));
        (thread.traced).retain(|part| self.has_span(part.ids));
    }
}

/// From the start of the first work for that trace or span to the end of the last, if there is any.
pub fn extent(profile: &Profile, id: &str) -> Option<Range<Nanos>> {
    let wanted = Wanted(parse_id(id)?);
    let all = profile.threads.iter().flat_map(|it| wanted.times(it));
    all.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}

/// Whether [`one_trace`] made the profile. Its waits are then the trace's, even outside a request.
pub fn is_one_trace(profile: &Profile) -> bool {
    (profile.meta.filters.iter()).any(|filter| filter.starts_with(FILTER))
}

/// Clips the profile to that trace or span. The other threads are still there to be blamed.
pub fn one_trace(profile: &Profile, id: &str) -> Option<Profile> {
    let (wanted, extent) = (Wanted(parse_id(id)?), extent(profile, id)?);
    let threads = profile.threads.iter();
    let mut threads = memory::collect(threads.filter(|it| !wanted.times(it).is_empty()));
    let id_of = |thread: &&Thread| thread.identity.object_id;
    threads.sort_unstable_by_key(id_of);
    let filter = Filter {
        thread_ids: Some(memory::collect(threads.iter().map(id_of))),
        ..Filter::default()
    };
    let mut part = filter.apply(&Arc::new(profile.stretch(extent)));
    for thread in &mut part.threads {
        if let Ok(index) = threads.binary_search_by_key(&thread.identity.object_id, id_of) {
            wanted.trim(thread, threads[index], profile);
        }
    }
    part.meta.note_request(&profile.meta, FILTER, id);
    Some(part)
}
