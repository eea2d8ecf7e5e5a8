//! What one thread did.

use super::{Detail, LabelsId, Marker, Request, Span, SpanKind, Traced};
use crate::Nanos;
use crate::memory::{self, Grow};
use crate::stack_table::{Placeholder, StackId};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::mem::{replace, take};
use std::ops::Range;
use std::sync::Arc;

/// A marker's request is looked for among this many that end after the marker begins.
const MOST_NESTED: usize = 16;

/// What a thread was doing. The numbers are public, as Ruby's sample categories.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum State {
    Running = 0,
    /// Off the GVL by its own choice: asleep, in IO or on a lock.
    Blocked = 1,
    /// Ready to run, and waiting for the GVL.
    #[serde(rename = "Stalled")]
    GvlWait = 2,
    Gc = 3,
    /// Computing without the GVL, in C code that released it.
    Native = 4,
}

impl State {
    pub const ALL: [Self; 5] = [
        Self::Running,
        Self::Blocked,
        Self::GvlWait,
        Self::Gc,
        Self::Native,
    ];

    pub fn holds_gvl(self) -> bool {
        matches!(self, Self::Running | Self::Gc)
    }

    pub fn uses_cpu(self) -> bool {
        self.holds_gvl() || self == Self::Native
    }

    /// The frame that a report puts under the stack, which keeps this state out of a method's own
    /// time.
    pub fn own_leaf(self) -> Option<Placeholder> {
        match self {
            Self::Running | Self::Blocked | Self::Native => None,
            Self::GvlWait => Some(Placeholder::GvlWait),
            Self::Gc => Some(Placeholder::Gc),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Blocked => "blocked",
            Self::GvlWait => "gvl_wait",
            Self::Gc => "gc",
            Self::Native => "native",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    pub time: Nanos,
    pub weight: u64,
    pub stack: StackId,
    pub state: State,
    pub labels: LabelsId,
}

impl Sample {
    /// The time that it stands for. That ends at its own, unless it would then begin before
    /// `covered`, which is where the last one's ended, and which this moves on.
    pub fn span(&self, covered: &mut Nanos, interval: Nanos) -> Range<Nanos> {
        let length = self.weight.saturating_mul(interval);
        let end = self.time.saturating_add(interval / 2);
        let start = end.saturating_sub(length).max(*covered);
        *covered = start.saturating_add(length);
        start..*covered
    }

    /// One with no labels.
    pub fn running(time: Nanos, weight: u64, stack: StackId) -> Self {
        Self {
            time,
            weight,
            stack,
            state: State::Running,
            labels: LabelsId::default(),
        }
    }
}

/// A sampled object. At a paced rate it counts as several, and another tool's file may sum several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allocation {
    pub time: Nanos,
    pub stack: StackId,
    pub class: Arc<str>,
    pub labels: LabelsId,
    /// Neither this nor the size is scaled.
    pub objects: u64,
    pub bytes: u64,
}

/// Estimates of how many objects one stack allocated, and how many of those were freed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Site {
    pub allocated: f64,
    pub freed: f64,
}

/// How the program knows a thread.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Identity {
    pub object_id: u64,
    pub name: String,
    pub is_main: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Thread {
    pub identity: Identity,
    /// For showing. [`Thread::process`] tells whether two threads are of one process.
    pub pid: u32,
    pub process_id: u64,
    /// The native thread that it last ran on, or zero. Others may have run on the same one.
    pub tid: u64,
    /// Whether this thread started the profile.
    pub is_start: bool,
    /// The thread's process has served requests that aren't in this profile.
    pub serves: bool,
    /// No earlier than the profile's start.
    pub started_at: Nanos,
    pub stopped_at: Option<Nanos>,
    /// In order of time.
    pub samples: Vec<Sample>,
    pub markers: Vec<Marker>,
    /// In wall mode.
    pub spans: Vec<Span>,
    /// The unfinished ones are last.
    pub requests: Vec<Request>,
    /// In order of time, and only the parts that have a sample or an object.
    pub traced: Vec<Traced>,
    /// In order of time. In retained mode, these are the samples' objects.
    pub allocations: Vec<Allocation>,
    /// How many objects each sampled one stands for.
    pub scale: f64,
    /// In retained mode.
    pub sites: Vec<(StackId, Site)>,
    /// In a stretch that a reader picked, those of the whole thread. No file keeps them.
    pub whole_habits: Option<Arc<Habits>>,
}

/// What a thread's samples together say of whether its waits are idle.
#[derive(Debug, Default, PartialEq)]
pub struct Habits {
    /// It outlived the profile.
    pub goes_on: bool,
    pub blocked_share: f64,
    /// Where it waited more than once.
    pub revisited: FxHashSet<StackId>,
}

impl Allocation {
    /// The class of an object from a file that doesn't say.
    pub const UNKNOWN_CLASS: &str = "(unknown)";
}

impl Thread {
    /// The one thread of a profile that doesn't tell threads apart.
    pub fn only(name: &str) -> Self {
        let identity = Identity {
            object_id: 0,
            name: name.into(),
            is_main: true,
        };
        Self {
            identity,
            is_start: true,
            scale: 1.0,
            ..Self::default()
        }
    }

    /// A marker has no labels, so it is taken to be like the first sample at or after its start.
    pub fn sample_near(&self, marker: &Marker) -> Option<&Sample> {
        let next = (self.samples).partition_point(|sample| sample.time < marker.start);
        self.samples.get(next).or(self.samples.last())
    }

    /// Those of the next sample, unless the marker's request has ended by then.
    pub fn labels_of(&self, marker: &Marker) -> LabelsId {
        let first = self.requests.partition_point(|it| it.end < marker.start);
        let mut later = self.requests[first..].iter().take(MOST_NESTED);
        let request = later.find(|it| it.start <= marker.start);
        let is_in_time =
            |sample: &&Sample| request.is_none_or(|it| it.overlaps(sample.time, sample.time));
        let near = self
            .sample_near(marker)
            .filter(is_in_time)
            .map(|it| it.labels);
        near.or(request.map(|it| it.labels)).unwrap_or_default()
    }

    pub fn habits(&self) -> Arc<Habits> {
        if let Some(habits) = &self.whole_habits {
            return habits.clone();
        }
        let (mut counts, mut blocked, mut all) = (FxHashMap::<StackId, usize>::default(), 0.0, 0.0);
        for sample in &self.samples {
            all += sample.weight as f64;
            if sample.state == State::Blocked {
                blocked += sample.weight as f64;
                counts.make_room(1);
                *counts.entry(sample.stack).or_default() += 1;
            }
        }
        // One wait has two samples at the most.
        counts.retain(|_, &mut count| count > 2);
        let mut revisited = FxHashSet::default();
        revisited.make_room(counts.len());
        revisited.extend(counts.into_keys());
        Arc::new(Habits {
            goes_on: self.stopped_at.is_none(),
            blocked_share: if all > 0.0 { blocked / all } else { 1.0 },
            revisited,
        })
    }

    /// The estimate for the whole heap, from a sum over the sampled objects.
    pub fn scaled(&self, amount: u64) -> f64 {
        amount as f64 * self.scale
    }

    pub fn relabel(&mut self, mut id: impl FnMut(LabelsId) -> LabelsId) {
        let of_objects = self.allocations.iter_mut().map(|object| &mut object.labels);
        let all = self
            .samples
            .iter_mut()
            .map(|sample| &mut sample.labels)
            .chain(of_objects)
            .chain(self.spans.iter_mut().map(|span| &mut span.labels))
            .chain(self.requests.iter_mut().map(|request| &mut request.labels));
        all.filter(|labels| **labels != LabelsId::default())
            .for_each(|labels| *labels = id(*labels));
    }

    /// Roughly the bytes in use.
    pub fn memory(&self) -> usize {
        const TYPICAL_PAYLOAD: usize = 600;
        let payload = |marker: &Marker| match &marker.detail {
            Detail::User(shared) => TYPICAL_PAYLOAD / Arc::strong_count(shared),
            _ => 0,
        };
        self.markers.iter().map(payload).sum::<usize>()
            + size_of_val(&*self.samples)
            + size_of_val(&*self.markers)
            + size_of_val(&*self.spans)
            + 2 * size_of_val(&*self.requests)
            + size_of_val(&*self.traced)
            + size_of_val(&*self.allocations)
    }

    pub fn finished_requests(&self) -> impl Iterator<Item = &Request> + Clone {
        self.requests.iter().filter(|it| !it.is_unfinished)
    }

    pub fn unfinished_requests(&self) -> impl Iterator<Item = &Request> + Clone {
        self.requests.iter().filter(|it| it.is_unfinished)
    }

    pub fn drop_unfinished(&mut self) {
        // They come last, so this needn't look at a long thread's other records.
        while self.requests.pop_if(|it| it.is_unfinished).is_some() {}
    }

    pub fn event_count(&self) -> usize {
        let of_time = self.samples.len() + self.markers.len() + self.spans.len();
        of_time + self.requests.len() + self.allocations.len()
    }

    /// Moves the events into a copy. Two kinds of span say something of the whole profile, so a
    /// trace of them stays: which stacks wait for a lock, and the sum of the time throttled.
    /// Unfinished requests stay too, until a later stretch replaces them.
    pub fn take_events(&mut self) -> Self {
        let (mut lasting, mut stacks) = (Vec::<Span>::new(), FxHashSet::default());
        let mut throttled = None;
        for span in &self.spans {
            stacks.make_room(1);
            match (span.kind, throttled) {
                (SpanKind::Awaits(_), _) if stacks.insert(span.stack) => {
                    let end = span.start;
                    memory::push(&mut lasting, Span { end, ..*span });
                }
                (SpanKind::Throttled { total, quota }, earlier) => {
                    let (sum, _) = earlier.unwrap_or_default();
                    throttled = Some((total.saturating_add(sum), quota));
                }
                _ => {}
            }
        }
        let span = |(total, quota)| Span::new(0, 0, SpanKind::Throttled { total, quota });
        memory::extend(&mut lasting, throttled.map(span));
        let unfinished = memory::collect(self.unfinished_requests().cloned());
        Self {
            identity: self.identity.clone(),
            samples: take(&mut self.samples),
            markers: take(&mut self.markers),
            traced: take(&mut self.traced),
            spans: replace(&mut self.spans, lasting),
            requests: replace(&mut self.requests, unfinished),
            allocations: take(&mut self.allocations),
            sites: take(&mut self.sites),
            whole_habits: self.whole_habits.take(),
            ..*self
        }
    }

    /// Appends a later stretch of the same thread.
    pub fn absorb(&mut self, later: Self) {
        (self.identity, self.tid, self.stopped_at) = (later.identity, later.tid, later.stopped_at);
        // A stretch that wasn't cut is evidence enough of the thread's habits.
        let is_cut = self.whole_habits.is_some() || self.samples.is_empty();
        self.whole_habits = later.whole_habits.filter(|_| is_cut);
        memory::extend(&mut self.samples, later.samples);
        memory::extend(&mut self.markers, later.markers);
        memory::extend(&mut self.spans, later.spans);
        self.drop_unfinished();
        memory::extend(&mut self.requests, later.requests);
        memory::extend(&mut self.traced, later.traced);
        memory::extend(&mut self.allocations, later.allocations);
    }
}
