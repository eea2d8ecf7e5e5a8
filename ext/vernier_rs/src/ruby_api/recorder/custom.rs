//! Custom mode: a sample whenever the program asks.

use super::source::Source;
use crate::ruby_api::stack_table::intern_current;
use crate::sampler::SharedStacks;
use magnus::{Error, RArray, Ruby};
use std::cell::{Cell, RefCell};
use vernier_rs_core::profile::{Counts, Recording, Sample, Thread};
use vernier_rs_core::{Nanos, os};

/// `Recorder#sample` and `Collector#sample`.
const OWN_FRAMES: usize = 2;

pub struct Custom {
    stacks: RefCell<SharedStacks>,
    is_recording: Cell<bool>,
    samples: RefCell<Vec<Sample>>,
}

impl Custom {
    pub fn new(stacks: SharedStacks) -> Self {
        Self {
            stacks: stacks.into(),
            is_recording: Cell::default(),
            samples: RefCell::default(),
        }
    }
}

impl Source for Custom {
    fn record(&self, _: &Ruby, _: Option<RArray>) -> Result<Nanos, Error> {
        self.is_recording.set(true);
        Ok(os::now())
    }

    fn pause(&self, _: &Ruby) -> Nanos {
        self.is_recording.set(false);
        os::now()
    }

    fn split(&self, _: &Ruby, stacks: SharedStacks) -> Option<(Nanos, Box<dyn Source>)> {
        let earlier = Self::new(self.stacks.replace(stacks));
        earlier.samples.swap(&self.samples);
        Some((os::now(), Box::new(earlier)))
    }

    fn sample(&self, ruby: &Ruby) {
        if self.is_recording.get() {
            let stack = intern_current(ruby, &self.stacks.borrow(), OWN_FRAMES);
            self.samples
                .borrow_mut()
                .push(Sample::running(os::now(), 1, stack));
        }
    }

    fn read(&self, _: &Ruby, is_last: bool) -> Result<Recording, Error> {
        let samples = if is_last {
            self.samples.take()
        } else {
            self.samples.borrow().clone()
        };
        let counts = Counts {
            collected: samples.len() as u64,
            ..Counts::default()
        };
        Ok(Recording {
            threads: vec![Thread {
                samples,
                ..Thread::only("custom")
            }],
            counts,
            ..Recording::default()
        })
    }
}
