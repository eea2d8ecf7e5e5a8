//! The samples or objects that a question is about.

use super::{Filter, Idleness, Loads, Scope, SpanIndex};
use crate::Nanos;
use crate::memory;
use crate::profile::{LabelsId, Mode, Profile, Sample, State, Thread};
use crate::record::burst_plan;
use crate::rows::Sums;
use crate::stack_table::StackId;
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
    /// How many sampled objects those are estimated from.
    pub sampled: f64,
    /// The sampling variance of `amount`.
    pub variance: f64,
    /// The burst that the last item was sampled in, and how much of `amount` is from it.
    burst: Option<(Nanos, f64)>,
}

impl Tally {
    pub fn new(amount: f64, variance: f64) -> Self {
        Self {
            amount,
            variance,
            ..Self::default()
        }
    }

    /// How far off the amount may be, as a share of it, 19 times in 20.
    pub fn margin(&self) -> f64 {
        match self.amount > 0.0 {
            true => 2.0 * self.variance.sqrt() / self.amount,
            false => 0.0,
        }
    }

    /// The same sums, which no longer vary together with any others.
    pub fn apart(self) -> Self {
        Self {
            burst: None,
            ..self
        }
    }

    pub fn scale(&mut self, factor: f64) {
        self.amount *= factor;
        self.objects *= factor;
        self.sampled *= factor;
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
        self.sampled += other.sampled;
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
    /// An index into the profile's threads, or [`Item::ANY_THREAD`].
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
    /// The sum of the squares of its samples' amounts. A few long waits make it large.
    pub squares: f64,
}

impl Item<'_> {
    /// In a folded profile, objects are summed over threads. So are labelled samples that had the
    /// GVL or waited for it, since every thread of a server runs the same stacks.
    pub const ANY_THREAD: u32 = u32::MAX;
}

/// A sample, or a sum of them, with two of an [`Item`]'s figures in weights.
struct Weighed {
    sample: Sample,
    is_idle: bool,
    cpu_wait: f64,
    squares: f64,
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
        Self::of_samples(profile, filter, |thread, idleness| {
            summed(weighed(thread, &thread.samples, idleness))
        })
    }

    /// The samples that were finding or parsing a file, each moved to that file.
    pub fn of_loads(loads: &Loads, profile: &'a Profile, filter: &Filter) -> Self {
        Self::of_samples(profile, filter, |thread, idleness| {
            summed(weighed(thread, &loads.moved_samples(thread), idleness))
        })
    }

    /// The samples from when one of a scheduler's fibers kept the event loop from the others.
    pub fn of_long_turns(profile: &'a Profile, filter: &Filter) -> Self {
        Self::of_samples(profile, filter, |thread, idleness| {
            let turns = SpanIndex::of_long_turns(thread);
            let samples = thread
                .samples
                .iter()
                .filter(|it| turns.at(it.time).is_some());
            summed(weighed(
                thread,
                &memory::collect(samples.copied()),
                idleness,
            ))
        })
    }

    fn of_samples(
        profile: &'a Profile,
        filter: &Filter,
        samples: impl Fn(&'a Thread, &Idleness) -> Vec<Weighed>,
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
            samples(thread, &idleness).into_iter().map(
                move |Weighed {
                          sample,
                          is_idle,
                          cpu_wait,
                          squares,
                      }| {
                    let amount = sample.weight as f64 * per_weight;
                    Item {
                        thread: index,
                        stack: sample.stack,
                        state: sample.state,
                        is_idle,
                        labels: sample.labels,
                        time: sample.time,
                        class: None,
                        cpu_wait: cpu_wait * per_weight,
                        squares: squares * per_weight * per_weight,
                        tally: Tally::new(amount, amount * per_sample),
                    }
                },
            )
        })
    }

    /// The allocated or retained objects, by size if the file has sizes.
    pub fn objects(profile: &'a Profile, filter: &Filter) -> Self {
        let mut all = profile.threads.iter().flat_map(|it| &it.allocations);
        let has_sizes = !profile.has_objects() || all.any(|object| object.bytes > 0);
        let unit = if has_sizes {
            Unit::Bytes
        } else {
            Unit::Objects
        };
        Self::objects_in(unit, profile, filter)
    }

    pub fn objects_in(unit: Unit, profile: &'a Profile, filter: &Filter) -> Self {
        Self::gather(profile, filter, unit, |index, thread| {
            thread.allocations.iter().map(move |object| {
                let size = match unit {
                    Unit::Bytes => object.bytes,
                    _ => object.objects,
                };
                let (amount, objects) = (thread.scaled(size), thread.scaled(object.objects));
                // A block's figures are those of all the blocks that it stands for.
                let sampled_size = match profile.meta.mode {
                    Mode::Malloc => amount / objects.max(1.0),
                    _ => size as f64,
                };
                Item {
                    thread: index,
                    stack: object.stack,
                    state: State::Running,
                    is_idle: false,
                    labels: object.labels,
                    time: object.time,
                    class: Some(&object.class),
                    cpu_wait: 0.0,
                    squares: 0.0,
                    tally: Tally {
                        amount,
                        objects,
                        sampled: 1.0,
                        variance: amount * (amount - sampled_size).max(0.0),
                        burst: (profile.meta.has_bursts).then_some((burst_at(object.time), amount)),
                    },
                }
            })
        })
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
        let kept = |item: &Item| self.is_of_objects() || scope.has(item.state, item.is_idle);
        self.filter_map(|item| Some(item).filter(kept))
    }

    pub fn filter_map(&self, change: impl FnMut(Item<'a>) -> Option<Item<'a>>) -> Self {
        Self {
            items: memory::collect(self.items.iter().copied().filter_map(change)),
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

fn weighed(
    thread: &Thread,
    samples: &[Sample],
    idleness: &Idleness,
) -> impl Iterator<Item = Weighed> {
    let (cpu_waits, is_idle) = (SpanIndex::of_cpu_waits(thread), idleness.of_thread(thread));
    samples.iter().map(move |&sample| Weighed {
        sample,
        is_idle: is_idle(&sample),
        cpu_wait: sample.weight as f64 * cpu_waits.cpu_wait_share(&sample),
        squares: (sample.weight as f64).powi(2),
    })
}

/// Joins the samples that have the same stack, state, labels and idleness.
fn summed(all: impl Iterator<Item = Weighed>) -> Vec<Weighed> {
    let mut sums = Sums::default();
    for part in all {
        let sample = part.sample;
        let index = sums.index_or(
            (sample.stack, sample.state, sample.labels, part.is_idle),
            || Weighed {
                sample: Sample {
                    weight: 0,
                    ..sample
                },
                is_idle: part.is_idle,
                cpu_wait: 0.0,
                squares: 0.0,
            },
        );
        let sum = &mut sums.values[index];
        sum.sample.weight += sample.weight;
        sum.cpu_wait += part.cpu_wait;
        sum.squares += part.squares;
    }
    sums.values
}
