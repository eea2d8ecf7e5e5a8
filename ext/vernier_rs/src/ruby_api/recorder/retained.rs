//! Retained mode: the objects that were allocated during the profile, and are still alive.

use super::source::Source;
use crate::heap::{self, Census, Handle};
use crate::ruby_api::stack_table::name_funcs;
use crate::sampler::SharedStacks;
use crate::vm::nogvl;
use crate::vm::thread::RubyThread;
use magnus::value::ReprValue;
use magnus::{Error, Ruby, Value};
use vernier_rs_core::profile::{Allocation, Counts, Recording, Sample, State, Thread};
use vernier_rs_core::{Nanos, os};

pub struct Retained {
    tracker: Handle,
    stacks: SharedStacks,
    /// Whether a snapshot collects garbage first. The last reading always does.
    collects: bool,
}

impl Retained {
    pub fn new(stacks: SharedStacks, rate: f64, limit: Option<usize>, collects: bool) -> Self {
        Self { tracker: Handle::new(stacks.clone(), rate, limit, false), stacks, collects }
    }

    fn take_census(&self, ruby: &Ruby, is_last: bool) -> Result<Option<Census>, Error> {
        // A named frame is no longer pinned. It would keep its class among the survivors.
        name_funcs(ruby, &self.stacks)?;
        if self.tracker.with(|_| ()).is_some() {
            if is_last {
                heap::outlast_teardown(ruby)?;
            }
            if is_last || self.collects {
                ruby.module_gc().funcall::<_, _, Value>("start", ())?;
            }
        }
        self.tracker.census(ruby)
    }
}

impl Source for Retained {
    fn record(&self, ruby: &Ruby) -> Result<Nanos, Error> {
        self.tracker.collect(ruby).map(|()| os::now())
    }

    fn pause(&self, ruby: &Ruby) -> Nanos {
        self.tracker.drain(ruby);
        os::now()
    }

    fn cut(&self, ruby: &Ruby) -> Nanos {
        let reader = RubyThread::current(ruby);
        self.tracker.with(|tracker| tracker.reader = Some(reader));
        os::now()
    }

    fn read(&self, ruby: &Ruby, is_last: bool) -> Result<Recording, Error> {
        let census = self.take_census(ruby, is_last);
        self.tracker.with(|tracker| tracker.reader = None);
        if is_last {
            self.tracker.rest(ruby);
            self.tracker.with(|tracker| tracker.heap().clear());
        }
        census?.map_or_else(|| Ok(Recording::default()), |census| nogvl::run(ruby, || into_recording(census)))
    }
}

fn into_recording(mut census: Census) -> Recording {
    let scale = 1.0 / census.rate;
    let allocations = census.allocations();
    // Rounding each weight alone would err the same way for every object of one size.
    let (mut bytes, mut weighed) = (0, 0);
    let sample = |object: &Allocation| {
        bytes += object.bytes;
        let weight = (bytes as f64 * scale).round() as u64 - weighed;
        weighed += weight;
        Sample { time: object.time, weight, stack: object.stack, state: State::Running }
    };
    let samples = allocations.iter().map(sample).collect();
    Recording {
        counts: Counts { collected: allocations.len() as u64, ..Counts::default() },
        threads: vec![Thread {
            samples,
            allocations,
            sites: census.sites,
            ..Thread::only("retained memory")
        }],
        scale,
        used_safepoints: false,
        failure: census.failure,
    }
}
