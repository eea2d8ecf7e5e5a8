//! One collector's share of the sampler.

use super::account::StateSpan;
use super::allocation_hook;
use super::allocations::AllocationLog;
use super::slot::Slot;
use crate::vm::VALUE;
use crate::vm::object::ClassRef;
use crate::vm::thread::RubyThread;
use crate::vm::walk::Walk;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{Arc, Mutex};
use vernier_rs_core::Nanos;
use vernier_rs_core::panic::lock;
use vernier_rs_core::profile::{DropReason, Identity, Recording, State};
use vernier_rs_core::record::Position;
use vernier_rs_core::record::event::{Event, Serial, SkippedSwitches};
use vernier_rs_core::record::timeline::{SamplingOptions, Timeline};
use vernier_rs_core::stack_table::{Frames, Interner};

/// A stack table. Nothing may allocate a Ruby object while it is locked: marking locks it too.
pub type SharedStacks = Arc<Mutex<Interner>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SessionId(pub u64);

#[derive(Clone, Copy)]
pub struct Settings {
    pub options: SamplingOptions,
    pub allows_signals: bool,
    /// Zero for no allocations.
    pub allocation_interval: u64,
}

/// The living threads that a session records, if it doesn't record them all. Those that they start join.
pub type Family = Option<FxHashSet<VALUE>>;

pub struct Session {
    pub id: SessionId,
    pub settings: Settings,
    pub stacks: SharedStacks,
    pub timeline: Timeline,
    /// Pinned.
    pub family: Family,
    pub allocations: Option<AllocationLog>,
    /// Threads that have no name yet. They are pinned until they do.
    pub unnamed: FxHashMap<Serial, RubyThread>,
    /// Some stacks were taken at safe points.
    pub used_safepoints: bool,
    /// Why the recording is incomplete, if it is.
    pub failure: Option<String>,
}

/// The part of a thread's life that it hasn't reported yet.
pub struct Tail {
    slot: &'static Slot,
    spans: Vec<StateSpan>,
    skipped: SkippedSwitches,
}

impl Tail {
    /// Reads the slot, and leaves it as it is for the other sessions.
    pub fn of(slot: &'static Slot, now: Nanos, position: Position) -> Self {
        let spans = if slot.running.get() {
            vec![slot.run_until(now, position)]
        } else {
            slot.wait_until(now, position).into()
        };
        Self {
            slot,
            spans,
            skipped: slot.skipped_switches(),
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
        let timeline = Timeline::new(now, position, settings.options);
        Self {
            id,
            settings,
            stacks,
            timeline,
            family: None,
            allocations: (settings.allocation_interval > 0).then(|| {
                AllocationLog::new(allocation_hook::SEEN.get(), settings.allocation_interval)
            }),
            unnamed: FxHashMap::default(),
            used_safepoints: false,
            failure: None,
        }
    }

    pub fn covers(&self, thread: VALUE) -> bool {
        self.family
            .as_ref()
            .is_none_or(|family| family.contains(&thread))
    }

    /// Begins to record a thread that it covers, from the session's start or from the thread's own.
    pub fn open(&mut self, slot: &'static Slot, thread: RubyThread, just_started: bool) {
        if !self.covers(thread.value()) {
            return;
        }
        let tail = Tail::of(slot, self.timeline.started_at(), slot.accounted());
        let clocks = tail.spans.last().map_or(slot.clocks(), |span| span.clocks);
        // A thread in another Ractor may have reported ticks since the start. They are still in the ring.
        let position = if clocks.at > self.timeline.started_at() {
            slot.accounted()
        } else {
            Position(0)
        };
        let cpu = if self.settings.options.by_cpu {
            slot.cpu_time(&clocks)
        } else {
            0
        };
        self.timeline
            .open(slot.serial(), clocks, cpu, position, just_started);
        self.unnamed.insert(slot.serial(), thread);
    }

    /// Records a tail, and nothing after it. The caller holds the main Ractor's GVL.
    pub fn close(&mut self, tail: &Tail, walk: &mut Walk) {
        let (slot, serial) = (tail.slot, tail.slot.serial());
        if self.timeline.thread(serial).is_none() {
            return;
        }
        let mut stacks = lock(&self.stacks);
        let mut record = |event: Event, frames: Frames| {
            self.timeline.record(serial, &event, frames, &mut stacks)
        };
        let Some(last) = tail.spans.last() else {
            return;
        };
        let usage = slot.usage_in_wait(&last.clocks);
        for span in &tail.spans {
            let ticks = span.ticks;
            match stack_for(slot, span, walk) {
                Ok(frames) => record(
                    Event::Sampled {
                        ticks,
                        backlog: DropReason::Late,
                        usage,
                    },
                    frames,
                ),
                Err(reason) => record(Event::Missed { ticks, reason }, Frames::default()),
            }
            span.event()
                .into_iter()
                .for_each(|event| record(event, Frames::default()));
        }
        record(
            Event::Closed {
                clocks: last.clocks,
                skipped: tail.skipped,
                exited: false,
                cpu: usage.cpu,
            },
            Frames::default(),
        );
        drop(stacks);
        self.note_native_id(slot);
    }

    pub fn note_native_id(&mut self, slot: &Slot) {
        if let Some(thread) = self.timeline.thread(slot.serial()) {
            thread.tid = slot.native().id;
        }
    }

    pub fn identify(&mut self, serial: Serial, identity: Identity, tid: Option<u64>) {
        self.unnamed.remove(&serial);
        if let Some(thread) = self.timeline.thread(serial) {
            thread.identity = identity;
            thread.tid = tid.filter(|_| thread.tid == 0).unwrap_or(thread.tid);
        }
    }

    /// `classes` has the name of each class in the allocation log.
    pub fn into_recording(mut self, classes: &FxHashMap<ClassRef, Arc<str>>) -> Recording {
        for (serial, allocation) in self
            .allocations
            .into_iter()
            .flat_map(|log| log.finish(classes))
        {
            if let Some(thread) = self.timeline.thread(serial) {
                thread.allocations.push(allocation);
            }
        }
        let (threads, counts) = self.timeline.finish(&mut lock(&self.stacks));
        let scale = self.settings.allocation_interval as f64;
        Recording {
            threads,
            counts,
            scale,
            used_safepoints: self.used_safepoints,
            failure: self.failure,
            ..Recording::default()
        }
    }
}

/// The stack of a thread that is still waiting.
fn stack_for<'a>(
    slot: &Slot,
    span: &StateSpan,
    walk: &'a mut Walk,
) -> Result<Frames<'a>, DropReason> {
    if span.ticks.state == State::Running {
        return Err(slot.backlog());
    }
    if !span.ticks.any() || slot.ending.get() {
        return Ok(Frames::default());
    }
    let thread = slot
        .thread()
        .filter(|_| slot.in_main_ractor.get())
        .ok_or(DropReason::OtherRactor)?;
    // SAFETY: the caller holds this thread's GVL, so it can't run, and no collection can begin.
    unsafe { walk.read(thread) };
    Ok(walk.frames())
}
