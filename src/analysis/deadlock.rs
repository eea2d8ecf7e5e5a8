//! Finds cycles of locks: at one tick, each one's holder was waiting for the next.

use super::Holder;
use super::wait_kind::WaitKinds;
use super::waits::{Hold, Key, holds};
use crate::Nanos;
use crate::memory::{self, Grow};
use crate::profile::{Meta, Profile, SpanKind};
use crate::sort;
use rustc_hash::FxHashMap;

/// The most locks in a cycle that is looked for.
const LONGEST_CYCLE: usize = 64;

#[derive(Default)]
pub struct Deadlock {
    /// Each waits for a lock that the next has, and the last for the first's.
    pub parties: Vec<Holder>,
    pub seconds: f64,
    /// It hadn't been broken when the profile ended.
    pub goes_on: bool,
    pub(super) end: Nanos,
}

impl Deadlock {
    pub(super) fn outlasts(end: Nanos, meta: &Meta) -> bool {
        end >= (meta.stopped_at).saturating_sub(meta.period.saturating_mul(2))
    }
}

/// The longest first.
pub fn deadlocks(profile: &Profile) -> Vec<Deadlock> {
    let kinds = WaitKinds::new(profile);
    let with_awaited = |hold: Hold<'_>| match hold.span.kind {
        SpanKind::Holds {
            resource,
            awaits: Some(lock),
            ..
        } if resource.capacity == 1
            && lock.capacity == 1
            && kinds.of(hold.holder.stack).has_holders() =>
        {
            Some(Edge {
                held: hold.key,
                awaited: (hold.key.0, lock.id),
                start: hold.span.start,
                end: hold.span.end,
                holder: hold.holder,
            })
        }
        _ => None,
    };
    let mut edges = memory::collect(holds(profile).into_iter().filter_map(with_awaited));
    edges.sort_unstable_by_key(|edge| (edge.start, edge.held));

    // By its parties: how long a cycle lasted, and when it last ended.
    let mut cycles = FxHashMap::<Vec<Holder>, (f64, Nanos)>::default();
    let mut latest = FxHashMap::<Key, &Edge>::default();
    for edge in &edges {
        latest.make_room(1);
        latest.insert(edge.held, edge);
        let next = |from: &&Edge| {
            latest
                .get(&from.awaited)
                .copied()
                .filter(|to| to.end > edge.start)
        };
        let path = Vec::from_iter(std::iter::successors(Some(edge), next).take(LONGEST_CYCLE));
        let Some(last) = path.iter().position(|step| step.awaited == edge.held) else {
            continue;
        };
        let end = path[..=last]
            .iter()
            .map(|step| step.end)
            .min()
            .unwrap_or(edge.end);
        let mut parties = Vec::from_iter(path[..=last].iter().map(|step| step.holder));
        let first = (0..parties.len()).min_by_key(|&index| parties[index]);
        parties.rotate_left(first.unwrap_or(0));
        cycles.make_room(1);
        let (seconds, ended) = cycles.entry(parties).or_default();
        (*seconds, *ended) = (
            *seconds + end.saturating_sub(edge.start) as f64 / 1e9,
            end.max(*ended),
        );
    }

    let deadlock = |(parties, (seconds, end))| Deadlock {
        parties,
        seconds,
        goes_on: Deadlock::outlasts(end, &profile.meta),
        end,
    };
    let mut found = memory::collect(cycles.into_iter().map(deadlock));
    sort::by(&mut found, |a, b| {
        b.seconds
            .total_cmp(&a.seconds)
            .then(a.parties.cmp(&b.parties))
    });
    found
}

/// A holder of one lock that was waiting for another.
struct Edge {
    held: Key,
    awaited: Key,
    start: Nanos,
    end: Nanos,
    holder: Holder,
}
