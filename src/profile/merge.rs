//! Joins profiles, on one time axis and with one stack table.

use super::{
    Counter, Datum, Habits, LabelSets, MemoryAccount, Meta, Mode, Process, Profile, Thread, Vm,
    Workers,
};
use crate::Nanos;
use crate::memory::{self, Grow};
use crate::sort;
use crate::stack_table::{Interner, StackId};
use rustc_hash::{FxHashMap, FxHashSet};

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::sync::Arc;

/// The merged interval is the greatest common divisor of the profiles', so no weight is rounded.
/// Times are aligned by the wall clock, since each machine has its own monotonic one.
pub fn merge(profiles: &[&Profile]) -> Result<Profile, String> {
    merge_dated(profiles, |meta| meta.unix_started_at)
}

/// The same for one collector's periods, oldest first. The wall clock may have been set between two
/// of them, so they are aligned by their monotonic one, and dated by the last.
pub fn merge_periods(periods: &[&Profile]) -> Result<Profile, String> {
    let Some(last) = periods.last().map(|last| &last.meta) else {
        return merge(periods);
    };
    merge_dated(periods, |meta| {
        let earlier_by = last.started_at.saturating_sub(meta.started_at);
        last.unix_started_at.saturating_sub(earlier_by)
    })
}

/// `date` gives a profile's start, counted from the Unix epoch, or zero if that isn't known.
fn merge_dated(profiles: &[&Profile], date: impl Fn(&Meta) -> Nanos) -> Result<Profile, String> {
    for other in profiles {
        profiles[0].meta.mode.check_mix(other.meta.mode)?;
    }
    let mut ordered = profiles.to_vec();
    sort::by_key(&mut ordered, |profile| date(&profile.meta));
    let mut merger = Merger::default();
    for profile in ordered {
        merger.add(profile, date(&profile.meta))?;
    }
    merger.finish()
}

impl Meta {
    /// Like `clone`, but a lack of [`memory`] unwinds.
    pub fn checked_clone(&self) -> Self {
        Self {
            marker_schemas: memory::collect(self.marker_schemas.iter().map(Datum::checked_clone)),
            counters: memory::collect(self.counters.iter().map(Counter::checked_clone)),
            ..self.without_hook_data()
        }
    }

    /// A copy without the marker schemas and the counters, which may be large.
    pub fn without_hook_data(&self) -> Self {
        Self {
            vm: self.vm.clone(),
            workers: self.workers.clone(),
            roots: self.roots.clone(),
            caveats: memory::collect(self.caveats.iter().cloned()),
            filters: self.filters.clone(),
            flags: self.flags.clone(),
            marker_schemas: Vec::new(),
            counters: Vec::new(),
            ..*self
        }
    }
}

impl Thread {
    /// Like `clone`, but a lack of [`memory`] unwinds.
    pub fn checked_clone(&self) -> Self {
        Self {
            identity: self.identity.clone(),
            samples: memory::collect(self.samples.iter().copied()),
            markers: memory::collect(self.markers.iter().cloned()),
            spans: memory::collect(self.spans.iter().copied()),
            requests: memory::collect(self.requests.iter().cloned()),
            traced: memory::collect(self.traced.iter().copied()),
            allocations: memory::collect(self.allocations.iter().cloned()),
            sites: memory::collect(self.sites.iter().copied()),
            whole_habits: self.whole_habits.clone(),
            ..*self
        }
    }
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

/// Takes profiles one at a time, in order of their dates, so that each can be dropped once added.
#[derive(Default)]
pub struct Merger {
    merged: Profile,
    has_begun: bool,
    /// An interval that the merged one will divide from the start, or zero.
    interval: Nanos,
    /// How many events have been added since the last part was taken.
    pub event_count: usize,
    stacks: Interner,
    labels: LabelSets,
    caveats: Union<String>,
    marker_schemas: Union<Datum>,
    gem_homes: Union<String>,
    /// By process and object id: the thread's index, and where its last stretch ended.
    known: FxHashMap<(Process, u64), (usize, Nanos)>,
    object_ids: FxHashSet<u64>,
    /// The processes that the profiles so far show to be servers.
    servers: BTreeSet<u32>,
}

impl Merger {
    /// Parts that are taken from it share one interval, if these are all that it will meet.
    pub fn of_intervals(intervals: impl Iterator<Item = Nanos>) -> Self {
        Self {
            interval: intervals.fold(0, gcd),
            ..Self::default()
        }
    }

    /// `date` is the profile's start, counted from the Unix epoch, or zero if that isn't known.
    pub fn add(&mut self, profile: &Profile, date: Nanos) -> Result<(), String> {
        let own = &profile.meta;
        if !std::mem::replace(&mut self.has_begun, true) {
            self.merged.meta = Meta {
                unix_started_at: 0,
                memory: None,
                workers: None,
                vm: None,
                ..own.without_hook_data()
            };
        }
        self.merged.meta.mode.check_mix(own.mode)?;
        self.refine_interval(gcd(own.interval, self.interval));
        let meta = &mut self.merged.meta;
        if meta.unix_started_at == 0 {
            meta.unix_started_at = date;
        }
        meta.memory = (meta.memory.into_iter().chain(own.memory)).reduce(MemoryAccount::plus);
        meta.workers =
            (meta.workers.take().into_iter().chain(own.workers.clone())).reduce(Workers::plus);
        meta.vm = (meta.vm.take().into_iter().chain(own.vm.clone())).reduce(Vm::plus);
        // A profile with no date is put at the start.
        let delay = date.saturating_sub(meta.unix_started_at);
        let started_at = meta.started_at.saturating_add(delay);
        let stopped_at = started_at.saturating_add(own.duration());
        meta.stopped_at = meta.stopped_at.max(stopped_at);
        meta.period = meta.period.max(own.period);
        meta.lacks_times |= own.lacks_times;
        meta.has_bursts |= own.has_bursts;
        meta.has_every_thread &= own.has_every_thread;
        meta.roots.fill_in(&own.roots);
        self.gem_homes.add_new(&own.roots.gems, String::clone);
        self.caveats.add_new(&own.caveats, String::clone);
        self.marker_schemas
            .add_new(&own.marker_schemas, Datum::checked_clone);
        let counters = own.counters.iter().map(Counter::checked_clone);
        memory::extend(
            &mut meta.counters,
            counters.map(|counter| counter.later_by(delay as i64)),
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
            let mut thread = rebased(thread.checked_clone(), &ids, factor, shift);
            thread.relabel(|id| labels[usize::from(id.0)]);
            self.event_count += thread.event_count();
            self.add_thread(thread, stopped_at);
        }
        self.servers.extend(profile.servers());
        Ok(())
    }

    /// The events and counters so far, with every thread. A later part, and the finished profile, has
    /// the same start and the same ids for stacks, labels and threads.
    pub fn take_part(&mut self) -> Result<Profile, String> {
        let mut meta = self.merged.meta.without_hook_data();
        meta.counters = std::mem::take(&mut self.merged.meta.counters);
        meta.roots.gems = self.gem_homes.items.clone();
        self.event_count = 0;
        let threads = memory::collect(self.merged.threads.iter_mut().map(Thread::take_events));
        (self.merged.threads.iter_mut()).for_each(|it| it.serves = self.servers.contains(&it.pid));
        checked(Profile {
            meta,
            stacks: self.stacks.table().clone(),
            labels: self.labels.clone().into(),
            threads,
            ..Profile::default()
        })
    }

    pub fn finish(mut self) -> Result<Profile, String> {
        if !self.has_begun {
            return Err("there are no profiles to merge".into());
        }
        self.caveats
            .add_new(self.labels.caveat().as_slice(), String::clone);
        self.merged.meta.caveats = self.caveats.items;
        self.merged.meta.marker_schemas = self.marker_schemas.items;
        self.merged.meta.roots.gems = self.gem_homes.items;
        checked(Profile {
            stacks: self.stacks.table().clone(),
            labels: self.labels.into(),
            ..self.merged
        })
    }

    /// Makes the interval one that also divides `other`, and restates the weights in it.
    fn refine_interval(&mut self, other: Nanos) {
        let meta = &mut self.merged.meta;
        let finer = gcd(meta.interval, other).max(1);
        let factor = std::mem::replace(&mut meta.interval, finer) / finer;
        if factor > 1 && meta.mode.is_timed() {
            let samples = self
                .merged
                .threads
                .iter_mut()
                .flat_map(|it| &mut it.samples);
            samples.for_each(|sample| sample.weight = sample.weight.saturating_mul(factor));
        }
    }

    /// A later stretch of a known thread is appended to it. Any other gets an object id of its own.
    fn add_thread(&mut self, mut thread: Thread, until: Nanos) {
        let (threads, key) = (
            &mut self.merged.threads,
            (thread.process(), thread.identity.object_id),
        );
        // A job's fork may end a stretch in the middle of the period that has it.
        let until = thread.stopped_at.unwrap_or(until).min(until);
        let start = (thread.samples.first()).map_or(thread.started_at, |sample| sample.time);
        if let Some((index, ended)) = self.known.get_mut(&key).filter(|it| start >= it.1) {
            let earlier = &mut threads[*index];
            earlier.drop_unfinished();
            if (earlier.scale, &earlier.identity.name) == (thread.scale, &thread.identity.name)
                && thread.sites.is_empty()
            {
                thread.identity.object_id = earlier.identity.object_id;
                earlier.serves |= thread.serves && !self.servers.contains(&thread.pid);
                earlier.absorb(thread);
                *ended = until;
                return;
            }
        }
        self.object_ids.make_room(1);
        self.known.make_room(1);
        while !self.object_ids.insert(thread.identity.object_id) {
            thread.identity.object_id = thread
                .identity
                .object_id
                .wrapping_add(self.object_ids.len() as u64);
        }
        self.known.insert(key, (threads.len(), until));
        memory::push(threads, thread);
    }
}

fn checked(merged: Profile) -> Result<Profile, String> {
    let is_sane = merged.has_sane_totals();
    is_sane
        .then_some(merged)
        .ok_or_else(|| "the merged totals are too large".into())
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

fn rebased(
    mut thread: Thread,
    ids: &[StackId],
    factor: u64,
    shift: impl Fn(Nanos) -> Nanos,
) -> Thread {
    let id = |stack: StackId| ids[stack.index()];
    thread.whole_habits = thread.whole_habits.map(|habits| {
        let revisited = habits.revisited.iter().copied().map(id).collect();
        Arc::new(Habits {
            revisited,
            ..*habits
        })
    });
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
    for span in &mut thread.spans {
        (span.start, span.end) = (shift(span.start), shift(span.end));
        span.stack = span.stack.map(id);
    }
    for request in &mut thread.requests {
        let end = shift(request.end).max(request.length());
        (request.start, request.end) = (end - request.length(), end);
    }
    for part in &mut thread.traced {
        (part.start, part.end) = (shift(part.start), shift(part.end));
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
