//! Notes which span of a distributed trace each thread works for.
//!
//! A part in which no tick fell has no sample of time. A full log drops those parts, so the log
//! grows no faster than the samples do.

use super::Position;
use super::event::Serial;
use crate::Nanos;
use crate::memory::{self, Grow};
use crate::profile::{SpanIds, Thread, Traced};
use rustc_hash::FxHashMap;

const LEAST_ROOM: usize = 50_000;

/// A reading of the monotonic clock, and of the sampling clock.
type Instant = (Nanos, Position);

#[derive(Default)]
pub struct TraceLog {
    open: FxHashMap<Serial, (SpanIds, Instant)>,
    ended: Vec<Entry>,
    /// How many entries the last pruning left.
    kept: usize,
}

struct Entry {
    thread: Serial,
    part: Traced,
    has_tick: bool,
}

impl TraceLog {
    /// From `now`, the thread works for that span, or for none.
    pub fn switch(&mut self, thread: Serial, ids: Option<SpanIds>, now: Instant) {
        if self.open.get(&thread).map(|open| open.0) == ids {
            return;
        }
        if self.ended.len() >= LEAST_ROOM.max(2 * self.kept) {
            self.ended.retain(|entry| entry.has_tick);
            self.kept = self.ended.len();
        }
        self.open.make_room(1);
        self.ended.make_room(self.open.len() + 1);
        let last = match ids {
            Some(ids) => self.open.insert(thread, (ids, now)),
            None => self.open.remove(&thread),
        };
        if let Some(last) = last {
            self.add(thread, last, now);
        }
    }

    /// Ends the parts that are open, and returns a log in which they go on.
    pub fn end(&mut self, now: Instant) -> Self {
        let mut open = std::mem::take(&mut self.open);
        for (&thread, (ids, since)) in &mut open {
            self.add(thread, (*ids, std::mem::replace(since, now)), now);
        }
        Self {
            ended: Vec::with_capacity(open.len()),
            open,
            kept: 0,
        }
    }

    /// Every part that has ended, each thread's in order of time.
    pub fn into_parts(self) -> impl Iterator<Item = (Serial, Traced)> {
        self.ended.into_iter().map(|it| (it.thread, it.part))
    }

    /// [`Self::switch`] has made room for each open part, since a stop can't fail.
    fn add(&mut self, thread: Serial, (ids, since): (SpanIds, Instant), now: Instant) {
        let entry = Entry {
            thread,
            part: Traced {
                start: since.0,
                end: now.0,
                ids,
            },
            has_tick: now.1 > since.1,
        };
        self.ended.push(entry);
    }
}

/// Adds a part to its thread, if the thread has a sample or an object in that time.
pub fn add_if_sampled(thread: &mut Thread, part: Traced) {
    let (samples, objects) = (&thread.samples, &thread.allocations);
    let sample = samples.get(samples.partition_point(|it| it.time < part.start));
    let object = objects.get(objects.partition_point(|it| it.time < part.start));
    if sample.is_some_and(|it| it.time < part.end) || object.is_some_and(|it| it.time < part.end) {
        memory::push(&mut thread.traced, part);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(span: u64) -> Option<SpanIds> {
        Some(SpanIds { trace: 1, span })
    }

    #[test]
    fn a_flood_of_spans_keeps_every_one_that_had_a_tick() {
        let mut log = TraceLog::default();
        for time in 0..=500_000 {
            log.switch(Serial(1), ids(time), (time, Position(time / 100)));
            assert!(log.ended.len() <= LEAST_ROOM);
        }
        let ticked = log
            .into_parts()
            .filter(|(_, part)| part.ids.span % 100 == 99);
        assert_eq!(ticked.count(), 5000);
    }

    #[test]
    fn a_span_that_crosses_a_flush_is_in_both_periods() {
        let mut first = TraceLog::default();
        first.switch(Serial(1), ids(7), (10, Position(0)));
        first.switch(Serial(1), ids(7), (15, Position(0)));
        let mut second = first.end((20, Position(0)));
        second.switch(Serial(1), None, (30, Position(0)));
        let parts = first.into_parts().chain(second.into_parts());
        let parts = Vec::from_iter(parts.map(|(_, it)| (it.start, it.end, it.ids.span)));
        assert_eq!(parts, [(10, 20, 7), (20, 30, 7)]);
    }
}
