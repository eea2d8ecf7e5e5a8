//! Builds a profile from a format that has only frames and weights.

use super::reading;
use crate::memory;
use crate::profile::{Counts, Meta, Mode, Profile, Sample, State, Thread, gcd};
use crate::stack_table::{Frame, FuncId, Interner, Placeholder, StackId};
use crate::{MILLISECOND, Nanos};

/// A function of the file's, or the state that it stands for.
#[derive(Clone, Copy)]
pub struct Callee {
    func: FuncId,
    state: State,
}

/// Where a walk from the root has got to.
#[derive(Clone, Copy)]
pub struct Position {
    stack: Option<StackId>,
    state: State,
}

impl Position {
    pub const ROOT: Self = Self {
        stack: None,
        state: State::Running,
    };
}

#[derive(Default)]
pub struct Import {
    stacks: Interner,
    threads: Vec<Thread>,
    pub caveats: Vec<String>,
}

impl Import {
    pub fn callee(&mut self, name: &str, path: &str, first_line: i32) -> Callee {
        let state = match name {
            "(garbage collector)" => State::Gc,
            "(idle)" => State::Blocked,
            _ => (State::ALL.into_iter())
                .find(|state| state.own_leaf().is_some_and(|leaf| leaf.name() == name))
                .unwrap_or(State::Running),
        };
        let func = (self.stacks).func_for_name(&reading::func(name, path, first_line));
        Callee { func, state }
    }

    /// A report puts a leaf of its own under GC and GVL waits, so those add no frame here.
    pub fn call(&mut self, from: Position, Callee { func, state }: Callee, line: i32) -> Position {
        if from.state.own_leaf().is_some() {
            return from;
        }
        let stack = match state.own_leaf() {
            Some(_) => from.stack,
            None => Some(self.stacks.child(from.stack, Frame { func, line })),
        };
        Position { stack, state }
    }

    /// Later samples are this thread's.
    pub fn begin_thread(&mut self, name: &str) {
        memory::require(name.len());
        let (mut thread, index) = (Thread::only(name), self.threads.len());
        thread.identity.object_id = index as u64;
        (thread.identity.is_main, thread.is_start) = (index == 0, index == 0);
        memory::push(&mut self.threads, thread);
    }

    /// `end` is when it was over, if the file has times.
    pub fn sample(&mut self, at: Position, weight: u64, end: Nanos) {
        if weight == 0 {
            return;
        }
        let stack = (at.stack).unwrap_or_else(|| self.stacks.placeholder(Placeholder::NoFrames));
        let thread = self.threads.last_mut().expect("a thread was begun");
        let sample = Sample {
            state: at.state,
            ..Sample::running(end, weight, stack)
        };
        memory::push(&mut thread.samples, sample);
    }

    /// For weights that are nanoseconds. The usual length of a sample is taken for the interval.
    pub fn into_timed(mut self) -> Profile {
        let mut lengths = memory::collect(self.samples().map(|sample| sample.weight));
        let interval = lengths.iter().copied().reduce(gcd).unwrap_or(MILLISECOND);
        lengths.sort_unstable();
        self.samples().for_each(|sample| sample.weight /= interval);
        let mut profile = self.into_profile(Mode::Wall, interval);
        profile.counts.collected = lengths.len() as u64;
        profile.meta.period = lengths.get(lengths.len() / 2).map_or(interval, |&it| it);
        profile
    }

    /// For weights that are counts of samples. Without times, those are laid end to end.
    pub fn into_counted(mut self, mode: Mode, interval: Nanos, has_times: bool) -> Profile {
        for thread in self.threads.iter_mut().filter(|_| !has_times) {
            let mut time: Nanos = 0;
            for sample in &mut thread.samples {
                let ticks = if mode.is_timed() { sample.weight } else { 1 };
                time = time.saturating_add(ticks.saturating_mul(interval));
                sample.time = time;
            }
        }
        let mut profile = self.into_profile(mode, interval);
        profile.counts = Counts::from_weights(profile.samples().map(|it| it.weight));
        profile.meta.lacks_times = !has_times;
        profile
    }

    fn samples(&mut self) -> impl Iterator<Item = &mut Sample> {
        (self.threads.iter_mut()).flat_map(|thread| &mut thread.samples)
    }

    fn into_profile(mut self, mode: Mode, interval: Nanos) -> Profile {
        Profile {
            meta: Meta {
                mode,
                interval,
                period: interval,
                stopped_at: self.samples().map(|it| it.time).max().unwrap_or(0),
                caveats: self.caveats,
                ..Meta::default()
            },
            stacks: self.stacks.table().clone(),
            threads: self.threads,
            ..Profile::default()
        }
    }
}

pub fn nanoseconds_in(unit: &str) -> Option<Nanos> {
    match unit {
        "nanoseconds" => Some(1),
        "microseconds" => Some(1000),
        "milliseconds" => Some(MILLISECOND),
        "seconds" => Some(1000 * MILLISECOND),
        _ => None,
    }
}

/// The least power of ten, up to a million, that makes every count whole.
pub fn whole_scale(counts: impl Iterator<Item = f64>) -> u64 {
    counts.fold(1, |mut scale, count| {
        let is_whole = |scaled: f64| (scaled - scaled.round()).abs() <= 1e-9 * scaled;
        while scale < 1_000_000 && !is_whole(count * scale as f64) {
            scale *= 10;
        }
        scale
    })
}

pub fn scale_caveat(scale: u64) -> Option<String> {
    (scale > 1)
        .then(|| format!("the file's counts have fractions, so each is multiplied by {scale}"))
}
