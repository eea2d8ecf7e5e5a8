//! The load on whole processes, whatever the filter. Rules decide from these sums who is to blame
//! and what to change, so that a filter changes only a finding's cost.

use crate::Nanos;
use crate::analysis::{Filter, Holder, WaitKind, WaitKinds, WarmUp, gvl_blame};
use crate::memory::{self, Grow};
use crate::profile::{LabelsId, Process, Profile, Request, SpanKind, State, Thread};
use crate::rows::Sums;
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;
use std::ops::AddAssign;
use std::sync::Arc;

/// A request that computes for two of Ruby's time slices is heavy.
const HEAVY_REQUEST: Nanos = 200_000_000;
/// A fiber that keeps the event loop for one of those slices stalls the other fibers.
const STALL: Nanos = 100_000_000;

/// Who ran or waited: a set of labels, or for unlabelled work, a thread's object id.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Party {
    pub labels: LabelsId,
    thread: u64,
}

/// The heavy requests of one name, or the rest of that name.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Class {
    pub name: Arc<str>,
    pub labels: LabelsId,
    pub is_heavy: bool,
}

/// Sums of requests' records. The times are seconds.
#[derive(Clone, Copy, Default)]
pub struct Served {
    pub count: f64,
    pub seconds: f64,
    /// With the GVL and a CPU.
    pub computed: f64,
    pub cpu_wait: f64,
    pub gvl_wait: f64,
    pub lock_wait: f64,
    pub pool_wait: f64,
}

/// Sums of a party's samples, in seconds.
#[derive(Clone, Copy, Default)]
pub struct OnGvl {
    pub held: f64,
    /// The part of `held` that went to [`WarmUp`].
    pub warming: f64,
    pub waited: f64,
    /// The part of `waited` that delayed work, and not a timer or a worker bound for an empty queue.
    pub delayed: f64,
}

#[derive(Default)]
pub struct Load {
    pub classes: Sums<Class, Served>,
    pub parties: Sums<Party, OnGvl>,
    /// The seconds of all waits for the GVL, by who held it and where.
    pub blame: Sums<(Party, StackId), f64>,
    /// The seconds in which a fiber stalled its event loop.
    pub stalls: f64,
    /// By index into [`Profile::everyone`].
    threads: Vec<Worker>,
}

#[derive(Clone, Copy, Default)]
struct Worker {
    has_requests: bool,
    gvl_wait: f64,
}

impl Party {
    pub fn new(labels: LabelsId, thread: Option<&Thread>) -> Self {
        let thread = thread.filter(|_| labels == LabelsId::default());
        let thread = thread.map_or(0, |it| it.identity.object_id);
        Self { labels, thread }
    }

    pub fn of(holder: Holder, profile: &Profile) -> Self {
        Self::new(holder.labels, profile.everyone().get(holder.thread))
    }
}

impl Load {
    /// `blame` is that of the waits which pass the filter.
    pub(super) fn add(&mut self, part: &Profile, filter: &Filter, blame: &[(Option<Holder>, f64)]) {
        let whole = part.whole.as_deref().unwrap_or(part);
        let is_filtered = part.whole.is_some() || *filter != Filter::default();
        let unfiltered = is_filtered.then(|| gvl_blame(whole, &Filter::default()));
        let warm_up = WarmUp::new(&whole.stacks);
        for &(holder, seconds) in unfiltered.as_deref().unwrap_or(blame) {
            if let Some(holder) = holder.filter(|it| !warm_up.has(it.stack)) {
                *self.blame.at((Party::of(holder, whole), holder.stack)) += seconds;
            }
        }
        let count = whole.threads.len().max(self.threads.len());
        self.threads.make_room(count - self.threads.len());
        self.threads.resize(count, Worker::default());
        self.add_samples(whole, &warm_up);
        for (index, thread) in whole.threads.iter().enumerate() {
            self.threads[index].has_requests |= !thread.requests.is_empty();
            (thread.finished_requests()).for_each(|request| self.add_request(request));
            let spans = thread.spans.iter();
            let turns = spans.filter(|it| it.kind == SpanKind::EventLoopHeld);
            let stalls = turns.map(|it| it.length()).filter(|&it| it >= STALL);
            self.stalls += stalls.map(seconds).sum::<f64>();
        }
    }

    /// Every part has the requests that are unfinished so far, so only the last part's count.
    pub(super) fn finish(&mut self, last: &Profile) {
        let requests = last.everyone().iter().flat_map(|thread| &thread.requests);
        (requests.filter(|it| it.is_unfinished)).for_each(|request| self.add_request(request));
    }

    fn add_samples(&mut self, whole: &Profile, warm_up: &WarmUp) {
        let (kinds, mut known) = (WaitKinds::new(whole), FxHashMap::default());
        let mut is_at_work = |stack: StackId| {
            known.make_room(1);
            *known.entry(stack).or_insert_with(|| {
                whole.stacks[stack].parent.is_some()
                    && matches!(kinds.of(stack), WaitKind::Io | WaitKind::Other)
            })
        };
        for (thread, worker) in whole.threads.iter().zip(&mut self.threads) {
            for run in thread.samples.chunk_by(|a, b| a.labels == b.labels) {
                let sums = self.parties.at(Party::new(run[0].labels, Some(thread)));
                for sample in run {
                    let length = sample.weight as f64 * seconds(whole.meta.interval);
                    if sample.state.holds_gvl() {
                        sums.held += length;
                        sums.warming += f64::from(warm_up.has(sample.stack)) * length;
                    } else if sample.state == State::GvlWait {
                        let matters =
                            sample.labels != LabelsId::default() || is_at_work(sample.stack);
                        sums.waited += length;
                        sums.delayed += f64::from(matters) * length;
                        worker.gvl_wait += length;
                    }
                }
            }
        }
    }

    fn add_request(&mut self, request: &Request) {
        let (count, split) = (request.count(), &request.split);
        let computed = split.get("running").saturating_add(split.get("gc"));
        let total = |time: Nanos| count * seconds(time);
        *self.classes.at(Class {
            name: request.name.clone(),
            labels: request.labels,
            is_heavy: computed >= HEAVY_REQUEST,
        }) += Served {
            count,
            seconds: total(request.length()),
            computed: total(computed),
            cpu_wait: total(split.get("cpu_wait")),
            gvl_wait: total(split.get("gvl_wait")),
            lock_wait: total(request.waits.0[WaitKind::Lock as usize]),
            pool_wait: total(request.waits.0[WaitKind::Pool as usize]),
        };
    }

    /// The sums of the classes that are wanted.
    pub fn served(&self, is_wanted: impl Fn(&Class) -> bool) -> Served {
        let mut total = Served::default();
        let wanted = self.classes.iter().filter(|(class, _)| is_wanted(class));
        wanted.for_each(|(_, &served)| total += served);
        total
    }

    /// The most threads that one process had at once for its requests. Without requests, the threads
    /// that waited long for the GVL count.
    pub fn threads(&self, last: &Profile) -> u32 {
        let longest = (self.threads.iter().map(|it| it.gvl_wait)).fold(0.0, f64::max);
        let works = |worker: &Worker| match self.classes.values.is_empty() {
            true => worker.gvl_wait > longest / 10.0,
            false => worker.has_requests,
        };
        let workers = last.everyone().iter().zip(&self.threads);
        let lives = workers.filter(|it| works(it.1)).flat_map(|(thread, _)| {
            let end = thread.stopped_at.unwrap_or(Nanos::MAX);
            [(thread.started_at, 1), (end, -1)].map(|(time, step)| (thread.process(), time, step))
        });
        let mut steps: Vec<(Process, Nanos, i32)> = memory::collect(lives);
        steps.sort_unstable();
        let alive = steps.iter().scan(0, |alive, step| {
            *alive += step.2;
            Some(*alive)
        });
        alive.fold(1, i32::max).unsigned_abs()
    }
}

impl AddAssign for Served {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.seconds += other.seconds;
        self.computed += other.computed;
        self.cpu_wait += other.cpu_wait;
        self.gvl_wait += other.gvl_wait;
        self.lock_wait += other.lock_wait;
        self.pool_wait += other.pool_wait;
    }
}

fn seconds(time: Nanos) -> f64 {
    time as f64 / 1e9
}
