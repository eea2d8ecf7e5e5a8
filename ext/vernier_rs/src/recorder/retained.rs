//! Retained mode: the objects that were allocated during the profile, and are still alive.

use super::Config;
use super::source::Source;
use crate::heap::{self, Objects, Tracker, TrackerHandle};
use crate::process::PinnedStacks;
use crate::vm::thread::RubyThread;
use crate::vm::{contain, nogvl, ractor};
use magnus::value::ReprValue;
use magnus::{Error, Ruby, Value};
use std::cell::OnceCell;
use vernier_rs_core::panic::lock;
use vernier_rs_core::profile::MemoryAccount;
use vernier_rs_core::record::Recording;
use vernier_rs_core::record::heap_snapshot::HeapSnapshot;
use vernier_rs_core::stack_table::SharedStacks;
use vernier_rs_core::{Nanos, os};

pub struct Retained {
    tracker: TrackerHandle,
    /// Whether a snapshot collects garbage first. The last reading always does.
    collects_garbage: bool,
    own_code: String,
    rss_at_start: OnceCell<Option<u64>>,
}

impl Retained {
    pub fn new(config: &Config, stacks: SharedStacks) -> Self {
        let rate = config.sample_rate.unwrap_or(1.0);
        Self {
            tracker: TrackerHandle::new(stacks, rate, config.max_objects, false)
                .sampling(config.duty(), config.paced),
            collects_garbage: config.gc,
            own_code: config.own_code.clone(),
            rss_at_start: OnceCell::new(),
        }
    }

    fn snapshot(
        &self,
        ruby: &Ruby,
        stacks: &PinnedStacks,
        is_last: bool,
    ) -> Result<Option<HeapSnapshot>, Error> {
        // Naming a frame unpins it. A pinned frame would keep its class among the survivors.
        stacks.name_all(ruby)?;
        let collects = is_last || self.collects_garbage;
        if self.tracker.with(|_| ()).is_some() {
            if is_last {
                heap::outlast_teardown(ruby)?;
            }
            if collects {
                ruby.module_gc().funcall::<_, _, Value>("start", ())?;
            }
        }
        let wanted = if collects {
            Objects::All
        } else {
            Objects::Marked
        };
        self.tracker.snapshot(ruby, wanted)
    }
}

impl Source for Retained {
    fn prepare_start(&self, ruby: &Ruby) -> Result<(), Error> {
        ractor::check_before_hooking(ruby)
    }

    fn start(&self, ruby: &Ruby, _: SharedStacks) -> Result<Nanos, Error> {
        self.tracker.collect(ruby)?;
        self.rss_at_start.get_or_init(|| os::resident_bytes().ok());
        Ok(os::now())
    }

    fn pause(&self, ruby: &Ruby) -> Nanos {
        self.tracker.drain(ruby);
        os::now()
    }

    fn forget_failure(&self) {
        self.tracker.with(|tracker| tracker.failure = None);
    }

    fn checkpoint(&self, ruby: &Ruby, _: SharedStacks) -> Nanos {
        let reader = RubyThread::current(ruby);
        self.tracker.with(|tracker| tracker.reader = Some(reader));
        os::now()
    }

    fn rotate(&self, _: &Ruby, _: SharedStacks) -> Option<(Nanos, Box<dyn Source>)> {
        None
    }

    fn prune_stacks(&self) {
        self.tracker.with(Tracker::prune_stacks);
    }

    fn read(&self, ruby: &Ruby, stacks: &PinnedStacks, is_last: bool) -> Result<Recording, Error> {
        let snapshot = contain(ruby, || self.snapshot(ruby, stacks, is_last));
        self.tracker.with(|tracker| tracker.reader = None);
        if is_last {
            self.tracker.clear(ruby);
        }
        let Some(snapshot) = snapshot? else {
            return Ok(Recording::default());
        };
        stacks.name_all(ruby)?;
        let (table, own_code) = (lock(stacks.stacks()).table().clone(), &*self.own_code);
        let rss_at_start = self.rss_at_start.get().copied().flatten();
        let collects = is_last || self.collects_garbage;
        let account = heap::usage::account(ruby, collects)?;
        let workers = heap::workers::read(ruby, collects)?;
        nogvl::run(ruby, || Recording {
            memory: account.map(|account| MemoryAccount {
                rss_at_start,
                ..account
            }),
            workers,
            ..snapshot.into_recording(&table, own_code)
        })
    }
}
