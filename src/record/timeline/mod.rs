//! Folds the events of every thread into one collector's samples and markers.
//!
//! Collectors share a sampler, so each clips what it is given to its own start, and weighs it by
//! its own interval.

mod cpu;
mod markers;
mod samples;
mod spans;

use crate::Nanos;
use crate::memory::Grow;
use crate::panic::{Failure, contain};
use crate::profile::{Clocks, Counts, Detail, Marker, Span, SpanKind, Thread};
use crate::record::event::{Event, Serial, SkippedSwitches};
use crate::record::{Position, Schedule};
use crate::stack_table::{Frames, Interner};
use cpu::CpuMeter;
use markers::MarkerTrack;
use rustc_hash::FxHashMap;
use samples::{SampleTrack, TrackContext};
use spans::{Contended, SpanTrack};

/// A collector's options, as far as they shape its samples.
#[derive(Clone, Copy, Debug, Default)]
pub struct SamplingOptions {
    pub interval: Nanos,
    /// Weights follow each thread's CPU clock.
    pub by_cpu: bool,
    pub native_frames: bool,
}

pub struct Timeline {
    options: SamplingOptions,
    schedule: Schedule,
    started_at: Nanos,
    counts: Counts,
    threads: Vec<Thread>,
    indexes: FxHashMap<Serial, usize>,
    /// The threads that are still being recorded.
    open: FxHashMap<Serial, Tracks>,
    contended: Contended,
    /// Once this is set, events are ignored.
    failure: Option<Failure>,
}

struct Tracks {
    samples: SampleTrack,
    markers: MarkerTrack,
    spans: SpanTrack,
}

impl Timeline {
    pub fn new(started_at: Nanos, position: Position, options: SamplingOptions) -> Self {
        Self {
            options,
            schedule: Schedule::new(position.0, options.interval),
            started_at,
            counts: Counts::default(),
            threads: Vec::new(),
            indexes: FxHashMap::default(),
            open: FxHashMap::default(),
            contended: Contended::default(),
            failure: None,
        }
    }

    pub fn interval(&self) -> Nanos {
        self.schedule.interval
    }

    pub fn started_at(&self) -> Nanos {
        self.started_at
    }

    /// Begins to record a thread, from the moment that `clocks` and `cpu` were read.
    pub fn open(
        &mut self,
        serial: Serial,
        clocks: Clocks,
        cpu: Nanos,
        position: Position,
        just_started: bool,
    ) {
        self.unless_failed(|timeline| {
            timeline.add_tracks(serial, clocks, cpu, position, just_started)
        });
    }

    /// Why the recording ended early, if it did.
    pub fn failure(&self) -> Option<&Failure> {
        self.failure.as_ref()
    }

    /// A failure ends this timeline's recording, and leaves the sampler and the others running.
    #[inline]
    fn unless_failed(&mut self, work: impl FnOnce(&mut Self)) {
        if self.failure.is_none() {
            self.failure = contain(|| work(self)).err();
        }
    }

    fn add_tracks(
        &mut self,
        serial: Serial,
        clocks: Clocks,
        cpu: Nanos,
        position: Position,
        just_started: bool,
    ) {
        self.open.make_room(1);
        self.indexes.make_room(1);
        self.threads.make_room(1);
        let mut markers = MarkerTrack::new(clocks, self.interval());
        if just_started {
            markers.add(Marker::instant(clocks.at, Detail::ThreadStarted));
        }
        let meter = self
            .options
            .by_cpu
            .then(|| CpuMeter::new(cpu, self.interval()));
        let samples = SampleTrack::new(
            clocks.at,
            position.max(Position(self.schedule.origin)),
            meter,
        );
        let spans = SpanTrack::new(self.started_at, self.schedule);
        self.open.insert(
            serial,
            Tracks {
                samples,
                markers,
                spans,
            },
        );
        self.indexes.insert(serial, self.threads.len());
        self.threads.push(Thread {
            started_at: clocks.at,
            ..Thread::default()
        });
    }

    /// A thread's name and flags can be set at any time. Its samples are there once it is closed.
    pub fn thread(&mut self, serial: Serial) -> Option<&mut Thread> {
        self.indexes
            .get(&serial)
            .map(|&index| &mut self.threads[index])
    }

    pub fn record(&mut self, serial: Serial, event: &Event, frames: Frames, stacks: &mut Interner) {
        self.unless_failed(|timeline| timeline.apply(serial, event, frames, stacks));
    }

    fn apply(&mut self, serial: Serial, event: &Event, frames: Frames, stacks: &mut Interner) {
        let Some(Tracks {
            samples,
            markers,
            spans,
        }) = self.open.get_mut(&serial)
        else {
            return;
        };
        let mut context = TrackContext {
            schedule: self.schedule,
            counts: &mut self.counts,
            stacks,
        };
        let frames = if self.options.native_frames {
            frames
        } else {
            frames.of_ruby()
        };
        match *event {
            Event::Sampled {
                ticks,
                backlog,
                usage,
            } => {
                let stack = samples.sampled(ticks, frames, backlog, usage, &mut context);
                spans.sampled(ticks, stack, usage.labels);
            }
            // Waits weigh nothing by the CPU's clock.
            Event::LockUse { .. }
            | Event::FiberWait { .. }
            | Event::EventLoopHeld { .. }
            | Event::CpuWait { .. }
                if self.options.by_cpu => {}
            Event::LockUse { ticks, lock_use } => {
                spans.note_lock_use(ticks, lock_use, &mut self.contended)
            }
            Event::FiberWait {
                ticks,
                total,
                labels,
            } => spans.fiber_wait(ticks, total, stacks.intern(frames), labels),
            Event::EventLoopHeld { start, end } => {
                spans.add(Span::new(start, end, SpanKind::EventLoopHeld))
            }
            Event::CpuWait {
                start,
                end,
                total,
                running,
            } => spans.cpu_wait(start, end, total, running),
            Event::Computing { at } => samples.computing(at, frames),
            Event::Missed { ticks, reason } => samples.missed(ticks, reason, &mut context),
            Event::StateSpan {
                state,
                start,
                clocks,
            } => markers.span(state, start, clocks, samples.wait_since(start)),
            Event::GcPhase { phase, at } => {
                markers.add(Marker::instant(at, Detail::GcPhase(phase)))
            }
            Event::GcPause { start, end, info } => {
                markers.add(Marker::interval(start, end, Detail::GcPause(info)))
            }
            Event::FiberSwitch { at, fiber, skipped } => {
                let cause = (!frames.is_empty()).then(|| stacks.intern(frames));
                markers.fiber_switch(at, fiber, skipped, cause);
            }
            Event::Closed {
                clocks,
                skipped,
                exited,
                cpu,
            } => {
                samples.charge_remaining_cpu(clocks.at, cpu, stacks);
                self.close(serial, clocks, skipped, exited, stacks)
            }
        }
    }

    fn close(
        &mut self,
        serial: Serial,
        clocks: Clocks,
        skipped: SkippedSwitches,
        exited: bool,
        stacks: &mut Interner,
    ) {
        let (Some(mut tracks), Some(thread)) = (self.open.remove(&serial), self.thread(serial))
        else {
            return;
        };
        tracks.markers.close(clocks, skipped);
        if exited {
            let at = clocks.at.max(thread.started_at);
            tracks
                .markers
                .add(Marker::instant(at, Detail::ThreadExited));
            thread.stopped_at = Some(at);
        }
        thread.markers = tracks.markers.finish();
        thread.spans = tracks.spans.finish();
        thread.samples = tracks.samples.finish(clocks.at, stacks);
    }

    /// The threads, with the main one first. Any whose last event was lost is closed here.
    pub fn finish(mut self, stacks: &mut Interner) -> (Vec<Thread>, Counts) {
        let unclosed: Vec<_> = self
            .open
            .iter()
            .map(|(&serial, tracks)| (serial, tracks.markers.clocks()))
            .collect();
        for (serial, clocks) in unclosed {
            self.close(serial, clocks, SkippedSwitches::default(), false, stacks);
        }
        self.threads.sort_by_key(|thread| !thread.identity.is_main);
        (self.threads, self.counts)
    }
}
