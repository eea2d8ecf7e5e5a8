//! Charges each wait for the GVL to the samples of whoever held it meanwhile.
//!
//! A hold gets the time for which it overlaps other threads' waits: its overlap with all of the
//! process's waits, less that with its own thread's. The cost is O(n log n) in the samples, however
//! many threads wait at once.

use super::Filter;
use super::overlap::{Interval, weighted_overlaps};
use crate::memory::{self, Grow};
use crate::profile::{self, LabelsId, Profile, Sample, State, Thread};
use crate::sort;
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// One, in the fixed point in which a wait's scale and the blame are counted.
const ONE: i128 = 1 << 60;

/// How many of the holds that began before a wait may be blamed for it. One thread has the GVL at a
/// time, so an earlier one that seems to last into the wait has only been estimated too long.
const EARLIER_HOLDS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Holder {
    /// An index into [`Profile::everyone`].
    pub thread: usize,
    pub stack: StackId,
    pub labels: LabelsId,
}

/// Seconds, largest first. None is time with no holder in the profile: a hand-over, or a thread
/// that wasn't recorded.
pub type Blame = Vec<(Option<Holder>, f64)>;

/// Nanoseconds since the profile's start.
type Span = Range<i64>;

struct Hold {
    span: Span,
    holder: Holder,
    /// Its position among the process's holds, by their starts.
    position: i64,
}

struct Wait {
    span: Span,
    /// The index of its thread, and its labels.
    waiter: (usize, LabelsId),
    /// The position of the first hold that may be blamed for it.
    first_hold: i64,
    /// What a nanosecond of overlap with it counts for.
    scale: i128,
}

/// When one thread held the GVL, and when it waited for it.
#[derive(Default)]
struct Activity {
    holds: Vec<Hold>,
    waits: Vec<Wait>,
}

/// By the thread's object id.
type Process = BTreeMap<u64, Activity>;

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
    for mut process in activity_by_process(profile, filter).into_values() {
        number_holds(&mut process);
        charge(None, scale_waits(&mut process, profile.meta.period.into()));
        let shares = overlaps_with_others(
            &process,
            |thread| {
                thread
                    .waits
                    .iter()
                    .map(|wait| (interval(&wait.span, wait.first_hold), wait.scale))
            },
            |thread| {
                thread
                    .holds
                    .iter()
                    .map(|hold| interval(&hold.span, hold.position))
            },
        );
        let holds = process.values().flat_map(|thread| &thread.holds);
        for (hold, share) in holds.zip(shares) {
            charge(Some(hold.holder), share);
        }
    }
    let in_seconds = |(holder, sum)| (holder, sum as f64 / ONE as f64 / 1e9);
    let mut blame = memory::collect(sums.into_iter().map(in_seconds));
    sort::by(&mut blame, |a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    blame
}

/// A part of one wait for the GVL, and who is blamed for it.
pub struct BlamedPart {
    /// An index into the profile's threads.
    pub thread: usize,
    pub labels: LabelsId,
    /// Nanoseconds since the profile's start.
    pub span: Range<i64>,
    pub holder: Option<Holder>,
    pub nanoseconds: f64,
}

/// The same blame, wait by wait. If that comes to more than `most` parts, an even sample of each
/// wait's holds stands for them all, and this returns false.
pub fn blame_each_wait(profile: &Profile, most: usize, mut take: impl FnMut(BlamedPart)) -> bool {
    let mut processes = activity_by_process(profile, &Filter::default());
    let (most, mut is_exact) = (most / processes.len().max(1), true);
    for process in processes.values_mut() {
        number_holds(process);
        scale_waits(process, profile.meta.period.into());
        let of_threads = process
            .iter()
            .flat_map(|(id, it)| it.holds.iter().map(move |it| (id, it)));
        let mut holds = memory::collect(of_threads);
        holds.sort_unstable_by_key(|(_, hold)| hold.position);
        let during = |wait: &Wait| {
            let end = holds.partition_point(|(_, hold)| hold.span.start < wait.span.end);
            &holds[(wait.first_hold as usize).min(end)..end]
        };
        let waits =
            || (process.iter()).flat_map(|(id, it)| it.waits.iter().map(move |it| (id, it)));
        let count: usize = waits().map(|(_, wait)| during(wait).len()).sum();
        let stride = count.div_ceil(most.max(1)).max(1);
        is_exact &= stride == 1;
        for (number, (own, wait)) in waits().enumerate() {
            let holds = during(wait);
            let picked = holds.iter().skip(number % stride.min(holds.len()).max(1));
            let others = picked.step_by(stride).filter(|(id, _)| *id != own);
            split_wait(wait, others.map(|&(_, hold)| hold), stride > 1, &mut take);
        }
    }
    is_exact
}

fn split_wait<'a>(
    wait: &Wait,
    holds: impl Iterator<Item = &'a Hold> + Clone,
    is_sampled: bool,
    take: &mut impl FnMut(BlamedPart),
) {
    let overlap =
        |hold: &Hold| hold.span.start.max(wait.span.start)..hold.span.end.min(wait.span.end);
    let length = |span: &Span| (span.end as f64 - span.start as f64).max(0.0);
    let covered: f64 = holds.clone().map(|hold| length(&overlap(hold))).sum();
    let scale = match is_sampled && covered > 0.0 {
        true => length(&wait.span) / covered,
        false => wait.scale as f64 / ONE as f64,
    };
    let part = |span, holder, nanoseconds| BlamedPart {
        thread: wait.waiter.0,
        labels: wait.waiter.1,
        span,
        holder,
        nanoseconds,
    };
    for hold in holds.filter(|hold| !overlap(hold).is_empty()) {
        take(part(
            overlap(hold),
            Some(hold.holder),
            scale * length(&overlap(hold)),
        ));
    }
    let unexplained = length(&wait.span) - scale * covered;
    if unexplained >= 1.0 {
        take(part(wait.span.clone(), None, unexplained));
    }
}

/// By process id. A process without waits is left out.
fn activity_by_process(profile: &Profile, filter: &Filter) -> BTreeMap<profile::Process, Process> {
    let (keeps_thread, keeps) = (filter.threads(), filter.samples(profile));
    let mut processes = BTreeMap::<_, Process>::new();
    let threads = profile.threads.iter().enumerate();
    for (index, thread) in threads.filter(|(_, thread)| keeps_thread(thread)) {
        for (span, sample) in spans(profile, thread) {
            if sample.state == State::GvlWait && keeps(sample.stack, sample.labels) {
                let threads = processes.entry(thread.process()).or_default();
                let activity = threads.entry(thread.identity.object_id).or_default();
                let wait = Wait {
                    span,
                    waiter: (index, sample.labels),
                    first_hold: 0,
                    scale: ONE,
                };
                memory::push(&mut activity.waits, wait);
            }
        }
    }
    for (index, thread) in profile.everyone().iter().enumerate() {
        let Some(threads) = processes.get_mut(&thread.process()) else {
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
            Hold {
                span,
                holder,
                position: 0,
            }
        };
        memory::extend(&mut activity.holds, holds.map(with_holder));
    }
    processes
}

/// Sets each hold's `position`, and each wait's `first_hold`.
fn number_holds(process: &mut Process) {
    let mut holds = memory::collect(process.values_mut().flat_map(|thread| &mut thread.holds));
    memory::require(size_of_val(&*holds));
    holds.sort_by_key(|hold| (hold.span.start, hold.holder.thread));
    for (position, hold) in (0..).zip(&mut holds) {
        hold.position = position;
    }
    let starts = memory::collect(holds.into_iter().map(|hold| hold.span.start));
    for wait in process.values_mut().flat_map(|thread| &mut thread.waits) {
        let earlier = starts.partition_point(|&start| start < wait.span.start);
        wait.first_hold = earlier.saturating_sub(EARLIER_HOLDS) as i64;
    }
}

/// Samples don't tile time exactly, so a wait's overlaps are scaled to add up to its length. If
/// they cover too little of it, they aren't scaled, and the rest has no holder.
/// Returns the sum of those remainders.
fn scale_waits(process: &mut Process, period: i128) -> i128 {
    // A wait is paired with the holds from its first on, so the ranks run backwards.
    let covered = overlaps_with_others(
        process,
        |thread| {
            thread
                .holds
                .iter()
                .map(|hold| (interval(&hold.span, -hold.position), 1))
        },
        |thread| {
            thread
                .waits
                .iter()
                .map(|wait| interval(&wait.span, -wait.first_hold))
        },
    );
    let waits = process.values_mut().flat_map(|thread| &mut thread.waits);
    let mut unexplained = 0i128;
    for (wait, covered) in waits.zip(covered) {
        let length = i128::from(wait.span.end) - i128::from(wait.span.start);
        if covered > 0 && length - covered <= (length / 2).max(2 * period) {
            wait.scale = length * ONE / covered;
        } else {
            unexplained = unexplained.saturating_add((length - covered) * ONE);
        }
    }
    unexplained
}

/// For each thread's queries in turn, the weighted overlap with the other threads' intervals.
fn overlaps_with_others<'a, I, Q>(
    process: &'a Process,
    intervals: impl Fn(&'a Activity) -> I,
    queries: impl Fn(&'a Activity) -> Q,
) -> Vec<i128>
where
    I: Iterator<Item = (Interval, i128)>,
    Q: Iterator<Item = Interval>,
{
    let threads = || process.values();
    let mut sums = weighted_overlaps(threads().flat_map(&intervals), threads().flat_map(&queries));
    let own = threads().flat_map(|thread| weighted_overlaps(intervals(thread), queries(thread)));
    for (sum, own) in sums.iter_mut().zip(own) {
        *sum = sum.wrapping_sub(own);
    }
    sums
}

fn interval(span: &Span, rank: i64) -> Interval {
    let span = span.clone();
    Interval { span, rank }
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
