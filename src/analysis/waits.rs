//! Every wait that isn't idle, by where it was, with what the holders of its lock or pool were
//! doing meanwhile.
//!
//! A wait is looked at in each of its ticks, and the tick's time goes to the holders in that same
//! tick. If there are too many ticks, an even sample of them stands for the rest.

use super::idle::Idleness;
use super::{Filter, Holder, WaitKind};
use crate::Nanos;
use crate::memory::{self, Grow};
use crate::profile::{LabelsId, Process, Profile, Resource, Span, SpanKind, State};
use crate::sort;
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;

/// How many instants are looked at, over all waits, and at the least for each.
const PROBE_BUDGET: usize = 500_000;
const LEAST_PROBES: usize = 16;

pub struct Wait {
    pub kind: WaitKind,
    pub stack: StackId,
    pub labels: LabelsId,
    pub seconds: f64,
    /// The part of that in suspended fibers.
    pub in_fibers: f64,
    /// Largest first. What they leave of `seconds` has no known holder.
    pub holders: Vec<(Holder, State, f64)>,
    /// The size of its pool, or zero.
    pub capacity: u32,
}

/// A lock or a pool, by its process and its id.
pub(super) type Key = (Process, u64);

/// A stretch in which one of the waits was for a known resource.
struct Awaited {
    key: Key,
    thread: usize,
    start: Nanos,
    length: Nanos,
}

struct Probe {
    key: Key,
    thread: usize,
    time: Nanos,
    wait: usize,
    seconds: f64,
}

/// A part of a wait, around one instant, and who was in its way.
pub struct HeldPart {
    /// An index into the profile's threads.
    pub thread: usize,
    pub stack: StackId,
    pub labels: LabelsId,
    pub time: Nanos,
    pub holder: Holder,
    pub state: State,
    pub seconds: f64,
}

/// Those that pass the filter, largest first.
pub fn waits(profile: &Profile, filter: &Filter) -> Vec<Wait> {
    waits_in_parts(profile, filter, drop)
}

/// The same, and `take` gets each part that has a holder, in order of time for each resource.
pub fn waits_in_parts(profile: &Profile, filter: &Filter, take: impl FnMut(HeldPart)) -> Vec<Wait> {
    let (idleness, keeps_thread, keeps) = (
        Idleness::new(profile),
        filter.threads(),
        filter.samples(profile),
    );
    let threads = || (profile.threads.iter().enumerate()).filter(|(_, it)| keeps_thread(it));
    let (mut waits, mut indexes) = (Vec::<Wait>::new(), FxHashMap::default());
    let mut add = |stack, labels, seconds: f64, is_fiber: bool| {
        indexes.make_room(1);
        waits.make_room(1);
        let index = *indexes.entry((stack, labels)).or_insert(waits.len());
        if index == waits.len() {
            waits.push(Wait::new(idleness.kinds.of(stack), stack, labels));
        }
        waits[index].seconds += seconds;
        waits[index].in_fibers += if is_fiber { seconds } else { 0.0 };
    };
    for (_, thread) in threads() {
        let is_idle = idleness.of_thread(thread);
        for sample in thread
            .samples
            .iter()
            .filter(|sample| sample.state == State::Blocked)
        {
            if keeps(sample.stack, sample.labels) && !is_idle(sample) {
                let seconds = sample.weight as f64 * profile.meta.interval as f64 / 1e9;
                add(sample.stack, sample.labels, seconds, false);
            }
        }
        for span in &thread.spans {
            if let (SpanKind::FibersWaited { total: total @ 1.. }, Some(stack)) =
                (span.kind, span.stack)
                && keeps(stack, span.labels)
                && !idleness.of_fiber(thread, stack, span.labels)
            {
                add(stack, span.labels, total as f64 / 1e9, true);
            }
        }
    }

    let mut awaited = memory::collect(waits.iter().map(|_| Vec::new()));
    for (thread, process, span) in threads()
        .flat_map(|(index, it)| it.spans.iter().map(move |span| (index, it.process(), span)))
    {
        if let (SpanKind::Awaits(resource), Some(stack)) = (span.kind, span.stack)
            && let Some(&index) = indexes.get(&(stack, span.labels))
            && waits[index].kind.has_holders()
        {
            let (key, start, length) = ((process, resource.id), span.start, span.length());
            memory::push(
                &mut awaited[index],
                Awaited {
                    key,
                    thread,
                    start,
                    length,
                },
            );
            if waits[index].kind == WaitKind::Pool {
                waits[index].capacity = waits[index].capacity.max(resource.capacity);
            }
        }
    }
    charge_holders(
        profile,
        probes(&waits, &awaited, profile.meta.interval),
        &mut waits,
        take,
    );
    sort::descending(&mut waits, |row| row.seconds);
    waits
}

impl Wait {
    pub(super) fn new(kind: WaitKind, stack: StackId, labels: LabelsId) -> Self {
        Self {
            kind,
            stack,
            labels,
            seconds: 0.0,
            in_fibers: 0.0,
            holders: Vec::new(),
            capacity: 0,
        }
    }
}

/// In order of resource, and then of time.
fn probes(waits: &[Wait], awaited: &[Vec<Awaited>], interval: Nanos) -> Vec<Probe> {
    let count = awaited
        .iter()
        .filter(|stretches| !stretches.is_empty())
        .count();
    let most = (PROBE_BUDGET / count.max(1)).max(LEAST_PROBES) as f64;
    let (mut probes, mut random) = (Vec::new(), fastrand::Rng::with_seed(1));
    for (wait, stretches) in awaited.iter().enumerate() {
        let whole: f64 = stretches.iter().map(|stretch| stretch.length as f64).sum();
        let steps = (whole / interval as f64).round().min(most);
        let seconds = (whole / 1e9).min(waits[wait].seconds) / steps;
        // One falls in each step of the stretches, laid end to end.
        let mut offsets = (0..steps as usize)
            .map(|step| (step as f64 + random.f64()) * whole / steps)
            .peekable();
        let mut passed = 0.0;
        for &Awaited {
            key,
            thread,
            start,
            length,
        } in stretches
        {
            while let Some(offset) = offsets.next_if(|&offset| offset < passed + length as f64) {
                let time = start.saturating_add((offset - passed) as Nanos);
                memory::push(
                    &mut probes,
                    Probe {
                        key,
                        thread,
                        time,
                        wait,
                        seconds,
                    },
                );
            }
            passed += length as f64;
        }
    }
    probes.sort_unstable_by_key(|probe| (probe.key, probe.time, probe.wait));
    probes
}

/// A span in which a thread held a resource, or was next for it.
pub(super) struct Hold<'a> {
    pub key: Key,
    pub span: &'a Span,
    pub holder: Holder,
    resource: Resource,
    state: State,
}

/// In order of resource, and then of start.
pub(super) fn holds(profile: &Profile) -> Vec<Hold<'_>> {
    let of_threads = profile
        .everyone()
        .iter()
        .enumerate()
        .flat_map(|(index, thread)| {
            thread.spans.iter().filter_map(move |span| {
                let (resource, state) = match span.kind {
                    SpanKind::Holds {
                        resource, state, ..
                    } => (resource, state),
                    SpanKind::IsNextFor(resource) => (resource, State::GvlWait),
                    _ => return None,
                };
                let holder = Holder {
                    thread: index,
                    stack: span.stack?,
                    labels: span.labels,
                };
                Some(Hold {
                    key: (thread.process(), resource.id),
                    span,
                    holder,
                    resource,
                    state,
                })
            })
        });
    let mut holds = memory::collect(of_threads);
    holds.sort_unstable_by_key(|hold| (hold.key, hold.span.start, hold.holder));
    holds
}

/// Each of a pool's connections has an equal share. One that is free goes to whoever is next.
fn charge_holders(
    profile: &Profile,
    probes: Vec<Probe>,
    waits: &mut [Wait],
    mut take: impl FnMut(HeldPart),
) {
    let holds = holds(profile);
    let (mut coming, mut active) = (holds.iter().peekable(), Vec::<&Hold>::new());
    let mut sums = FxHashMap::<_, f64>::default();
    for Probe {
        key,
        thread,
        time,
        wait,
        seconds,
    } in probes
    {
        let is_active = |hold: &&Hold| hold.key == key && hold.span.end > time;
        active.retain(is_active);
        while let Some(hold) = coming.next_if(|hold| (hold.key, hold.span.start) <= (key, time)) {
            memory::extend(&mut active, Some(hold).filter(is_active));
        }
        let capacity = active
            .iter()
            .map(|hold| hold.resource.capacity)
            .max()
            .unwrap_or(0)
            .max(1);
        let is_next = |hold: &&&Hold| matches!(hold.span.kind, SpanKind::IsNextFor(_));
        let in_order = active
            .iter()
            .filter(|hold| !is_next(hold))
            .chain(active.iter().filter(is_next));
        for hold in in_order.take(capacity as usize) {
            sums.make_room(1);
            let (holder, state, seconds) = (hold.holder, hold.state, seconds / f64::from(capacity));
            *sums.entry((wait, holder, state)).or_default() += seconds;
            let Wait { stack, labels, .. } = waits[wait];
            take(HeldPart {
                thread,
                stack,
                labels,
                time,
                holder,
                state,
                seconds,
            });
        }
    }
    for ((wait, holder, state), seconds) in sums {
        memory::push(&mut waits[wait].holders, (holder, state, seconds));
    }
    for wait in waits {
        sort::by(&mut wait.holders, |a, b| {
            b.2.total_cmp(&a.2).then((a.0, a.1).cmp(&(b.0, b.1)))
        });
    }
}
