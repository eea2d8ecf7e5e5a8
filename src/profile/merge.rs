//! Joins profiles, on one time axis and with one stack table.

use super::{Datum, LabelSets, Meta, Mode, Profile, Thread};
use crate::Nanos;
use crate::memory::{self, Grow};
use crate::stack_table::{Interner, StackId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::fmt::Debug;

/// Weights become multiples of the largest interval that divides everyone's, so none is rounded.
/// Times are aligned by the wall clock, since each machine has its own monotonic one.
pub fn merge(profiles: &[&Profile]) -> Result<Profile, String> {
    profiles
        .iter()
        .try_for_each(|other| profiles[0].meta.mode.check_mix(other.meta.mode))?;
    let mut ordered = profiles.to_vec();
    ordered.sort_by_key(|profile| profile.meta.unix_started_at);
    let first = *ordered.first().ok_or("there are no profiles to merge")?;

    let interval = ordered
        .iter()
        .fold(0, |common, profile| gcd(common, profile.meta.interval))
        .max(1);
    let unix_started_at = ordered
        .iter()
        .map(|profile| profile.meta.unix_started_at)
        .find(|&date| date > 0)
        .unwrap_or(0);
    let meta = Meta {
        interval,
        unix_started_at,
        counters: Vec::new(),
        ..first.meta.clone()
    };
    let mut merger = Merger {
        merged: Profile {
            meta,
            ..Profile::default()
        },
        ..Merger::default()
    };
    ordered.into_iter().for_each(|profile| merger.add(profile));

    merger
        .caveats
        .add_new(merger.labels.caveat().as_slice(), String::clone);
    merger.merged.meta.caveats = merger.caveats.items;
    merger.merged.meta.marker_schemas = merger.marker_schemas.items;
    merger.merged.meta.roots.gems = merger.gem_homes.items;
    let merged = Profile {
        stacks: merger.stacks.table().clone(),
        labels: merger.labels.into(),
        ..merger.merged
    };
    merged
        .has_sane_totals()
        .then_some(merged)
        .ok_or_else(|| "the merged totals are too large".into())
}

/// The same for one collector's periods, oldest first. The wall clock may have been set between two of them, so
/// they are aligned by their monotonic one, and dated by the last.
pub fn merge_periods(periods: &[&Profile]) -> Result<Profile, String> {
    let Some(last) = periods.last().map(|last| &last.meta) else {
        return merge(periods);
    };
    let mut redated: Vec<_> = periods.iter().copied().map(Cow::Borrowed).collect();
    for period in &mut redated {
        let date = last
            .unix_started_at
            .saturating_sub(last.started_at.saturating_sub(period.meta.started_at));
        if date != period.meta.unix_started_at {
            period.to_mut().meta.unix_started_at = date;
        }
    }
    merge(&Vec::from_iter(redated.iter().map(|period| &**period)))
}

impl Mode {
    /// Whether weights of the two modes may be added or compared.
    pub fn check_mix(self, other: Self) -> Result<(), String> {
        if self == other {
            return Ok(());
        }
        Err(format!(
            "a profile of {} can't be mixed with one of {}",
            self.subject(),
            other.subject()
        ))
    }
}

pub(crate) fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[derive(Default)]
struct Merger {
    merged: Profile,
    stacks: Interner,
    labels: LabelSets,
    caveats: Union<String>,
    marker_schemas: Union<Datum>,
    gem_homes: Union<String>,
    /// By process and object id: the thread's index, and where its last stretch ended.
    known: FxHashMap<(u32, u64), (usize, Nanos)>,
    object_ids: FxHashSet<u64>,
}

impl Merger {
    fn add(&mut self, profile: &Profile) {
        let (own, meta) = (&profile.meta, &mut self.merged.meta);
        // A profile with no date is put at the start.
        let delay = own.unix_started_at.saturating_sub(meta.unix_started_at);
        let started_at = meta.started_at.saturating_add(delay);
        let stopped_at = started_at.saturating_add(own.duration());
        meta.stopped_at = meta.stopped_at.max(stopped_at);
        meta.period = meta.period.max(own.period);
        meta.lacks_times |= own.lacks_times;
        meta.roots.fill_in(&own.roots);
        self.gem_homes.add_new(&own.roots.gems, String::clone);
        self.caveats.add_new(&own.caveats, String::clone);
        self.marker_schemas
            .add_new(&own.marker_schemas, Datum::clone);
        meta.counters.extend(
            own.counters
                .iter()
                .map(|counter| counter.clone().later_by(delay as i64)),
        );
        self.merged.counts.add(&profile.counts);

        let factor = if own.mode.is_timed() {
            own.interval / meta.interval
        } else {
            1
        };
        let ids = self.stacks.import(&profile.stacks);
        let labels: Vec<_> = profile
            .labels
            .all()
            .iter()
            .map(|set| self.labels.id(set.clone()))
            .collect();
        let shift = |time: Nanos| {
            time.saturating_add(started_at)
                .saturating_sub(own.started_at)
        };
        for thread in &profile.threads {
            let mut thread = moved(thread.clone(), &ids, factor, shift);
            thread.relabel(|id| labels[usize::from(id.0)]);
            self.add_thread(thread, stopped_at);
        }
    }

    /// A later stretch of a known thread is appended to it. Any other gets an object id of its own.
    fn add_thread(&mut self, mut thread: Thread, until: Nanos) {
        let (threads, key) = (
            &mut self.merged.threads,
            (thread.pid, thread.identity.object_id),
        );
        if let Some((index, ended)) = self.known.get_mut(&key)
            && let earlier = &mut threads[*index]
            && thread
                .samples
                .first()
                .map_or(thread.started_at, |sample| sample.time)
                >= *ended
            && (earlier.scale, &earlier.identity.name) == (thread.scale, &thread.identity.name)
            && thread.sites.is_empty()
        {
            thread.identity.object_id = earlier.identity.object_id;
            earlier.absorb(thread);
            *ended = until;
            return;
        }
        while !self.object_ids.insert(thread.identity.object_id) {
            thread.identity.object_id = thread
                .identity
                .object_id
                .wrapping_add(self.object_ids.len() as u64);
        }
        self.known.insert(key, (threads.len(), until));
        threads.push(thread);
    }
}

/// The items of several lists, less those that an earlier list had.
#[derive(Default)]
struct Union<T> {
    items: Vec<T>,
    /// Each item's debug text, since a [`Datum`] may hold floats and so has no hash.
    seen: FxHashSet<String>,
}

impl<T: Debug> Union<T> {
    fn add_new(&mut self, list: &[T], copy: impl Fn(&T) -> T) {
        let keys = memory::collect(list.iter().map(|item| format!("{item:?}")));
        let new = list
            .iter()
            .zip(&keys)
            .filter(|(_, key)| !self.seen.contains(*key));
        memory::extend(&mut self.items, new.map(|(item, _)| copy(item)));
        self.seen.make_room(keys.len());
        self.seen.extend(keys);
    }
}

fn moved(
    mut thread: Thread,
    ids: &[StackId],
    factor: u64,
    shift: impl Fn(Nanos) -> Nanos,
) -> Thread {
    let id = |stack: StackId| ids[stack.index()];
    (thread.started_at, thread.stopped_at) =
        (shift(thread.started_at), thread.stopped_at.map(&shift));
    for sample in &mut thread.samples {
        (sample.time, sample.stack) = (shift(sample.time), id(sample.stack));
        sample.weight = sample.weight.saturating_mul(factor);
    }
    for marker in &mut thread.markers {
        (marker.start, marker.end) = (shift(marker.start), marker.end.map(&shift));
        marker.cause = marker.cause.map(id);
    }
    for object in &mut thread.allocations {
        (object.time, object.stack) = (shift(object.time), id(object.stack));
    }
    thread
        .sites
        .iter_mut()
        .for_each(|(stack, _)| *stack = id(*stack));
    thread
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Sample;

    #[test]
    fn periods_keep_their_times_when_the_wall_clock_is_set() {
        let period = |started_at, unix_started_at| {
            let mut stacks = Interner::default();
            let stack = stacks.intern(Default::default());
            let samples = vec![Sample::running(started_at + 1, 1, stack)];
            Profile {
                meta: Meta {
                    started_at,
                    stopped_at: started_at + 10,
                    unix_started_at,
                    interval: 1,
                    ..Meta::default()
                },
                threads: vec![Thread {
                    samples,
                    started_at,
                    ..Thread::only("main")
                }],
                stacks: stacks.table().clone(),
                ..Profile::default()
            }
        };
        for date in [1010, 5000, 200] {
            let whole = merge_periods(&[&period(100, 1000), &period(110, date)]).unwrap();
            let times: Vec<_> = whole.threads[0]
                .samples
                .iter()
                .map(|sample| sample.time)
                .collect();
            assert_eq!(
                (times, whole.meta.stopped_at, whole.meta.unix_started_at),
                (vec![101, 111], 120, date - 10)
            );
        }
    }
}
