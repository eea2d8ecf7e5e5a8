//! One collector's share of the sampler, from a start, a resume or a flush to the next stop.

use super::call_chain::read_with_callers;
use super::fiber_waits;
use super::lock_state::LockState;
use super::state::{CLOCK, ruby_thread};
use crate::vm::VALUE;
use crate::vm::thread::{Description, RubyThread};
use crate::vm::walk::Walk;
use magnus::Ruby;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;
use vernier_rs_core::panic::lock;
use vernier_rs_core::profile::{DropReason, State};
use vernier_rs_core::record::event::{Event, Serial, SkippedSwitches};
use vernier_rs_core::record::pacing::Duty;
use vernier_rs_core::record::request_log::RequestLog;
use vernier_rs_core::record::thread_state::{StateSpan, ThreadState};
use vernier_rs_core::record::timeline::{SamplingOptions, Timeline};
use vernier_rs_core::record::trace_log::{self, TraceLog};
use vernier_rs_core::record::{AllocationLog, Position, RaiseLog, Recording};
use vernier_rs_core::stack_table::{Frames, SharedStacks};
use vernier_rs_core::{Nanos, memory};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SessionId(pub u64);

#[derive(Clone, Copy)]
pub struct Settings {
    pub options: SamplingOptions,
    pub allows_signals: bool,
    /// Zero for no allocations.
    pub allocation_interval: u64,
    /// The interval is the shortest, and grows with the cost.
    pub is_paced: bool,
    pub duty: Duty,
}

/// The threads to record, for `threads: :current`. A session pins them, adds those that they start,
/// and removes those that exit.
pub type ThreadFilter = FxHashSet<VALUE>;

pub struct Session {
    pub id: SessionId,
    pub settings: Settings,
    pub stacks: SharedStacks,
    pub timeline: Timeline,
    pub thread_filter: Option<ThreadFilter>,
    pub allocations: Option<AllocationLog>,
    pub requests: RequestLog,
    pub traces: TraceLog,
    pub raises: RaiseLog,
    /// Threads that have no name yet. They are pinned until they do.
    pub unnamed: FxHashMap<Serial, RubyThread>,
    /// The object ids of the gem's own threads.
    pub own_threads: FxHashSet<u64>,
    /// Some stacks were taken at safe points.
    pub used_safepoints: bool,
    /// Why the recording is incomplete, if it is.
    pub failure: Option<String>,
}

/// The part of a thread's life that it hasn't reported yet.
pub struct Unreported {
    thread: &'static ThreadState,
    spans: Vec<StateSpan>,
    skipped: SkippedSwitches,
}

impl Unreported {
    /// Leaves the thread's state as it is, for the other sessions.
    pub fn of(thread: &'static ThreadState, now: Nanos, position: Position) -> Self {
        let spans = if thread.holds_gvl.get() {
            vec![thread.run_until(now, position)]
        } else {
            thread.wait_until(now, position).into()
        };
        Self {
            thread,
            spans,
            skipped: thread.skipped_switches(),
        }
    }
}

impl Session {
    pub fn new(
        id: SessionId,
        settings: Settings,
        stacks: SharedStacks,
        now: Nanos,
        position: Position,
    ) -> Self {
        Self {
            id,
            settings,
            stacks,
            timeline: Timeline::new(now, position, settings.options),
            thread_filter: None,
            allocations: None,
            requests: RequestLog::default(),
            traces: TraceLog::default(),
            raises: RaiseLog::default(),
            unnamed: FxHashMap::default(),
            own_threads: FxHashSet::default(),
            used_safepoints: false,
            failure: None,
        }
    }

    pub fn records(&self, thread: VALUE) -> bool {
        self.thread_filter
            .as_ref()
            .is_none_or(|filter| filter.contains(&thread))
    }

    /// Begins to record a thread, from the session's start or from the thread's own.
    pub fn open(&mut self, state: &'static ThreadState, just_started: bool) {
        let Some(thread) = ruby_thread(state).filter(|thread| self.records(thread.value())) else {
            return;
        };
        let started_at = self.timeline.started_at();
        let spans = Unreported::of(state, started_at, state.accounted()).spans;
        let clocks = spans.last().map_or(state.clocks(), |span| span.clocks);
        // A thread in another Ractor may have reported ticks since the start. They are in the ring.
        let position = if clocks.at > started_at {
            state.accounted()
        } else {
            Position(0)
        };
        let cpu = if self.settings.options.by_cpu {
            state.cpu_time(&clocks)
        } else {
            0
        };
        self.timeline
            .open(state.serial(), clocks, cpu, position, just_started);
        self.unnamed.insert(state.serial(), thread);
    }

    /// Records the waits of the fibers that are still suspended. Call before [`Self::close`].
    ///
    /// # Safety
    ///
    /// As for [`fiber_waits::describe_suspended`].
    pub unsafe fn close_fibers(&mut self, _ruby: &Ruby, now: (Nanos, Position), walk: &mut Walk) {
        let (filter, mut stacks) = (self.thread_filter.as_ref(), lock(&self.stacks));
        let is_wanted = |thread| {
            !self.settings.options.by_cpu && filter.is_none_or(|filter| filter.contains(&thread))
        };
        let record = |serial, event, frames: Frames| {
            self.timeline.record(serial, &event, frames, &mut stacks)
        };
        // SAFETY: `ruby` shows the GVL, and there has been no collection since `forget_freed`.
        unsafe { fiber_waits::describe_suspended(now, walk, is_wanted, record) };
    }

    /// Records the rest of a thread's time, and nothing after it. For the main Ractor.
    pub fn close(&mut self, ruby: &Ruby, rest: &Unreported, walk: &mut Walk) {
        let (thread, serial) = (rest.thread, rest.thread.serial());
        let (Some(_), Some(last)) = (self.timeline.thread(serial), rest.spans.last()) else {
            return;
        };
        let mut stacks = lock(&self.stacks);
        let mut record = |event: Event, frames: Frames| {
            self.timeline.record(serial, &event, frames, &mut stacks)
        };
        let usage = thread.usage_in_wait(&last.clocks);
        for span in &rest.spans {
            let (ticks, backlog) = (span.ticks, DropReason::Late);
            match stack_of_waiting(ruby, thread, span, walk) {
                Ok((frames, locks)) => {
                    record(
                        Event::Sampled {
                            ticks,
                            backlog,
                            usage,
                        },
                        frames,
                    );
                    for event in locks.events((ticks.from, ticks.until)) {
                        record(event, Frames::default());
                    }
                }
                Err(reason) => record(Event::Missed { ticks, reason }, Frames::default()),
            }
            if let Some(event) = span.event(CLOCK.interval()) {
                record(event, Frames::default());
            }
        }
        if let Some(event) = fiber_waits::long_turn(thread, last.clocks.at) {
            record(event, Frames::default());
        }
        let closed = Event::Closed {
            clocks: last.clocks,
            skipped: rest.skipped,
            exited: false,
            cpu: usage.cpu,
        };
        record(closed, Frames::default());
        drop(stacks);
        self.note_native_id(thread);
    }

    pub fn note_native_id(&mut self, state: &ThreadState) {
        if let Some(thread) = self.timeline.thread(state.serial()) {
            thread.tid = state.native().id;
        }
    }

    pub fn name_thread(&mut self, serial: Serial, description: Description) {
        self.unnamed.remove(&serial);
        let Some(thread) = self.timeline.thread(serial) else {
            return;
        };
        if description.is_own {
            self.own_threads.insert(description.identity.object_id);
        }
        thread.identity = description.identity;
        if thread.tid == 0 {
            thread.tid = description.native_id.unwrap_or(0);
        }
    }

    /// `classes` has the name of each class in the logs.
    pub fn into_recording(mut self, classes: &FxHashMap<VALUE, Arc<str>>) -> Recording {
        for (serial, allocation) in self
            .allocations
            .into_iter()
            .flat_map(|log| log.finish(classes))
        {
            if let Some(thread) = self.timeline.thread(serial) {
                memory::push(&mut thread.allocations, allocation);
            }
        }
        for (serial, marker) in self.raises.finish(classes) {
            if let Some(thread) = self.timeline.thread(serial) {
                memory::push(&mut thread.markers, marker);
            }
        }
        for entry in self.requests.into_entries() {
            if let Some(thread) = self.timeline.thread(entry.thread) {
                entry.add_to(thread);
            }
        }
        for (serial, part) in self.traces.into_parts() {
            if let Some(thread) = self.timeline.thread(serial) {
                trace_log::add_if_sampled(thread, part);
            }
        }
        let failure = self
            .failure
            .or(self.timeline.failure().map(ToString::to_string));
        let (threads, counts) = self.timeline.finish(&mut lock(&self.stacks));
        Recording {
            threads,
            counts,
            scale: self.settings.allocation_interval as f64,
            own_threads: self.own_threads,
            used_safepoints: self.used_safepoints,
            has_every_thread: self.thread_filter.is_none(),
            failure,
            ..Recording::default()
        }
    }
}

fn stack_of_waiting<'a>(
    _ruby: &Ruby,
    state: &ThreadState,
    span: &StateSpan,
    walk: &'a mut Walk,
) -> Result<(Frames<'a>, LockState), DropReason> {
    if span.ticks.state == State::Running {
        return Err(state.backlog());
    }
    if !span.ticks.any() || state.is_ending.get() {
        return Ok(Default::default());
    }
    let thread = ruby_thread(state).filter(|_| state.in_main_ractor.get());
    // SAFETY: the caller holds this thread's GVL, so it can't run, and no collection can begin.
    unsafe {
        read_with_callers(walk, state, thread.ok_or(DropReason::OtherRactor)?);
        Ok((walk.frames(), LockState::of_waiting(state)))
    }
}
