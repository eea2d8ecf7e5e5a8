//! Builds one thread's markers. Those for GVL states cover its life with no gap and no overlap.

use crate::profile::{Clocks, Detail, Marker, State};
use crate::record::event::SkippedSwitches;
use crate::stack_table::StackId;
use crate::{Nanos, memory};

pub struct MarkerTrack {
    markers: Vec<Marker>,
    opened_at: Nanos,
    /// Shorter spans are merged with their neighbours.
    shortest: Nanos,
    /// The thread's clocks at the end of the last GVL marker.
    clocks: Clocks,
    /// The running fiber, and when it took over.
    fiber: Option<(u64, Nanos)>,
}

impl MarkerTrack {
    pub fn new(clocks: Clocks, shortest: Nanos) -> Self {
        Self {
            markers: Vec::new(),
            opened_at: clocks.at,
            shortest,
            clocks,
            fiber: None,
        }
    }

    pub fn clocks(&self) -> Clocks {
        self.clocks
    }

    pub fn add(&mut self, mut marker: Marker) {
        if marker.end.unwrap_or(marker.start) >= self.opened_at {
            marker.start = marker.start.max(self.opened_at);
            memory::push(&mut self.markers, marker);
        }
    }

    pub fn span(&mut self, state: State, start: Nanos, clocks: Clocks, cause: Option<StackId>) {
        let start = start.max(self.clocks.at);
        let length = clocks.at.saturating_sub(start);
        if length < self.shortest {
            return;
        }
        let mut before = Clocks {
            at: start,
            ..clocks
        };
        *before.time_in(state) = before.time_in(state).saturating_sub(length);
        self.merge_until(before);
        self.add(Marker {
            cause,
            ..Marker::interval(start, clocks.at, Detail::StateSpan(state))
        });
        self.clocks = clocks;
    }

    pub fn fiber_switch(
        &mut self,
        at: Nanos,
        fiber: u64,
        skipped: SkippedSwitches,
        cause: Option<StackId>,
    ) {
        self.end_fiber(at, skipped);
        self.add(Marker {
            cause,
            ..Marker::instant(at, Detail::FiberSwitch { fiber })
        });
        self.fiber = Some((fiber, at));
    }

    pub fn close(&mut self, clocks: Clocks, skipped: SkippedSwitches) {
        self.merge_until(clocks);
        self.end_fiber(clocks.at, skipped);
    }

    pub fn finish(mut self) -> Vec<Marker> {
        self.markers.shrink_to_fit();
        self.markers
    }

    /// One marker for all the short spans since the last long one.
    fn merge_until(&mut self, clocks: Clocks) {
        let moved = clocks.since(&self.clocks);
        let detail = match (moved.running, moved.blocked, moved.stalled) {
            (0, 0, 0) => return,
            (_, 0, 0) => Detail::StateSpan(State::Running),
            (0, _, 0) => Detail::StateSpan(State::Blocked),
            (0, 0, _) => Detail::StateSpan(State::GvlWait),
            _ => Detail::Switching(Box::new(moved)),
        };
        self.add(Marker::interval(
            self.clocks.at,
            self.clocks.at + moved.at,
            detail,
        ));
        self.clocks = clocks;
    }

    fn end_fiber(&mut self, at: Nanos, skipped: SkippedSwitches) {
        let left_at = if skipped.count > 0 {
            skipped.since.min(at)
        } else {
            at
        };
        if let Some((fiber, since)) = self.fiber.take() {
            self.add(Marker::interval(
                since,
                left_at.max(since),
                Detail::FiberRunning { fiber },
            ));
        }
        if skipped.count > 0 {
            self.add(Marker::interval(
                left_at,
                at,
                Detail::FibersAlternating {
                    switches: skipped.count,
                },
            ));
        }
    }
}
