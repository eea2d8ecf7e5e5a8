//! Retained mode: the objects that were allocated during the profile, and are still alive.

use super::source::{Source, only_thread};
use crate::heap::{Census, Handle};
use crate::ruby_api::stack_table::name_funcs;
use crate::sampler::SharedStacks;
use crate::vm::nogvl;
use magnus::value::ReprValue;
use magnus::{Error, Ruby, Value};
use vernier_rs_core::panic::lock;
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
        if is_last {
            // Or the frames would keep evaluated code, and its classes, among the survivors.
            name_funcs(ruby, &self.stacks)?;
            lock(&self.stacks).release_handles();
        }
        if (is_last || self.collects) && self.tracker.with(|_| ()).is_some() {
            ruby.module_gc().funcall::<_, _, Value>("start", ())?;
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

    fn read(&self, ruby: &Ruby, is_last: bool) -> Result<Recording, Error> {
        let census = self.take_census(ruby, is_last);
        if is_last {
            self.tracker.rest(ruby);
            self.tracker.with(|tracker| tracker.heap.clear());
        }
        census?.map_or_else(|| Ok(Recording::default()), |census| nogvl::run(ruby, || into_recording(census)))
    }
}

fn into_recording(mut census: Census) -> Recording {
    let scale = 1.0 / census.rate;
    let allocations = census.allocations();
    let sample = |object: &Allocation| Sample {
        time: object.time,
        weight: (object.bytes as f64 * scale).round() as u64,
        stack: object.stack,
        state: State::Running,
    };
    let samples = allocations.iter().map(sample).collect();
    Recording {
        counts: Counts { collected: allocations.len() as u64, ..Counts::default() },
        threads: vec![Thread { samples, allocations, sites: census.sites, ..only_thread("retained memory") }],
        scale,
        used_safepoints: false,
        failure: census.failure,
    }
}
