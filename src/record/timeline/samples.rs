//! Turns one thread's ticks into samples, so that every tick is in exactly one of them.
//!
//! The clock decides how many ticks each state gets. A signal lands some tens of microseconds after
//! its tick, so a tick at the end of a run gets no walk, and the start of a run gets a walk with no
//! tick. The two are equally likely, and pairing them up leaves no part of a run favoured.

use super::cpu::CpuMeter;
use crate::Nanos;
use crate::memory::{self, Grow};
use crate::profile::{Counts, DropReason, LabelsId, Sample, State};
use crate::record::event::{Ticks, Usage};
use crate::record::{Position, Schedule};
use crate::stack_table::{FrameBuffer, Frames, Interner, Placeholder, RawFrame, StackId};
use rustc_hash::FxHashMap;

/// The most time without a stack that may be charged to the next stack in the same state. A few
/// ticks are best guessed that way; more would put blame where there is no evidence.
const MAX_UNATTRIBUTED: Nanos = 50_000_000;

/// How many walks that came with no tick are kept, and for how long.
const MAX_UNUSED_STACKS: usize = 8;
const UNUSED_STACK_LIFETIME: Nanos = 100_000_000;

/// What a track needs from its timeline to weigh and store a sample.
pub struct TrackContext<'a> {
    pub schedule: Schedule,
    pub counts: &'a mut Counts,
    pub stacks: &'a mut Interner,
}

pub struct SampleTrack {
    samples: Vec<Sample>,
    /// The time of the last sample.
    time: Nanos,
    /// Every tick up to here is in `samples` or in `unattributed_weight`.
    covered: Position,
    /// By state, the weight of dropped ticks, which goes to the next stack.
    unattributed_weight: [u64; State::ALL.len()],
    /// Running stacks that were walked with no tick to charge, and when they were walked. The
    /// newest is last.
    unused_stacks: Vec<(Nanos, StackId)>,
    /// The labels at the last walk.
    labels: LabelsId,
    /// The part of a tick of computing that earlier waits have left over.
    computed: f64,
    /// Native stacks from a wait that hasn't ended, root first, and when each was unwound.
    unwinds: Vec<(Nanos, Vec<RawFrame>)>,
    /// Maps a Ruby stack to that stack with its latest native frames. Unwinds come only every few
    /// milliseconds, so a shorter wait mostly has none of its own.
    last_unwound: FxHashMap<StackId, StackId>,
    /// In CPU mode this gives the weights, and the ticks only give the states.
    meter: Option<CpuMeter>,
}

impl SampleTrack {
    pub fn new(time: Nanos, position: Position, meter: Option<CpuMeter>) -> Self {
        Self {
            samples: Vec::new(),
            time,
            covered: position,
            unattributed_weight: Default::default(),
            unused_stacks: Vec::new(),
            labels: LabelsId::default(),
            computed: 0.5,
            unwinds: Vec::new(),
            last_unwound: FxHashMap::default(),
            meter,
        }
    }

    /// Returns the stack, if it got any weight.
    pub fn sampled(
        &mut self,
        ticks: Ticks,
        frames: Frames,
        backlog: DropReason,
        usage: Usage,
        context: &mut TrackContext,
    ) -> Option<StackId> {
        let mut own = self.weigh(ticks, context);
        if own == 0 && (ticks.state != State::Running || ticks.any() || ticks.seen.0 < self.time) {
            return None;
        }
        if std::mem::replace(&mut self.labels, usage.labels) != usage.labels {
            self.unused_stacks.clear();
        }
        if ticks.state == State::Blocked {
            own -= self.split_off_computing(ticks, own, frames, usage, context);
        }
        let unattributed = match &mut self.meter {
            Some(meter) => {
                own = meter.take(ticks.state, own, usage.cpu);
                0
            }
            None if own == 0 && ticks.state == State::Running => {
                let stack = context.stacks.intern(frames);
                self.keep_unused_stack(ticks, stack, context.schedule.interval);
                return None;
            }
            None => std::mem::take(&mut self.unattributed_weight[ticks.state as usize]),
        };
        (own + unattributed > 0).then(|| {
            // One walk is evidence for a whole wait or collection, but for only one tick of
            // running.
            let collected = if ticks.state == State::Running {
                own.min(1)
            } else {
                own
            };
            context.counts.collected += collected;
            context.counts.drop(backlog, own - collected);
            let stack = context.stacks.intern(frames);
            self.spread(ticks, stack, own + unattributed, context.schedule.interval);
            stack
        })
    }

    pub fn computing(&mut self, at: Nanos, frames: Frames) {
        if !frames.is_empty() {
            memory::push(&mut self.unwinds, (at, frames.root_first().collect()));
        }
    }

    /// Makes samples of the part of a wait in which the thread computed, and returns how many ticks
    /// that was.
    fn split_off_computing(
        &mut self,
        ticks: Ticks,
        own: u64,
        frames: Frames,
        usage: Usage,
        context: &mut TrackContext,
    ) -> u64 {
        self.computed += own as f64 * f64::from(usage.computing);
        let computed = (self.computed as u64).min(own);
        self.computed -= computed as f64;
        let weight = self.meter.as_mut().map_or(computed, |meter| {
            meter.take(State::Native, computed, usage.cpu)
        });
        context.counts.collected += weight;

        let mut unwinds = std::mem::take(&mut self.unwinds);
        unwinds.retain(|(at, _)| (ticks.seen.0..=ticks.seen.1).contains(at));
        let count = unwinds.len() as u64;
        for (index, (at, native)) in (0..).zip(unwinds) {
            let part = weight * (index + 1) / count - weight * index / count;
            if part > 0 {
                let stack = context
                    .stacks
                    .intern(FrameBuffer::from_iter(frames.root_first().chain(native)).frames());
                self.last_unwound.make_room(1);
                self.last_unwound
                    .insert(context.stacks.intern(frames), stack);
                self.push(at, part, stack, State::Native);
            }
        }
        if count == 0 && weight > 0 {
            let end = ticks.seen.0
                + (ticks.seen.1.saturating_sub(ticks.seen.0) as f64 * computed as f64 / own as f64)
                    as Nanos;
            let first_part = Ticks {
                state: State::Native,
                seen: (ticks.seen.0, end),
                ..ticks
            };
            let stack = context.stacks.intern(frames);
            self.spread(
                first_part,
                self.last_unwound.get(&stack).copied().unwrap_or(stack),
                weight,
                context.schedule.interval,
            );
        }
        computed
    }

    /// Charges the CPU time that is left when the thread's record ends.
    pub fn charge_remaining_cpu(&mut self, time: Nanos, cpu: Nanos, stacks: &mut Interner) {
        if let Some(weight @ 1..) = self
            .meter
            .as_mut()
            .map(|meter| meter.take(State::Running, 0, cpu))
        {
            self.push(
                time,
                weight,
                stacks.placeholder(Placeholder::NotSampled),
                State::Running,
            );
        }
    }

    pub fn missed(&mut self, ticks: Ticks, reason: DropReason, context: &mut TrackContext) {
        let mut weight = self.weigh(ticks, context);
        if self.meter.is_some() {
            // The next sample takes the time, and counts what it takes beyond its own.
            return;
        }
        while weight > 0
            && ticks.state == State::Running
            && let Some((time, stack)) = self.unused_stacks.pop()
            && ticks.seen.0.saturating_sub(time) < UNUSED_STACK_LIFETIME
        {
            self.push(ticks.seen.0, 1, stack, State::Running);
            context.counts.collected += 1;
            weight -= 1;
        }
        context.counts.drop(reason, weight);
        let interval = context.schedule.interval;
        let unattributed = &mut self.unattributed_weight[ticks.state as usize];
        if !matches!(reason, DropReason::UnseenGc | DropReason::OtherRactor) {
            *unattributed += weight;
            weight = if *unattributed > (MAX_UNATTRIBUTED / interval).max(1) {
                std::mem::take(unattributed)
            } else {
                0
            };
        }
        if weight > 0 {
            self.spread(
                ticks,
                context.stacks.placeholder(Placeholder::NotSampled),
                weight,
                interval,
            );
        }
    }

    fn keep_unused_stack(&mut self, ticks: Ticks, stack: StackId, interval: Nanos) {
        match std::mem::take(&mut self.unattributed_weight[State::Running as usize]) {
            0 => self.unused_stacks.push((ticks.seen.0, stack)),
            unattributed => self.spread(ticks, stack, unattributed, interval),
        }
        if self.unused_stacks.len() > MAX_UNUSED_STACKS {
            self.unused_stacks.remove(0);
        }
    }

    /// Where the thread waited, if a wait was sampled at or after `time`.
    pub fn wait_since(&self, time: Nanos) -> Option<StackId> {
        let last = self.samples.last()?;
        (last.time >= time && !last.state.holds_gvl()).then_some(last.stack)
    }

    pub fn finish(mut self, time: Nanos, stacks: &mut Interner) -> Vec<Sample> {
        for (state, weight) in State::ALL
            .into_iter()
            .zip(self.unattributed_weight)
            .filter(|&(_, weight)| weight > 0)
        {
            self.push(
                time,
                weight,
                stacks.placeholder(Placeholder::NotSampled),
                state,
            );
        }
        self.samples.shrink_to_fit();
        self.samples
    }

    /// The weight of the ticks that are new. A gap before them is an event that didn't fit.
    fn weigh(&mut self, ticks: Ticks, context: &mut TrackContext) -> u64 {
        let lost = context.schedule.weigh(self.covered, ticks.from);
        if lost > 0 && self.meter.is_none() {
            context.counts.drop(DropReason::RingFull, lost);
            self.push(
                ticks.seen.0,
                lost,
                context.stacks.placeholder(Placeholder::NotSampled),
                ticks.state,
            );
        }
        let from = self.covered.max(ticks.from);
        self.covered = from.max(ticks.until);
        context.schedule.weigh(from, self.covered)
    }

    /// A long wait gets a sample near each end, since a viewer draws from one sample to the next.
    fn spread(&mut self, ticks: Ticks, stack: StackId, weight: u64, interval: Nanos) {
        let start = ticks.seen.0.max(self.time);
        let end = ticks.seen.1.max(start);
        if weight > 1 && end - start > interval {
            self.push(
                start + interval / 2,
                weight - weight / 2,
                stack,
                ticks.state,
            );
            self.push(end - interval / 2, weight / 2, stack, ticks.state);
        } else {
            self.push(start.midpoint(end), weight, stack, ticks.state);
        }
    }

    fn push(&mut self, time: Nanos, weight: u64, stack: StackId, state: State) {
        self.time = self.time.max(time);
        memory::push(
            &mut self.samples,
            Sample {
                time: self.time,
                weight,
                stack,
                state,
                labels: self.labels,
            },
        );
    }
}
