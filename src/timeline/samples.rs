//! Turns one thread's ticks into samples, so that every tick is in exactly one of them.
//!
//! The clock decides how many ticks each state gets. A signal lands some tens of microseconds after
//! its tick, so a tick at the end of a run gets no walk, and the start of a run gets a walk with no
//! tick. The two are equally likely, and pairing them up leaves no part of a run favoured.

use crate::Nanos;
use crate::event::Ticks;
use crate::profile::{Counts, DropReason, Sample, State};
use crate::sampling::{Position, Schedule};
use crate::stack_table::{Frames, Interner, Placeholder, StackId};

/// The most time without a stack that may be charged to the next stack in the same state. A few
/// ticks are best guessed that way; more would put blame where there is no evidence.
const MOST_OWED: Nanos = 50_000_000;

/// How many walks that came with no tick are kept, and for how long.
const MOST_SPARES: usize = 8;
const SPARE_LIFE: Nanos = 100_000_000;

/// What a track needs from its timeline to weigh and store a sample.
pub struct Scale<'a> {
    pub schedule: Schedule,
    pub counts: &'a mut Counts,
    pub stacks: &'a mut Interner,
}

pub struct SampleTrack {
    samples: Vec<Sample>,
    /// The time of the last sample.
    time: Nanos,
    /// Every tick up to here is in `samples` or in `owed`.
    covered: Position,
    /// By state, the weight that waits for a stack.
    owed: [u64; State::ALL.len()],
    /// Running stacks that wait for a tick, and when they were walked. The newest is last.
    spares: Vec<(Nanos, StackId)>,
}

impl SampleTrack {
    pub fn new(time: Nanos, position: Position) -> Self {
        Self { samples: Vec::new(), time, covered: position, owed: Default::default(), spares: Vec::new() }
    }

    pub fn sampled(&mut self, ticks: Ticks, frames: Frames, backlog: DropReason, scale: &mut Scale) {
        let own = self.weigh(ticks, scale);
        if own == 0 {
            if ticks.state == State::Running && !ticks.any() && ticks.seen.0 >= self.time {
                self.keep_spare(ticks, scale.stacks.intern(frames), scale.schedule.interval);
            }
            return;
        }
        // One walk is evidence for a whole wait or collection, but for only one tick of running.
        let collected = if ticks.state == State::Running { 1 } else { own };
        scale.counts.collected += collected;
        scale.counts.drop(backlog, own - collected);

        let weight = own + std::mem::take(&mut self.owed[ticks.state as usize]);
        let stack = scale.stacks.intern(frames);
        self.spread(ticks, stack, weight, scale.schedule.interval);
    }

    pub fn missed(&mut self, ticks: Ticks, reason: DropReason, scale: &mut Scale) {
        let mut weight = self.weigh(ticks, scale);
        while weight > 0
            && ticks.state == State::Running
            && let Some((time, stack)) = self.spares.pop()
            && ticks.seen.0.saturating_sub(time) < SPARE_LIFE
        {
            self.push(ticks.seen.0, 1, stack, State::Running);
            scale.counts.collected += 1;
            weight -= 1;
        }
        scale.counts.drop(reason, weight);
        let interval = scale.schedule.interval;
        let owed = &mut self.owed[ticks.state as usize];
        if !matches!(reason, DropReason::UnseenGc | DropReason::OtherRactor) {
            *owed += weight;
            weight = if *owed > (MOST_OWED / interval).max(1) { std::mem::take(owed) } else { 0 };
        }
        if weight > 0 {
            self.spread(ticks, scale.stacks.placeholder(Placeholder::NotSampled), weight, interval);
        }
    }

    fn keep_spare(&mut self, ticks: Ticks, stack: StackId, interval: Nanos) {
        match std::mem::take(&mut self.owed[State::Running as usize]) {
            0 => self.spares.push((ticks.seen.0, stack)),
            owed => self.spread(ticks, stack, owed, interval),
        }
        if self.spares.len() > MOST_SPARES {
            self.spares.remove(0);
        }
    }

    /// Where the thread waited, if a wait was sampled at or after `time`.
    pub fn wait_since(&self, time: Nanos) -> Option<StackId> {
        let last = self.samples.last()?;
        (last.time >= time && !last.state.holds_gvl()).then_some(last.stack)
    }

    pub fn finish(mut self, time: Nanos, stacks: &mut Interner) -> Vec<Sample> {
        for (state, weight) in State::ALL.into_iter().zip(self.owed).filter(|&(_, weight)| weight > 0) {
            self.push(time, weight, stacks.placeholder(Placeholder::NotSampled), state);
        }
        self.samples.shrink_to_fit();
        self.samples
    }

    /// The weight of the ticks that are new. A gap before them is an event that didn't fit.
    fn weigh(&mut self, ticks: Ticks, scale: &mut Scale) -> u64 {
        let lost = scale.schedule.weigh(self.covered, ticks.from);
        if lost > 0 {
            scale.counts.drop(DropReason::RingFull, lost);
            self.push(ticks.seen.0, lost, scale.stacks.placeholder(Placeholder::NotSampled), ticks.state);
        }
        let from = self.covered.max(ticks.from);
        self.covered = from.max(ticks.until);
        scale.schedule.weigh(from, self.covered)
    }

    /// A long wait gets a sample near each end, since a viewer draws from one sample to the next.
    fn spread(&mut self, ticks: Ticks, stack: StackId, weight: u64, interval: Nanos) {
        let start = ticks.seen.0.max(self.time);
        let end = ticks.seen.1.max(start);
        if weight > 1 && end - start > interval {
            self.push(start + interval / 2, weight - weight / 2, stack, ticks.state);
            self.push(end - interval / 2, weight / 2, stack, ticks.state);
        } else {
            self.push(start.midpoint(end), weight, stack, ticks.state);
        }
    }

    fn push(&mut self, time: Nanos, weight: u64, stack: StackId, state: State) {
        self.time = self.time.max(time);
        self.samples.push(Sample { time: self.time, weight, stack, state });
    }
}
