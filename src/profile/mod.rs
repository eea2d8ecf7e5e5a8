//! A finished profile. It holds no Ruby objects, so reports can read it without the GVL.

mod clip;
mod counter;
mod datum;
mod heap_note;
mod job_forks;
mod labels;
mod marker;
mod memory_account;
mod merge;
mod process;
mod program;
mod raises;
mod request;
mod roots;
mod span;
mod thread;
mod trace;
mod vm;
mod wait_kind;
mod workers;

pub use clip::refuse_range;
pub use counter::Counter;
pub use datum::Datum;
pub use heap_note::HeapNote;
pub use job_forks::{JobFork, with_job_forks};
pub use labels::{LabelSet, LabelSets, LabelsId};
pub use marker::{Clocks, Detail, GcInfo, GcPhase, Marker, Phase, UserMarker};
pub use memory_account::{Claimed, MemoryAccount};
pub(crate) use merge::gcd;
pub use merge::{Merger, merge, merge_periods};
pub use process::{Process, ProcessNames, process_id};
pub use program::{Program, is_scripts_top};
pub use raises::Raises;
pub use request::{Request, Split, WaitTimes};
pub use roots::{Origin, Roots, gem_file, gem_name};
pub use span::{Resource, Span, SpanKind};
pub use thread::{Allocation, Habits, Identity, Sample, Site, State, Thread};
pub use trace::{SpanIds, Traced, parse_trace_or_span_id};
pub use vm::{SizePool, Vm, Yjit};
pub use wait_kind::WaitKind;
pub use workers::{LateFile, Workers};

use crate::Nanos;
use crate::stack_table::StackTable;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub meta: Meta,
    pub counts: Counts,
    pub stacks: Arc<StackTable>,
    /// The main thread first, and the others in the order that they were seen.
    pub threads: Vec<Thread>,
    pub labels: Arc<LabelSets>,
    /// If a filter made this profile, the one that it began with. Its threads still held the GVL.
    pub whole: Option<Arc<Profile>>,
}

/// What the program's user said of a profile. Unlike the rest, it may change until it is written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Annotations {
    pub metadata: Datum,
    /// The collector's options, as far as the profile doesn't hold them.
    pub options: Datum,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// A weight is a number of intervals of real time.
    Wall,
    /// A weight is a number of intervals of CPU time.
    Cpu,
    /// A weight is a number of samples, which stand for no known time.
    #[default]
    Custom,
    /// A sample is a live object, and its weight the bytes that it stands for.
    Retained,
    /// A stack is a path from a root, and its weight the bytes of the objects there.
    Heap,
    /// A sample is a live block of C code's, and its weight the bytes that it stands for. The
    /// block's class is the library that asked for it.
    Malloc,
}

impl Mode {
    pub fn is_timed(self) -> bool {
        matches!(self, Self::Wall | Self::Cpu)
    }

    /// Whether a weight is the bytes of living objects or blocks.
    pub fn is_of_memory(self) -> bool {
        matches!(self, Self::Retained | Self::Heap | Self::Malloc)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Wall => "wall",
            Self::Cpu => "cpu",
            Self::Custom => "custom",
            Self::Retained => "retained",
            Self::Heap => "heap",
            Self::Malloc => "malloc",
        }
    }

    /// What a profile in this mode holds.
    pub fn subject(self) -> &'static str {
        match self {
            Self::Wall => "wall time",
            Self::Cpu => "CPU time",
            Self::Custom => "plain samples",
            Self::Retained => "retained memory",
            Self::Heap => "heap holders",
            Self::Malloc => "native memory",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Meta {
    pub mode: Mode,
    /// The time that a weight of one stands for.
    pub interval: Nanos,
    /// The time between samples. It is longer than `interval` where finer weights were needed.
    pub period: Nanos,
    /// The first process's.
    pub pid: u32,
    /// Readings of the monotonic clock, like every other time in a profile.
    pub started_at: Nanos,
    pub stopped_at: Nanos,
    /// `started_at`, counted from the Unix epoch.
    pub unix_started_at: Nanos,
    /// The samples' times are made up, because they come from a format that has none.
    pub lacks_times: bool,
    /// Every thread that could hold the GVL was recorded.
    pub has_every_thread: bool,
    /// Objects were sampled in bursts, so those of about one time aren't independent.
    pub has_bursts: bool,
    /// For a profile of memory, as of its end.
    pub memory: Option<MemoryAccount>,
    /// For a profile of memory that has a forked worker.
    pub workers: Option<Workers>,
    /// For a profile of time.
    pub vm: Option<Vm>,
    pub roots: Roots,
    /// What a reader must know before trusting the figures.
    pub caveats: Vec<String>,
    /// What was picked out of a larger profile to make this one. No file keeps it.
    pub filters: Vec<String>,
    /// The flags of `view` that pick the same, each with its value.
    pub flags: Vec<(&'static str, String)>,
    /// Descriptions of marker types, from hooks, in the Firefox Profiler's own terms.
    pub marker_schemas: Vec<Datum>,
    pub counters: Vec<Counter>,
}

impl Meta {
    /// Two caveats of other tools' files, which change what a report may say.
    pub const NO_STATES: &str =
        "the file doesn't tell running from waiting, so all of it is \"running\"";
    pub const NO_INTERVAL: &str = "the file has lengths of time, and no interval between samples";

    pub fn has_caveat(&self, caveat: &str) -> bool {
        self.caveats.iter().any(|it| it == caveat)
    }

    /// Notes that the profile was cut down from `whole` to one request or trace.
    pub fn note_request(&mut self, whole: &Self, kind: &str, id: &str) {
        self.filters = [&whole.filters[..], &[format!("{kind}{id}")]].concat();
        self.flags = [&whole.flags[..], &[("--request", id.into())]].concat();
    }

    pub fn duration(&self) -> Nanos {
        self.stopped_at - self.started_at
    }

    /// From the start to the stop, counted from the Unix epoch.
    pub fn unix_span(&self) -> RangeInclusive<Nanos> {
        self.unix_started_at..=self.unix_started_at.saturating_add(self.duration())
    }

    /// A time of this profile, counted from the Unix epoch.
    pub fn unix_time(&self, time: Nanos) -> Nanos {
        self.unix_started_at
            .saturating_add_signed(time.wrapping_sub(self.started_at) as i64)
    }
}

impl Profile {
    /// The threads as they were before any filter.
    pub fn everyone(&self) -> &[Thread] {
        self.whole
            .as_ref()
            .map_or(&self.threads, |whole| &whole.threads)
    }

    pub fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.threads.iter().flat_map(|thread| &thread.samples)
    }

    /// Roughly the bytes in use.
    pub fn memory(&self) -> usize {
        self.stacks.memory() + self.threads.iter().map(Thread::memory).sum::<usize>()
    }

    pub fn has_objects(&self) -> bool {
        self.threads
            .iter()
            .any(|thread| !thread.allocations.is_empty())
    }

    /// The pids of the processes that serve requests or jobs. A worker that forks for each job
    /// shares its pid with those forks.
    pub fn servers(&self) -> BTreeSet<u32> {
        let serves = |thread: &&Thread| thread.serves || !thread.requests.is_empty();
        (self.everyone().iter().filter(serves).map(|it| it.pid)).collect()
    }

    /// Call after dropping requests, with the [servers](Self::servers) from before that.
    pub fn remember_servers(&mut self, servers: &BTreeSet<u32>) {
        let serving = self.threads.iter().filter(|it| !it.requests.is_empty());
        let evident = BTreeSet::from_iter(serving.map(|it| it.pid));
        for thread in &mut self.threads {
            thread.serves |= servers.contains(&thread.pid) && !evident.contains(&thread.pid);
        }
    }

    pub fn process_count(&self) -> usize {
        self.threads
            .iter()
            .map(Thread::process)
            .collect::<BTreeSet<_>>()
            .len()
    }

    /// Whether every sum of weights, times and sizes fits in 63 bits, as a recorded profile's do.
    pub fn has_sane_totals(&self) -> bool {
        let fits = |total: f64| total < i64::MAX as f64;
        let weight: f64 = self.samples().map(|sample| sample.weight as f64).sum();
        let objects = self.threads.iter().flat_map(|thread| {
            let size = |object: &Allocation| {
                object.bytes.max(object.objects) as f64 * thread.scale.max(1.0)
            };
            thread.allocations.iter().map(size)
        });
        let per_weight = if self.meta.mode.is_timed() {
            self.meta.interval
        } else {
            1
        };
        fits(weight * per_weight as f64)
            && fits(objects.sum())
            && fits(
                self.meta.unix_started_at.max(self.meta.started_at) as f64
                    + self.meta.duration() as f64,
            )
    }
}

/// Why a tick has no stack of its own. Its time is in the profile all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum DropReason {
    /// The walk came after the next tick, or the thread let go of the GVL before it.
    Late,
    /// Walks were taking too large a share of the thread's time.
    Overload,
    /// The VM was in the middle of changing the stack.
    Unwalkable,
    RingFull,
    /// A collection was under way that the hooks didn't see begin.
    UnseenGc,
    /// The thread is in another Ractor, and was running at the start or waiting at the stop.
    OtherRactor,
}

impl DropReason {
    pub const ALL: [Self; 6] = [
        Self::Late,
        Self::Overload,
        Self::Unwalkable,
        Self::RingFull,
        Self::UnseenGc,
        Self::OtherRactor,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Late => "late",
            Self::Overload => "overload",
            Self::Unwalkable => "unwalkable",
            Self::RingFull => "ring_full",
            Self::UnseenGc => "unseen_gc",
            Self::OtherRactor => "other_ractor",
        }
    }
}

/// How many ticks, summed over threads, did and didn't get a stack of their own.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counts {
    pub collected: u64,
    pub dropped: BTreeMap<DropReason, u64>,
}

impl Counts {
    /// For a file that doesn't say: each unit of weight is a tick, and none was dropped.
    pub fn from_weights(weights: impl Iterator<Item = u64>) -> Self {
        Self {
            collected: weights.fold(0, u64::saturating_add),
            ..Self::default()
        }
    }

    pub fn drop(&mut self, reason: DropReason, ticks: u64) {
        if ticks > 0 {
            let count = self.dropped.entry(reason).or_default();
            *count = count.saturating_add(ticks);
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.collected = self.collected.saturating_add(other.collected);
        other
            .dropped
            .iter()
            .for_each(|(&reason, &ticks)| self.drop(reason, ticks));
    }

    /// The drops as a map from the reason's name to its count.
    pub fn dropped_by_name(&self) -> Datum {
        Datum::fields(
            self.dropped
                .iter()
                .map(|(reason, &count)| (reason.name(), count.into())),
        )
    }
}
