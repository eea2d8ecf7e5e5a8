//! Tells whether a wait outside all requests kept one of them waiting.
//!
//! The owners of locks and pools are recorded. Which thread a request waits for on a queue or in a
//! `join` isn't, so a wait is taken to be that thread's if it begins and ends within the request's.

use crate::Nanos;
use crate::memory::{self, Grow};
use crate::profile::{Process, Profile, Sample, SpanKind, State};
use crate::stack_table::StackId;
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;

#[derive(Default)]
pub struct HoldUps {
    interval: Nanos,
    period: Nanos,
    by_process: FxHashMap<Process, Waits>,
    /// Where a thread or a fiber owned a lock or a connection that a request waited for.
    owners: FxHashSet<StackId>,
    /// Where it owned one lock and waited for another, as in a deadlock.
    entangled: FxHashSet<StackId>,
}

/// When a process's requests waited. Each list is in order, and has no overlaps.
#[derive(Default)]
struct Waits {
    for_resources: Vec<Range<Nanos>>,
    for_threads: Vec<Range<Nanos>>,
    first_request: Option<Nanos>,
}

impl HoldUps {
    /// `is_for_thread` says whether a wait with that stack is for another thread.
    pub fn of(profile: &Profile, is_for_thread: impl Fn(StackId) -> bool) -> Self {
        let (interval, period) = (profile.meta.interval, profile.meta.period);
        let (mut all, mut wanted) = (Self::default(), FxHashSet::default());
        let mut known = FxHashMap::default();
        for thread in profile.everyone() {
            all.by_process.make_room(1);
            let waits = all.by_process.entry(thread.process()).or_default();
            let starts = thread.requests.iter().map(|request| request.start);
            waits.first_request = starts.chain(waits.first_request).min();
            for span in &thread.spans {
                if let SpanKind::Awaits(resource) = span.kind
                    && profile.labels.is_of_request(span.labels)
                {
                    wanted.make_room(1);
                    wanted.insert((thread.process(), resource.id));
                    memory::push(&mut waits.for_resources, span.start..span.end);
                }
            }
            let mut covered = thread.started_at;
            for sample in &thread.samples {
                let span = sample.span(&mut covered, interval);
                known.make_room(1);
                if sample.state == State::Blocked
                    && profile.labels.is_of_request(sample.labels)
                    && *(known.entry(sample.stack)).or_insert_with(|| is_for_thread(sample.stack))
                {
                    memory::push(&mut waits.for_threads, span);
                }
            }
        }
        for thread in profile.everyone() {
            for span in &thread.spans {
                if let SpanKind::Holds {
                    resource, awaits, ..
                } = span.kind
                {
                    let is_wanted = wanted.contains(&(thread.process(), resource.id));
                    all.owners.make_room(1);
                    all.owners.extend(span.stack.filter(|_| is_wanted));
                    all.entangled.make_room(1);
                    all.entangled.extend(awaits.and(span.stack));
                }
            }
        }
        for waits in all.by_process.values_mut() {
            join(&mut waits.for_resources, period);
            join(&mut waits.for_threads, period);
        }
        Self {
            interval,
            period,
            ..all
        }
    }

    pub fn ever_owns(&self, stack: StackId) -> bool {
        self.owners.contains(&stack) || self.entangled.contains(&stack)
    }

    /// Whether the sample is from before its process's first request.
    pub fn is_before_all(&self, process: Process, sample: &Sample) -> bool {
        let first = self
            .by_process
            .get(&process)
            .and_then(|it| it.first_request);
        first.is_some_and(|start| sample.time < start)
    }

    /// With `may_help`, the sample's thread may be one that a request waits for.
    pub fn is_in_the_way(&self, process: Process, sample: &Sample, may_help: bool) -> bool {
        let Some(waits) = self.by_process.get(&process) else {
            return false;
        };
        // A long wait is two samples, each near one of its ends.
        let (time, length) = (sample.time, sample.weight.saturating_mul(self.interval));
        let first_near = |ranges: &[Range<Nanos>], reach: Nanos| {
            let next = ranges.partition_point(|it| it.end.saturating_add(reach) < time);
            let found = ranges.get(next).cloned();
            found.filter(|it| it.start <= time.saturating_add(reach))
        };
        let slack = self.period.saturating_mul(4);
        let encloses = |it: Range<Nanos>| length <= (it.end - it.start).saturating_add(slack);
        self.entangled.contains(&sample.stack)
            || (self.owners.contains(&sample.stack)
                && first_near(&waits.for_resources, length).is_some())
            || (may_help && first_near(&waits.for_threads, slack).is_some_and(encloses))
    }
}

/// Sorts the ranges, and makes one of those that are at most `gap` apart.
fn join(ranges: &mut Vec<Range<Nanos>>, gap: Nanos) {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, last| {
        let touches = next.start <= last.end.saturating_add(gap);
        last.end = last.end.max(if touches { next.end } else { 0 });
        touches
    });
}
