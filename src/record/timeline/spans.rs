//! Builds one thread's [`Span`]s: what it waited for and held, and what its fibers waited in.

use crate::memory::{self, Grow};
use crate::profile::{LabelsId, Resource, Span, SpanKind, State};
use crate::record::event::{LockUse, Ticks};
use crate::record::{Position, Schedule};
use crate::stack_table::StackId;
use crate::{MILLISECOND, Nanos};
use rustc_hash::FxHashMap;

/// Fibers' waits in one place share a span if they begin in the same period of this length, and end
/// in the same period.
const FIBER_PERIOD: Nanos = 250 * MILLISECOND;
/// Neighbouring waits for a CPU share a span until it is this long.
const CPU_WAIT_PERIOD: Nanos = 10 * MILLISECOND;
/// How many of the latest spans a lock use may extend.
const LOOK_BACK: usize = 8;

/// Numbers the locks and pools that something has waited for, by their addresses.
#[derive(Default)]
pub struct Contended(FxHashMap<u64, u64>);

impl Contended {
    fn add(&mut self, resource: Resource) -> Resource {
        self.0.make_room(1);
        let next = self.0.len() as u64;
        let id = *self.0.entry(resource.id).or_insert(next);
        Resource { id, ..resource }
    }

    fn get(&self, resource: Resource) -> Option<Resource> {
        let id = *self.0.get(&resource.id)?;
        Some(Resource { id, ..resource })
    }
}

/// The sample that the next lock uses belong to.
struct Subject {
    ticks: Ticks,
    stack: StackId,
    labels: LabelsId,
    awaits: Option<Resource>,
}

pub struct SpanTrack {
    spans: Vec<Span>,
    started_at: Nanos,
    schedule: Schedule,
    subject: Option<Subject>,
    /// By stack, labels and first period, the index of each span of fibers' waits that ends in
    /// `fiber_period`.
    fiber_spans: FxHashMap<(StackId, LabelsId, u64), usize>,
    fiber_period: u64,
}

impl SpanTrack {
    /// `started_at` is when the schedule's first interval begins.
    pub fn new(started_at: Nanos, schedule: Schedule) -> Self {
        Self {
            spans: Vec::new(),
            started_at,
            schedule,
            subject: None,
            fiber_spans: FxHashMap::default(),
            fiber_period: 0,
        }
    }

    /// Call for each sample, as lock uses may follow.
    pub fn sampled(&mut self, ticks: Ticks, stack: Option<StackId>, labels: LabelsId) {
        self.subject = stack.map(|stack| Subject {
            ticks,
            stack,
            labels,
            awaits: None,
        });
    }

    pub fn note_lock_use(
        &mut self,
        ticks: (Position, Position),
        lock_use: LockUse,
        known: &mut Contended,
    ) {
        let is_about = |subject: &&mut Subject| (subject.ticks.from, subject.ticks.until) == ticks;
        let Some(subject) = self.subject.as_mut().filter(is_about) else {
            return;
        };
        let (state, awaits) = (subject.ticks.state, subject.awaits);
        let holds = |resource| SpanKind::Holds {
            resource,
            state,
            awaits,
        };
        let kind = match lock_use {
            LockUse::Awaits(lock) if state == State::GvlWait => {
                SpanKind::IsNextFor(known.add(lock))
            }
            LockUse::Awaits(resource) => {
                SpanKind::Awaits(*subject.awaits.insert(known.add(resource)))
            }
            LockUse::HoldsContended(resource) => holds(known.add(resource)),
            LockUse::Holds(resource) => match known.get(resource) {
                Some(resource) => holds(resource),
                None => return,
            },
        };
        let [start, end] = [ticks.0, ticks.1].map(|position| {
            self.started_at + self.schedule.ticks_until(position.0) * self.schedule.interval
        });
        let span = Span {
            stack: Some(subject.stack),
            labels: subject.labels,
            ..Span::new(start, end, kind)
        };
        let goes_on = |earlier: &&mut Span| {
            (earlier.end, earlier.stack, earlier.labels, earlier.kind)
                == (start, span.stack, span.labels, kind)
        };
        match self.spans.iter_mut().rev().take(LOOK_BACK).find(goes_on) {
            Some(earlier) => earlier.end = end,
            None => self.add(span),
        }
    }

    pub fn fiber_wait(&mut self, ticks: Ticks, total: Nanos, stack: StackId, labels: LabelsId) {
        self.sampled(ticks, Some(stack), labels);
        let whole = Span {
            stack: Some(stack),
            labels,
            ..Span::new(ticks.seen.0, ticks.seen.1, SpanKind::FibersWaited { total })
        };
        let Some(span) = whole.within(self.started_at, Nanos::MAX) else {
            return;
        };
        let period = |time: Nanos| (time - self.started_at) / FIBER_PERIOD;
        if std::mem::replace(&mut self.fiber_period, period(span.end)) != period(span.end) {
            self.fiber_spans.clear();
        }
        self.fiber_spans.make_room(1);
        self.spans.make_room(1);
        let key = (stack, labels, period(span.start));
        let index = *self.fiber_spans.entry(key).or_insert(self.spans.len());
        let Some(shared) = self.spans.get_mut(index) else {
            return self.spans.push(span);
        };
        (shared.start, shared.end) = (shared.start.min(span.start), shared.end.max(span.end));
        if let (SpanKind::FibersWaited { total }, SpanKind::FibersWaited { total: more }) =
            (&mut shared.kind, span.kind)
        {
            *total += more;
        }
    }

    pub fn cpu_wait(&mut self, start: Nanos, end: Nanos, total: Nanos, running: Nanos) {
        if let Some(last) = self.spans.last_mut()
            && last.end == start
            && last.length() < CPU_WAIT_PERIOD
            && let SpanKind::CpuWait {
                total: waited,
                running: ran,
            } = &mut last.kind
        {
            (*waited, *ran, last.end) = (*waited + total, *ran + running, end);
        } else {
            self.add(Span::new(start, end, SpanKind::CpuWait { total, running }));
        }
    }

    pub fn add(&mut self, span: Span) {
        memory::extend(&mut self.spans, span.within(self.started_at, Nanos::MAX));
    }

    pub fn finish(mut self) -> Vec<Span> {
        self.spans.shrink_to_fit();
        self.spans
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOCK: Resource = Resource {
        id: 0x1000,
        capacity: 1,
    };

    fn track() -> SpanTrack {
        let schedule = Schedule::new(0, MILLISECOND);
        SpanTrack::new(5, schedule)
    }

    fn ticks(from: u64, until: u64) -> Ticks {
        let [start, end] = [from, until].map(|tick| tick * MILLISECOND);
        Ticks {
            state: State::Blocked,
            seen: (5 + start, 5 + end),
            from: Position(start),
            until: Position(end),
        }
    }

    fn note_lock_use(
        track: &mut SpanTrack,
        known: &mut Contended,
        ticks: Ticks,
        lock_use: LockUse,
    ) {
        track.sampled(ticks, Some(StackId(0)), LabelsId::default());
        track.note_lock_use((ticks.from, ticks.until), lock_use, known);
    }

    #[test]
    fn a_hold_is_kept_once_something_has_waited_and_neighbours_are_joined() {
        let (mut track, mut known) = (track(), Contended::default());
        note_lock_use(&mut track, &mut known, ticks(0, 1), LockUse::Holds(LOCK));
        note_lock_use(
            &mut track,
            &mut known,
            ticks(1, 2),
            LockUse::HoldsContended(LOCK),
        );
        note_lock_use(&mut track, &mut known, ticks(2, 4), LockUse::Holds(LOCK));
        let times = Vec::from_iter(track.finish().iter().map(|span| (span.start, span.end)));
        assert_eq!(times, [ticks(1, 4).seen]);
    }

    #[test]
    fn a_lock_use_whose_sample_was_lost_goes_to_no_other() {
        let (mut track, mut known) = (track(), Contended::default());
        track.sampled(ticks(0, 1), Some(StackId(0)), LabelsId::default());
        let lost = ticks(1, 2);
        track.note_lock_use((lost.from, lost.until), LockUse::Awaits(LOCK), &mut known);
        assert_eq!(track.finish(), []);
    }

    #[test]
    fn many_short_waits_of_fibers_take_few_spans_and_keep_their_sum() {
        let mut track = track();
        for tick in 0..1000 {
            track.fiber_wait(ticks(tick, tick + 1), 7, StackId(0), LabelsId::default());
        }
        let spans = track.finish();
        let total = |span: &Span| match span.kind {
            SpanKind::FibersWaited { total } => total,
            _ => 0,
        };
        assert_eq!((spans.len(), spans.iter().map(total).sum()), (8, 7000));
    }
}
