//! Custom mode: a sample whenever the program asks.

use super::source::Source;
use crate::process::PinnedStacks;
use crate::vm::stacks;
use magnus::{Error, Ruby};
use std::cell::{Cell, RefCell};
use vernier_rs_core::profile::{Counts, Sample, Thread};
use vernier_rs_core::record::Recording;
use vernier_rs_core::stack_table::SharedStacks;
use vernier_rs_core::{Nanos, memory, os};

/// The frame of `Collector#sample`.
const OWN_FRAMES: usize = 1;

#[derive(Default)]
pub struct Custom {
    is_recording: Cell<bool>,
    samples: RefCell<Vec<Sample>>,
}

impl Source for Custom {
    fn start(&self, _: &Ruby, _: SharedStacks) -> Result<Nanos, Error> {
        self.is_recording.set(true);
        Ok(os::now())
    }

    fn pause(&self, _: &Ruby) -> Nanos {
        self.is_recording.set(false);
        os::now()
    }

    fn rotate(&self, _: &Ruby, _: SharedStacks) -> Option<(Nanos, Box<dyn Source>)> {
        let earlier = Self::default();
        earlier.samples.swap(&self.samples);
        Some((os::now(), Box::new(earlier)))
    }

    fn sample(&self, ruby: &Ruby, stacks: &SharedStacks) {
        if self.is_recording.get() {
            let stack = stacks::intern_current(ruby, stacks, OWN_FRAMES);
            memory::push(
                &mut self.samples.borrow_mut(),
                Sample::running(os::now(), 1, stack),
            );
        }
    }

    fn read(&self, _: &Ruby, _: &PinnedStacks, is_last: bool) -> Result<Recording, Error> {
        let samples = if is_last {
            self.samples.take()
        } else {
            memory::collect(self.samples.borrow().iter().copied())
        };
        Ok(Recording {
            counts: Counts {
                collected: samples.len() as u64,
                ..Counts::default()
            },
            threads: vec![Thread {
                samples,
                ..Thread::only("custom")
            }],
            ..Recording::default()
        })
    }
}
