//! Tracks objects from their allocation until they are freed.
//!
//! A [`Tracker`] that is watching lives in one list, which the [`hooks`] go through. It needs nothing
//! of the sampler. Whoever holds the list's mutex must not allocate a Ruby object.

mod census;
mod frees;
mod hooks;
mod naming;

pub use census::Census;
pub use hooks::{after_compaction, check_for_missed_frees, note_fork, outlast_teardown};

use crate::sampler::SharedStacks;
use crate::vm::thread::RubyThread;
use crate::vm::walk::Walk;
use crate::vm::{VALUE, gc, marks, ractor};
use magnus::{Error, Ruby};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use vernier_rs_core::record::live_heap::{LiveHeap, Survivor};
use vernier_rs_core::{os, panic};

/// Up to this rate, asking about each tracked object in each collection costs less than hearing of every free.
const SPARSE: f64 = 0.02;

pub struct Tracker {
    heap: LiveHeap,
    /// New objects on their way into `heap`. In a batch, their cache misses overlap.
    arrivals: Vec<Survivor>,
    /// Why its objects were forgotten, if they were.
    pub failure: Option<String>,
    id: u64,
    stacks: SharedStacks,
    /// A thread that is reading the tracker, and whose allocations are the profiler's own.
    pub reader: Option<RubyThread>,
    /// Whether it goes on in a forked child, where the heap is the same.
    survives_fork: bool,
    /// Whether it learns of deaths from the collector's marks, and needs no hook on frees.
    reads_marks: bool,
    /// The number of the next allocation to track, unless it is draining.
    next: Option<u64>,
}

impl Tracker {
    /// The objects, up to the last one that was tracked.
    pub fn heap(&mut self) -> &mut LiveHeap {
        self.heap.extend(self.arrivals.drain(..));
        &mut self.heap
    }

    /// Frees the stacks, and the counts, of the sites that have no object left.
    pub fn shed(&mut self) {
        let stacks = self.stacks.clone();
        let ids =
            panic::lock(&stacks).keep_only(self.heap().survivors().map(|object| object.stack));
        self.heap.renumber(&ids);
    }

    fn admit(&mut self, object: Survivor) {
        self.arrivals.push(object);
        if self.arrivals.len() >= 128 {
            self.heap();
        }
    }
}

struct Watchers {
    trackers: Vec<Tracker>,
    walk: Option<Box<Walk>>,
    /// What a census is reading. Another Ractor can force a collection in the middle of one.
    pinned: Vec<VALUE>,
    /// What is allocated now is the profiler's own.
    is_naming: bool,
}

static WATCHERS: Mutex<Watchers> = Mutex::new(Watchers {
    trackers: Vec::new(),
    walk: None,
    pinned: Vec::new(),
    is_naming: false,
});

fn watchers() -> MutexGuard<'static, Watchers> {
    panic::lock(&WATCHERS)
}

/// The objects to keep alive and in place.
pub fn references() -> Vec<VALUE> {
    let watchers = watchers();
    let frames = watchers
        .trackers
        .iter()
        .flat_map(|tracker| panic::lock(&tracker.stacks).handles().needed());
    frames.chain(watchers.pinned.iter().copied()).collect()
}

/// Owns a tracker, wherever it is. For the main Ractor.
pub struct Handle {
    id: u64,
    /// The tracker, while it isn't watching. Locked after the list.
    resting: Mutex<Option<Tracker>>,
}

impl Handle {
    pub fn new(stacks: SharedStacks, rate: f64, limit: Option<usize>, survives_fork: bool) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let id = LAST_ID.fetch_add(1, Relaxed);
        let heap = LiveHeap::new(os::now(), rate, limit);
        let tracker = Tracker {
            heap,
            arrivals: Vec::new(),
            failure: None,
            id,
            stacks,
            reader: None,
            survives_fork,
            reads_marks: marks::CAN_BE_READ && rate <= SPARSE,
            next: None,
        };
        Self {
            id,
            resting: Mutex::new(Some(tracker)),
        }
    }

    /// Runs `work`, which must not allocate a Ruby object. None if a fork left the tracker behind.
    pub fn with<T>(&self, work: impl FnOnce(&mut Tracker) -> T) -> Option<T> {
        let mut watchers = watchers();
        let mut resting = panic::lock(&self.resting);
        watchers
            .trackers
            .iter_mut()
            .find(|tracker| tracker.id == self.id)
            .or(resting.as_mut())
            .map(work)
    }

    /// Watches allocations and frees.
    pub fn collect(&self, ruby: &Ruby) -> Result<(), Error> {
        ractor::check_before_hooking(ruby)?;
        ractor::note_main(ruby);
        hooks::add(ruby, self.with(|tracker| tracker.reads_marks) != Some(true))?;
        let resting = panic::lock(&self.resting).take();
        let mut watchers = watchers();
        watchers
            .trackers
            .extend(resting.inspect(|tracker| panic::lock(&tracker.stacks).watch()));
        for tracker in watchers
            .trackers
            .iter_mut()
            .filter(|tracker| tracker.id == self.id)
        {
            let next = tracker.next;
            tracker.next = next.or_else(|| Some(hooks::after_gap(tracker.heap())));
        }
        hooks::plan(&watchers);
        Ok(())
    }

    /// Watches only frees.
    pub fn drain(&self, ruby: &Ruby) {
        self.with(|tracker| tracker.next = None);
        hooks::remove_unneeded(ruby);
    }

    /// Stops watching. Every object that the tracker still has is then alive, and the caller must
    /// pin them, or clear them, before the next allocation.
    pub fn rest(&self, ruby: &Ruby) {
        let _no_collection = gc::Held::new(ruby);
        hooks::check_for_missed_frees();
        let tracker = self.leave_list();
        if tracker.is_some() {
            *panic::lock(&self.resting) = tracker;
        }
        hooks::remove_unneeded(ruby);
    }

    /// The objects of a tracker that is resting.
    pub fn resting_objects(&self) -> Vec<u64> {
        let mut resting = panic::lock(&self.resting);
        resting
            .iter_mut()
            .flat_map(|tracker| tracker.heap().survivors())
            .map(|survivor| survivor.address)
            .collect()
    }

    fn leave_list(&self) -> Option<Tracker> {
        let tracker = watchers()
            .trackers
            .extract_if(.., |tracker| tracker.id == self.id)
            .next();
        tracker.inspect(|tracker| panic::lock(&tracker.stacks).unwatch())
    }
}

/// Runs inside the garbage collector. The hooks go at the end of its next step.
impl Drop for Handle {
    fn drop(&mut self) {
        self.leave_list();
    }
}
