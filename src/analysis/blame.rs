//! Charges each wait for the GVL to the samples of whoever held it meanwhile.

use super::Filter;
use crate::profile::{LabelsId, Profile, Sample, State, Thread};
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Holder {
    /// An index into [`Profile::everyone`].
    pub thread: usize,
    pub stack: StackId,
    pub labels: LabelsId,
}

/// Seconds, largest first. None stands for a thread that isn't in the profile.
pub type Blame = Vec<(Option<Holder>, f64)>;

/// A sample's stretch of time, in nanoseconds since the profile's start.
struct Span<T> {
    from: f64,
    until: f64,
    of: T,
}

/// For the waits that pass the filter.
pub fn gvl_blame(profile: &Profile, filter: &Filter) -> Blame {
    let (keeps, interval) = (filter.samples(profile), profile.meta.interval as f64);
    let (mut holds, mut sums) = (
        FxHashMap::default(),
        FxHashMap::<Option<Holder>, f64>::default(),
    );
    for thread in profile
        .threads
        .iter()
        .filter(|thread| filter.keeps_thread(thread))
    {
        let is_wait = |span: &Span<&Sample>| {
            span.of.state == State::Stalled && keeps(span.of.stack, span.of.labels)
        };
        for wait in spans(profile, thread).filter(is_wait) {
            let holds: &Vec<_> = holds
                .entry(thread.pid)
                .or_insert_with(|| holds_in(profile, thread.pid));
            let first = holds
                .partition_point(|hold| hold.from < wait.from)
                .saturating_sub(2);
            let during = holds[first..]
                .iter()
                .take_while(|hold| hold.from < wait.until);
            let others = during.filter(|hold| {
                profile.everyone()[hold.of.thread].identity.object_id != thread.identity.object_id
            });
            let overlaps = others.map(|hold| {
                (
                    hold.of,
                    hold.until.min(wait.until) - hold.from.max(wait.from),
                )
            });
            let overlaps = overlaps.filter(|&(_, time)| time > 0.0);

            // Samples don't tile time exactly. What they leave of a wait is shared out, unless it is much.
            let (length, covered) = (
                wait.of.weight as f64 * interval,
                overlaps.clone().map(|(_, time)| time).sum::<f64>(),
            );
            let is_covered = covered > 0.0
                && length - covered <= (length / 2.0).max(2.0 * profile.meta.period as f64);
            let scale = if is_covered { length / covered } else { 1.0 };
            overlaps.for_each(|(holder, time)| {
                *sums.entry(Some(holder)).or_default() += time * scale / 1e9
            });
            if !is_covered {
                *sums.entry(None).or_default() += (length - covered) / 1e9;
            }
        }
    }
    let mut blame: Vec<_> = sums
        .into_iter()
        .filter(|&(_, seconds)| seconds > 0.0)
        .collect();
    blame.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    blame
}

/// A process's samples with the GVL, in order of time.
fn holds_in(profile: &Profile, pid: u32) -> Vec<Span<Holder>> {
    let mut holds = Vec::new();
    for (index, thread) in profile
        .everyone()
        .iter()
        .enumerate()
        .filter(|(_, thread)| thread.pid == pid)
    {
        for Span { from, until, of } in
            spans(profile, thread).filter(|span| span.of.state.holds_gvl())
        {
            holds.push(Span {
                from,
                until,
                of: Holder {
                    thread: index,
                    stack: of.stack,
                    labels: of.labels,
                },
            });
        }
    }
    holds.sort_by(|a, b| a.from.total_cmp(&b.from));
    holds
}

/// A running sample stands for the ticks up to its time. A wait or a collection is one sample at its
/// middle, or if it is longer, one near each end.
fn spans<'a>(profile: &Profile, thread: &'a Thread) -> impl Iterator<Item = Span<&'a Sample>> {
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
                let (span, both) = (
                    time(next) - time(sample) + 2.0 * half,
                    length(sample) + length(next),
                );
                (next.state, next.stack) == (sample.state, sample.stack)
                    && (span - both).abs() <= 4.0 * half
            };
            let is_first = !is_second
                && sample.state != State::Running
                && thread.samples.get(index + 1).is_some_and(is_pair);
            let from = match sample.state {
                _ if is_first => time(sample) - half,
                state if is_second || state == State::Running => {
                    time(sample) + half - length(sample)
                }
                _ => time(sample) - length(sample) / 2.0,
            };
            is_second = is_first;
            Span {
                from,
                until: from + length(sample),
                of: sample,
            }
        })
}
