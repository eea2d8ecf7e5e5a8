//! Malloc mode: the blocks that C code took during the profile, and hasn't freed.

use super::source::Source;
use super::{Config, weave};
use crate::heap;
use crate::malloc::{Reading, TrackerHandle};
use crate::process::PinnedStacks;
use crate::vm::contain;
use magnus::value::ReprValue;
use magnus::{Error, Ruby, Value};
use std::cell::OnceCell;
use vernier_rs_core::panic::lock;
use vernier_rs_core::profile::{DropReason, MemoryAccount};
use vernier_rs_core::record::Recording;
use vernier_rs_core::stack_table::SharedStacks;
use vernier_rs_core::{Nanos, os};

pub struct Malloc {
    tracker: TrackerHandle,
    sample_bytes: u64,
    /// Whether a snapshot collects garbage first, so that dead objects give back what their C code
    /// took. The last reading always does.
    collects_garbage: bool,
    rss_at_start: OnceCell<Option<u64>>,
}

impl Malloc {
    pub fn new(config: &Config) -> Self {
        Self {
            tracker: TrackerHandle::new(),
            sample_bytes: config.sample_bytes.max(1),
            collects_garbage: config.gc,
            rss_at_start: OnceCell::new(),
        }
    }

    fn live_blocks(&self, ruby: &Ruby, collects: bool) -> Result<Option<Reading>, Error> {
        if collects && self.rss_at_start.get().is_some() {
            ruby.module_gc().funcall::<_, _, Value>("start", ())?;
        }
        Ok(self.tracker.read())
    }
}

impl Source for Malloc {
    fn start(&self, ruby: &Ruby, stacks: SharedStacks) -> Result<Nanos, Error> {
        let now = os::now();
        self.tracker.start(ruby, stacks, self.sample_bytes)?;
        self.rss_at_start.get_or_init(|| os::resident_bytes().ok());
        Ok(now)
    }

    fn pause(&self, _: &Ruby) -> Nanos {
        self.tracker.pause();
        os::now()
    }

    fn forget_failure(&self) {
        self.tracker.forget_failure();
    }

    fn rotate(&self, _: &Ruby, _: SharedStacks) -> Option<(Nanos, Box<dyn Source>)> {
        None
    }

    fn prune_stacks(&self) {
        self.tracker.prune_stacks();
    }

    fn read(&self, ruby: &Ruby, stacks: &PinnedStacks, is_last: bool) -> Result<Recording, Error> {
        let collects = is_last || self.collects_garbage;
        let reading = contain(ruby, || self.live_blocks(ruby, collects));
        if is_last {
            self.tracker.close();
        }
        let Some(Reading {
            mut blocks,
            dropped,
            failure,
        }) = reading?
        else {
            return Ok(Recording::default());
        };
        // Reading the libraries' files takes memory, so the account comes first.
        let account = heap::usage::account(ruby, collects)?;
        weave::with_weaver(ruby, stacks, |weaver, table, addresses| {
            blocks.resolve(weaver, table, &addresses.native);
        })?;
        let memory = account.map(|account| MemoryAccount {
            rss_at_start: self.rss_at_start.get().copied().flatten(),
            taken_by_ruby: Some(blocks.taken_by_ruby()),
            ..account
        });
        let mut recording = blocks.into_recording(&mut lock(stacks.stacks()));
        recording.counts.drop(DropReason::RingFull, dropped);
        Ok(Recording {
            memory,
            failure,
            ..recording
        })
    }
}
