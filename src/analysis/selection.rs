//! The samples or objects that a question is about.

use super::{Filter, Idleness, Scope, SpanIndex};
use crate::Nanos;
use crate::memory::{self, Grow};
use crate::profile::{LabelsId, Profile, Sample, State, Thread};
use crate::record::burst_plan;
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::ops::AddAssign;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Seconds,
    Bytes,
    Samples,
    Objects,
}

/// A sum of items.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    /// In the selection's unit.
    pub amount: f64,
    pub objects: f64,
    /// The sampling variance of `amount`.
    pub variance: f64,
    /// The burst that the last item was sampled in, and how much of `amount` is from it.
    burst: Option<(Nanos, f64)>,
}

impl Tally {
    /// How far off the amount may be, as a share of it, 19 times in 20.
    pub fn margin(&self) -> f64 {
        match self.amount > 0.0 {
            true => 2.0 * self.variance.sqrt() / self.amount,
            false => 0.0,
        }
    }

    pub fn scale(&mut self, factor: f64) {
        self.amount *= factor;
        self.objects *= factor;
        self.variance *= factor * factor;
        self.burst = self.burst.map(|(burst, amount)| (burst, amount * factor));
    }
}

/// The objects of one burst are sampled together or not at all, so their sum varies as one large
/// object would. They must be added in order of time.
impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.amount += other.amount;
        self.objects += other.objects;
        self.variance += other.variance;
        match (&mut self.burst, other.burst) {
            (Some((burst, sum)), Some((same, amount))) if *burst == same => {
                self.variance += 2.0 * *sum * amount;
                *sum += amount;
            }
            _ => self.burst = other.burst,
        }
    }
}

/// A sample, a sum of samples that differ only in time, or an object.
#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    /// An index into the profile's threads.
    pub thread: u32,
    pub stack: StackId,
    pub state: State,
    pub is_idle: bool,
    pub labels: LabelsId,
    pub time: Nanos,
    pub class: Option<&'a str>,
    pub tally: Tally,
    /// The part of the amount in which the thread had the GVL, but no CPU.
    pub cpu_wait: f64,
}

pub struct Selection<'a> {
    pub profile: &'a Profile,
    pub unit: Unit,
    pub items: Vec<Item<'a>>,
    /// In a retained profile, how many objects each stack allocated, survivors or not.
    pub allocated: Vec<(StackId, f64)>,
}

impl<'a> Selection<'a> {
    /// The samples in every state, or a retained profile's objects. A thread's samples with the
    /// same stack, state and labels are summed into one item.
    pub fn of(profile: &'a Profile, filter: &Filter) -> Self {
        Self::of_samples(profile, filter, |thread| {
            let (mut indexes, mut sums) = (FxHashMap::default(), Vec::<(Sample, f64)>::new());
            for (sample, cpu_wait) in with_cpu_waits(thread) {
                indexes.make_room(1);
                sums.make_room(1);
                let index = *indexes
                    .entry((sample.stack, sample.state, sample.labels))
                    .or_insert_with(|| {
                        sums.push((
                            Sample {
                                weight: 0,
                                ..sample
                            },
                            0.0,
                        ));
                        sums.len() - 1
                    });
                sums[index].0.weight += sample.weight;
                sums[index].1 += cpu_wait;
            }
            sums
        })
    }

    /// The same with each sample an item of its own, in order of time.
    pub fn in_order(profile: &'a Profile, filter: &Filter) -> Self {
        Self::of_samples(profile, filter, with_cpu_waits)
    }

    /// The samples from when one of a scheduler's fibers kept the event loop from the others.
    pub fn of_long_turns(profile: &'a Profile, filter: &Filter) -> Self {
        Self::of_samples(profile, filter, |thread| {
            let turns = SpanIndex::of_long_turns(thread);
            with_cpu_waits(thread).filter(move |(sample, _)| turns.at(sample.time).is_some())
        })
    }

    fn of_samples<I: IntoIterator<Item = (Sample, f64)>>(
        profile: &'a Profile,
        filter: &Filter,
        samples: impl Fn(&'a Thread) -> I,
    ) -> Self {
        if profile.meta.mode.is_of_memory() {
            return Self::objects(profile, filter);
        }
        let (unit, per_weight, per_sample) = match profile.meta.mode.is_timed() {
            true => (
                Unit::Seconds,
                profile.meta.interval as f64 / 1e9,
                profile.meta.period as f64 / 1e9,
            ),
            false => (Unit::Samples, 1.0, 1.0),
        };
        let idleness = Idleness::new(profile);
        Self::gather(profile, filter, unit, |index, thread| {
            let is_idle = idleness.of_thread(thread);
            samples(thread).into_iter().map(move |(sample, cpu_wait)| {
                let amount = sample.weight as f64 * per_weight;
                Item {
                    thread: index,
                    stack: sample.stack,
                    state: sample.state,
                    is_idle: is_idle(&sample),
                    labels: sample.labels,
                    time: sample.time,
                    class: None,
                    cpu_wait: cpu_wait * per_weight,
                    tally: Tally {
                        amount,
                        objects: 0.0,
                        variance: amount * per_sample,
                        burst: None,
                    },
                }
            })
        })
    }

    /// The allocated or retained objects, by size if the file has sizes.
    pub fn objects(profile: &'a Profile, filter: &Filter) -> Self {
        let mut all = profile
            .threads
            .iter()
            .flat_map(|thread| &thread.allocations)
            .peekable();
        let has_sizes = all.peek().is_none() || all.any(|object| object.bytes > 0);
        Self::gather(
            profile,
            filter,
            if has_sizes {
                Unit::Bytes
            } else {
                Unit::Objects
            },
            |index, thread| {
                thread.allocations.iter().map(move |object| {
                    let size = if has_sizes {
                        object.bytes
                    } else {
                        object.objects
                    };
                    let (amount, objects) = (thread.scaled(size), thread.scaled(object.objects));
                    Item {
                        thread: index,
                        stack: object.stack,
                        state: State::Running,
                        is_idle: false,
                        labels: object.labels,
                        time: object.time,
                        class: Some(&object.class),
                        cpu_wait: 0.0,
                        tally: Tally {
                            amount,
                            objects,
                            variance: amount * (amount - size as f64).max(0.0),
                            burst: profile
                                .meta
                                .has_bursts
                                .then_some((burst_at(object.time), amount)),
                        },
                    }
                })
            },
        )
    }

    fn gather<I: Iterator<Item = Item<'a>>>(
        profile: &'a Profile,
        filter: &Filter,
        unit: Unit,
        items_of: impl Fn(u32, &'a Thread) -> I,
    ) -> Self {
        let (keeps_thread, keeps) = (filter.threads(), filter.samples(profile));
        let threads = (0..)
            .zip(&profile.threads)
            .filter(|(_, thread)| keeps_thread(thread));
        let sites = threads
            .clone()
            .flat_map(|(_, thread)| &thread.sites)
            .filter(|(stack, _)| keeps(*stack, LabelsId::default()));
        let allocated = memory::collect(sites.map(|&(stack, site)| (stack, site.allocated)));
        let items = threads.flat_map(|(index, thread)| items_of(index, thread));
        Self {
            profile,
            unit,
            items: memory::collect(items.filter(|item| keeps(item.stack, item.labels))),
            allocated,
        }
    }

    /// The items that are in these states. Objects have no state, so all of them stay.
    pub fn within(&self, scope: Scope) -> Self {
        let kept = |item: &&Item| self.is_of_objects() || scope.has(item.state, item.is_idle);
        let items = memory::collect(self.items.iter().filter(kept).copied());
        Self {
            items,
            allocated: memory::collect(self.allocated.iter().copied()),
            ..*self
        }
    }

    pub fn is_of_objects(&self) -> bool {
        matches!(self.unit, Unit::Bytes | Unit::Objects)
    }

    pub fn total(&self) -> Tally {
        let mut total = Tally::default();
        self.items.iter().for_each(|item| total += item.tally);
        total
    }
}

/// A profile doesn't say which burst an object is from, but a round has about one.
pub fn burst_at(time: Nanos) -> Nanos {
    time / burst_plan::ROUND
}

/// Each sample, and the part of its weight that had no CPU.
fn with_cpu_waits(thread: &Thread) -> impl Iterator<Item = (Sample, f64)> {
    let cpu_waits = SpanIndex::of_cpu_waits(thread);
    let with_part = move |sample: &Sample| {
        (
            *sample,
            sample.weight as f64 * cpu_waits.cpu_wait_share(sample),
        )
    };
    thread.samples.iter().map(with_part)
}
