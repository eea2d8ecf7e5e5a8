//! What a collector has gathered, and how that becomes a [`Profile`].

use crate::profile::{
    Counter, Counts, Datum, Detail, LabelSet, LabelSets, LabelsId, Marker, MemoryAccount, Meta,
    Mode, Process, Profile, Roots, SpanKind, Thread, Vm, Workers, process_id,
};
use crate::stack_table::StackTable;
use crate::{MILLISECOND, Nanos, memory, os};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// The wall clock has been set if it is this far from where the monotonic one puts it.
const CLOCK_STEP: Nanos = 100 * MILLISECOND;

/// When a profile began, on both clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Start {
    pub monotonic: Nanos,
    pub unix: Nanos,
}

impl Start {
    /// For a recent reading of the monotonic clock.
    pub fn at(monotonic: Nanos) -> Self {
        let unix = os::unix_time().saturating_sub(os::now() - monotonic);
        Self { monotonic, unix }
    }

    /// The start of the next period. Periods meet exactly on both clocks, so that merging them
    /// loses nothing, unless the wall clock has been set.
    pub fn followed_by(self, next: Self) -> Self {
        let unix = self.unix + (next.monotonic - self.monotonic);
        if unix.abs_diff(next.unix) < CLOCK_STEP {
            Self { unix, ..next }
        } else {
            next
        }
    }
}

/// What a profile has beside its samples and stacks.
pub struct Header {
    pub mode: Mode,
    pub interval: Nanos,
    pub start: Start,
    pub end: Nanos,
    pub roots: Roots,
    pub vm: Option<Vm>,
    pub marker_schemas: Vec<Datum>,
    /// The hooks' counter tracks, on the monotonic clock.
    pub counters: Vec<Datum>,
    /// Earlier readings of the counters are summed into a first one.
    pub counters_start: Option<Nanos>,
    pub caveats: Vec<String>,
    pub has_bursts: bool,
    /// The collector has recorded a request, in an earlier period.
    pub serves: bool,
}

/// A finished profile, and what its collector must know of how it was recorded.
pub struct Reading {
    pub profile: Profile,
    pub used_safepoints: bool,
    pub failure: Option<String>,
}

#[derive(Clone, Default)]
pub struct Recording {
    pub threads: Vec<Thread>,
    pub counts: Counts,
    /// How many objects each [`crate::profile::Allocation`] stands for.
    pub scale: f64,
    /// What the samples' ids stand for.
    pub labels: LabelSets,
    /// The object ids of the profiler's own threads.
    pub own_threads: FxHashSet<u64>,
    /// Some stacks were taken at safe points.
    pub used_safepoints: bool,
    pub memory: Option<MemoryAccount>,
    pub workers: Option<Workers>,
    /// No thread was left out by a filter.
    pub has_every_thread: bool,
    /// Why the recording is incomplete, if it is.
    pub failure: Option<String>,
}

impl Recording {
    /// Appends what the same collector recorded next, with the same stack table.
    pub fn absorb(&mut self, mut later: Self) {
        if self.threads.is_empty() {
            *self = later;
            return;
        }
        let known = self.indexes_by_object_id();
        move_labels(
            &mut later.threads,
            |id| later.labels[id].clone(),
            &mut self.labels,
        );
        for thread in later.threads {
            match known.get(&thread.identity.object_id) {
                Some(&index) => self.threads[index].absorb(thread),
                None => memory::push(
                    &mut self.threads,
                    Thread {
                        is_start: false,
                        ..thread
                    },
                ),
            }
        }
        self.counts.add(&later.counts);
        self.own_threads.extend(later.own_threads);
        self.used_safepoints |= later.used_safepoints;
        self.failure = self.failure.take().or(later.failure);
    }

    /// Takes the sets that its samples' ids stand for.
    pub fn keep_labels(&mut self, set: impl Fn(LabelsId) -> LabelSet) {
        move_labels(&mut self.threads, set, &mut self.labels);
    }

    /// A copy, or an unwind for lack of memory.
    pub fn copy(&self) -> Self {
        memory::require(self.threads.iter().map(Thread::memory).sum());
        self.clone()
    }

    /// `markers` are the program's, each with its thread's object id. A marker whose thread isn't
    /// in the profile goes to the first thread.
    pub fn finish(
        mut self,
        header: Header,
        markers: Vec<(u64, Marker)>,
        stacks: Arc<StackTable>,
    ) -> Reading {
        let (pid, id, start) = (std::process::id(), process_id(), header.start.monotonic);
        self.drop_own_waits();
        if self.threads.is_empty() {
            self.threads.push(Thread::only("not recorded"));
        }
        for thread in &mut self.threads {
            (thread.pid, thread.process_id, thread.scale) = (pid, id, self.scale);
            thread.serves = header.serves;
            thread.started_at = thread.started_at.max(start);
        }
        // Viewers and callers expect a main thread, so without one the first stands in.
        if !self.threads.iter().any(|thread| thread.identity.is_main) {
            self.threads[0].identity.is_main = true;
        }
        let indexes = self.indexes_by_object_id();
        for (object_id, marker) in markers {
            let index = indexes.get(&object_id).copied().unwrap_or(0);
            memory::push(&mut self.threads[index].markers, marker);
        }

        let counter = |track| {
            let process = Process { pid, id };
            let whole = Counter { process, track }.later_by(-(start as i64));
            match header.counters_start {
                Some(time) => whole.within(time as i64 - start as i64, Nanos::MAX),
                None => whole,
            }
        };
        let incomplete = self
            .failure
            .iter()
            .map(|cause| format!("the profile is incomplete: {cause}"));
        let meta = Meta {
            mode: header.mode,
            interval: header.interval,
            period: header.interval,
            pid,
            started_at: start,
            stopped_at: header.end,
            unix_started_at: header.start.unix,
            lacks_times: false,
            has_bursts: header.has_bursts,
            memory: self.memory,
            workers: self.workers,
            has_every_thread: self.has_every_thread,
            filters: Vec::new(),
            flags: Vec::new(),
            caveats: incomplete
                .chain(self.labels.caveat())
                .chain(header.caveats)
                .collect(),
            vm: header.vm,
            roots: header.roots,
            marker_schemas: header.marker_schemas,
            counters: header.counters.into_iter().map(counter).collect(),
        };
        let mut profile = Profile {
            meta,
            counts: self.counts,
            stacks,
            threads: self.threads,
            labels: self.labels.into(),
            whole: None,
        };
        profile.find_program();
        Reading {
            profile,
            used_safepoints: self.used_safepoints,
            failure: self.failure,
        }
    }

    /// The profiler's own threads cost the program the time that they run, so that is kept. Their
    /// waits would be mistaken for the program's.
    fn drop_own_waits(&mut self) {
        self.threads.retain_mut(|thread| {
            if thread.is_start || !self.own_threads.contains(&thread.identity.object_id) {
                return true;
            }
            thread.samples.retain(|sample| sample.state.uses_cpu());
            thread.markers.retain(|marker| {
                matches!(
                    marker.detail,
                    Detail::User(_) | Detail::GcPause(_) | Detail::GcPhase(_)
                )
            });
            thread.spans.retain(|span| {
                matches!(
                    span.kind,
                    SpanKind::CpuWait { .. } | SpanKind::Throttled { .. }
                )
            });
            !(thread.samples.is_empty() && thread.allocations.is_empty())
        });
    }

    fn indexes_by_object_id(&self) -> FxHashMap<u64, usize> {
        self.threads
            .iter()
            .enumerate()
            .map(|(index, thread)| (thread.identity.object_id, index))
            .collect()
    }
}

fn move_labels(threads: &mut [Thread], set: impl Fn(LabelsId) -> LabelSet, table: &mut LabelSets) {
    let mut ids = FxHashMap::default();
    for thread in threads {
        thread.relabel(|id| *ids.entry(id).or_insert_with(|| table.id(set(id))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Sample, State};
    use crate::stack_table::StackId;

    fn thread(object_id: u64, states: &[State]) -> Thread {
        let sample = |&state| Sample {
            state,
            ..Sample::running(0, 1, StackId(0))
        };
        let mut thread = Thread {
            samples: states.iter().map(sample).collect(),
            ..Thread::default()
        };
        thread.identity.object_id = object_id;
        thread
    }

    fn finish(recording: Recording, markers: Vec<(u64, Marker)>) -> Vec<Thread> {
        let header = Header {
            vm: None,
            mode: Mode::Wall,
            interval: 1,
            start: Start {
                monotonic: 0,
                unix: 0,
            },
            end: 9,
            roots: Roots::default(),
            marker_schemas: Vec::new(),
            counters: Vec::new(),
            counters_start: None,
            caveats: Vec::new(),
            has_bursts: false,
            serves: false,
        };
        recording
            .finish(header, markers, Arc::default())
            .profile
            .threads
    }

    #[test]
    fn the_profilers_own_threads_keep_only_their_running_time() {
        let both = [State::Running, State::Blocked];
        let recording = Recording {
            threads: vec![
                thread(1, &both),
                thread(2, &both),
                thread(3, &[State::Blocked]),
            ],
            own_threads: FxHashSet::from_iter([2, 3]),
            ..Recording::default()
        };
        let counts = Vec::from_iter(
            finish(recording, Vec::new())
                .iter()
                .map(|thread| thread.samples.len()),
        );
        assert_eq!(counts, [2, 1]);
    }

    #[test]
    fn the_first_thread_stands_in_for_missing_ones() {
        let recording = Recording {
            threads: vec![thread(1, &[]), thread(2, &[])],
            ..Recording::default()
        };
        let markers = [2, 2, 7].map(|id| (id, Marker::instant(0, Detail::ThreadStarted)));
        let threads = finish(recording, markers.into());
        let facts = Vec::from_iter(
            threads
                .iter()
                .map(|thread| (thread.identity.is_main, thread.markers.len())),
        );
        assert_eq!(facts, [(true, 1), (false, 2)]);
    }

    #[test]
    fn periods_meet_on_the_wall_clock_unless_it_was_set() {
        let first = Start {
            monotonic: 10,
            unix: 1000,
        };
        let next = |unix| {
            first
                .followed_by(Start {
                    monotonic: 30,
                    unix,
                })
                .unix
        };
        assert_eq!([next(1023), next(5 * CLOCK_STEP)], [1020, 5 * CLOCK_STEP]);
    }
}
