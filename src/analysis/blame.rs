//! Charges each wait for the GVL to the samples of whoever held it meanwhile.
//!
//! A hold gets the time for which it overlaps another thread's waits. Each overlap is an integral
//! over all of the process's threads, less that over the thread's own, so the cost is O(n log n) in
//! the samples, however many threads wait at once.

use super::Filter;
use super::step_function::StepFunction;
use crate::memory::{self, Grow};
use crate::profile::{LabelsId, Profile, Sample, State, Thread};
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// One, in the fixed point in which a wait's scale and the blame are counted.
const ONE: i128 = 1 << 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Holder {
    /// An index into [`Profile::everyone`].
    pub thread: usize,
    pub stack: StackId,
    pub labels: LabelsId,
}

/// Seconds, largest first. None stands for a thread that isn't in the profile.
pub type Blame = Vec<(Option<Holder>, f64)>;

/// Nanoseconds since the profile's start.
type Span = Range<i64>;

/// When one thread held the GVL, and when it waited for it.
#[derive(Default)]
struct Activity {
    holds: Vec<(Span, Holder)>,
    /// Each has a scale: what a nanosecond of overlap with it counts for.
    waits: Vec<(Span, i128)>,
}

impl Activity {
    fn holds(&self) -> impl Iterator<Item = (&Span, i128)> + Clone {
        self.holds.iter().map(|(span, _)| (span, 1))
    }

    fn waits(&self) -> impl Iterator<Item = (&Span, i128)> + Clone {
        self.waits.iter().map(|(span, scale)| (span, *scale))
    }
}

/// For the waits that pass the filter.
pub fn gvl_blame(profile: &Profile, filter: &Filter) -> Blame {
    let mut sums = FxHashMap::<Option<Holder>, i128>::default();
    let mut charge = |holder, amount: i128| {
        if amount > 0 {
            sums.make_room(1);
            let sum = sums.entry(holder).or_default();
            *sum = sum.saturating_add(amount);
        }
    };
    for mut threads in activity_by_process(profile, filter).into_values() {
        charge(None, scale_waits(&mut threads, profile.meta.period.into()));
        let all_waits = StepFunction::new(threads.values().flat_map(Activity::waits));
        for thread in threads.values() {
            let own_waits = StepFunction::new(thread.waits());
            for (span, holder) in &thread.holds {
                let own = own_waits.integral(span);
                charge(Some(*holder), all_waits.integral(span).wrapping_sub(own));
            }
        }
    }
    let in_seconds = |(holder, sum)| (holder, sum as f64 / ONE as f64 / 1e9);
    let mut blame = memory::collect(sums.into_iter().map(in_seconds));
    blame.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    blame
}

/// By process id, and then by the thread's object id. A process without waits is left out.
fn activity_by_process(
    profile: &Profile,
    filter: &Filter,
) -> BTreeMap<u32, BTreeMap<u64, Activity>> {
    let (keeps_thread, keeps) = (filter.threads(), filter.samples(profile));
    let mut processes = BTreeMap::<u32, BTreeMap<u64, Activity>>::new();
    for thread in profile.threads.iter().filter(|thread| keeps_thread(thread)) {
        for (span, sample) in spans(profile, thread) {
            if sample.state == State::Stalled && keeps(sample.stack, sample.labels) {
                let threads = processes.entry(thread.pid).or_default();
                let activity = threads.entry(thread.identity.object_id).or_default();
                memory::push(&mut activity.waits, (span, ONE));
            }
        }
    }
    for (index, thread) in profile.everyone().iter().enumerate() {
        let Some(threads) = processes.get_mut(&thread.pid) else {
            continue;
        };
        let activity = threads.entry(thread.identity.object_id).or_default();
        let holds = spans(profile, thread).filter(|(_, sample)| sample.state.holds_gvl());
        let with_holder = |(span, sample): (Span, &Sample)| {
            let holder = Holder {
                thread: index,
                stack: sample.stack,
                labels: sample.labels,
            };
            (span, holder)
        };
        memory::extend(&mut activity.holds, holds.map(with_holder));
    }
    processes
}

/// Samples don't tile time exactly, so a wait's overlaps are scaled to add up to its length. If
/// they cover too little of it, they aren't scaled, and the rest is blamed on a thread that isn't
/// in the profile. Returns the sum of those remainders.
fn scale_waits(threads: &mut BTreeMap<u64, Activity>, period: i128) -> i128 {
    let all_holds = StepFunction::new(threads.values().flat_map(Activity::holds));
    let mut unexplained = 0i128;
    for thread in threads.values_mut() {
        let own_holds = StepFunction::new(thread.holds());
        for (span, scale) in &mut thread.waits {
            let length = i128::from(span.end) - i128::from(span.start);
            let covered = all_holds.integral(span) - own_holds.integral(span);
            if covered > 0 && length - covered <= (length / 2).max(2 * period) {
                *scale = length * ONE / covered;
            } else {
                unexplained = unexplained.saturating_add((length - covered) * ONE);
            }
        }
    }
    unexplained
}

/// The time that each sample stands for. A running sample stands for the ticks up to its time. A
/// wait or a collection is one sample at its middle, or if it is longer, one near each end.
fn spans<'a>(profile: &Profile, thread: &'a Thread) -> impl Iterator<Item = (Span, &'a Sample)> {
    let (interval, half) = (
        profile.meta.interval as f64,
        profile.meta.period as f64 / 2.0,
    );
    let origin = profile.meta.started_at;
    let time = move |sample: &Sample| sample.time.saturating_sub(origin) as f64;
    let length = move |sample: &Sample| sample.weight as f64 * interval;
    let mut is_second = false;
    thread
        .samples
        .iter()
        .enumerate()
        .map(move |(index, sample)| {
            let is_pair = |next: &Sample| {
                let span = time(next) - time(sample) + 2.0 * half;
                (next.state, next.stack) == (sample.state, sample.stack)
                    && (span - (length(sample) + length(next))).abs() <= 4.0 * half
            };
            let is_first = !is_second
                && sample.state != State::Running
                && thread.samples.get(index + 1).is_some_and(is_pair);
            let from = if is_first {
                time(sample) - half
            } else if is_second || sample.state == State::Running {
                time(sample) + half - length(sample)
            } else {
                time(sample) - length(sample) / 2.0
            };
            is_second = is_first;
            let from = from as i64;
            (from..from.saturating_add(length(sample) as i64), sample)
        })
}
