//! Splits the time since a thread's last GVL event into states, each with its ticks.

use super::ThreadState;
use crate::Nanos;
use crate::profile::{Clocks, State};
use crate::record::Position;
use crate::record::event::{Event, Ticks};

/// A thread that gets the GVL this quickly found it free.
const UNCONTENDED: Nanos = 2_000;

/// A thread's time in one GVL state, up to when `clocks` were read.
#[derive(Clone, Copy)]
pub struct StateSpan {
    pub start: Nanos,
    pub ticks: Ticks,
    pub clocks: Clocks,
}

impl StateSpan {
    /// The event for a marker of its own, unless the span is shorter than `interval`.
    #[inline]
    pub fn event(&self, interval: Nanos) -> Option<Event> {
        let Self {
            start,
            ticks,
            clocks,
        } = *self;
        (clocks.at - start >= interval).then_some(Event::StateSpan {
            state: ticks.state,
            start,
            clocks,
        })
    }
}

impl ThreadState {
    /// The span with the GVL that is going on at `now`.
    #[inline]
    pub fn run_until(&self, now: Nanos, position: Position) -> StateSpan {
        let mut clocks = self.clocks();
        let start = clocks.at;
        clocks.advance(State::Running, now);
        StateSpan {
            start,
            ticks: self.ticks(State::Running, (now, now), position),
            clocks,
        }
    }

    /// The wait that is going on at `now`: first blocked, and then ready. Either may be empty.
    #[inline]
    pub fn wait_until(&self, now: Nanos, position: Position) -> [StateSpan; 2] {
        let is_contended = |&(time, _): &(Nanos, Position)| now.saturating_sub(time) >= UNCONTENDED;
        let ready = self.ready().filter(is_contended).unwrap_or((now, position));
        let (mut clocks, mut from) = (self.clocks(), self.accounted());
        let mut span = |state, (end, until): (Nanos, Position)| {
            let start = clocks.at;
            clocks.advance(state, end);
            let ticks = Ticks {
                state,
                seen: (start, clocks.at),
                from,
                until: until.max(from),
            };
            from = ticks.until;
            StateSpan {
                start,
                ticks,
                clocks,
            }
        };
        let blocked = span(State::Blocked, ready);
        [blocked, span(State::GvlWait, (now, position))]
    }

    /// The ticks not yet reported, up to `position`.
    #[inline]
    pub fn ticks(&self, state: State, seen: (Nanos, Nanos), position: Position) -> Ticks {
        let from = self.accounted();
        Ticks {
            state,
            seen,
            from,
            until: position.max(from),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::event::Serial;

    /// The time and the ticks in each state, for a wait from 10 µs to 50 µs.
    fn split(ready_at: Nanos) -> [(Nanos, u64); 2] {
        let thread = ThreadState::default();
        thread.assign(8, Serial(1), 10_000, Position(100));
        thread.set_ready(Some((ready_at, Position(400))));
        let sizes = |span: StateSpan| {
            (
                span.clocks.at - span.start,
                span.ticks.until.0 - span.ticks.from.0,
            )
        };
        thread.wait_until(50_000, Position(500)).map(sizes)
    }

    #[test]
    fn a_wait_is_split_where_the_thread_became_ready() {
        assert_eq!(split(40_000), [(30_000, 300), (10_000, 100)]);
    }

    #[test]
    fn taking_a_free_gvl_is_no_stall() {
        assert_eq!(split(49_000), [(40_000, 400), (0, 0)]);
    }
}
