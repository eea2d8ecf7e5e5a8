//! Tracks objects from their allocation until they are freed, and finds their [`holders`].
//!
//! A [`Tracker`] that is active lives in one list, which the [`hooks`] go through. Whoever holds
//! the list's mutex must not allocate a Ruby object.

pub mod holders;
mod hooks;
mod naming;
mod object_graph;
mod roots;
mod snapshot;
pub mod usage;
pub mod workers;

pub use hooks::{after_compaction, check_for_missed_frees, note_fork, outlast_teardown};
pub use snapshot::Objects;

use crate::vm::capabilities::Capability;
use crate::vm::internals::{marks, trace_arg};
use crate::vm::thread::RubyThread;
use crate::vm::walk::Walk;
use crate::vm::{VALUE, gc, ractor};
use magnus::gc::Marker;
use magnus::{Error, Ruby};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use vernier_rs_core::record::RelaxedBool;
use vernier_rs_core::record::live_heap::{LiveHeap, Survivor};
use vernier_rs_core::record::pacing::Duty;
use vernier_rs_core::stack_table::SharedStacks;
use vernier_rs_core::{memory, os, panic};

/// Up to this rate, reading each tracked object's mark in each collection costs less than a hook on
/// every free.
const MAX_RATE_FOR_MARKS: f64 = 0.02;

/// New objects enter the table this many at a time, so that their cache misses overlap.
const INSERT_BATCH: usize = 128;

/// The next child reads the trackers before it forgets them.
static IS_FORKING_FOR_SNAPSHOT: RelaxedBool = RelaxedBool::new(false);

pub struct Tracker {
    heap: LiveHeap,
    /// New objects on their way into `heap`, which has room for them.
    pending: Vec<Survivor>,
    /// Why the tracker forgot its objects, if it did.
    pub failure: Option<String>,
    id: u64,
    stacks: SharedStacks,
    /// A thread that is reading the tracker, and whose allocations are the profiler's own.
    pub reader: Option<RubyThread>,
    /// Whether tracking goes on in a forked child, where the heap is the same.
    survives_fork: bool,
    /// Whether deaths are found from the collector's marks, with no hook on frees.
    reads_marks: bool,
    duty: Duty,
    /// The rate is the highest, and falls with the cost.
    is_paced: bool,
    /// The number of the next allocation to track. None while draining.
    next: Option<u64>,
}

impl Tracker {
    /// The objects, up to the last one that was tracked.
    pub fn heap(&mut self) -> &mut LiveHeap {
        self.heap.extend(self.pending.drain(..));
        &mut self.heap
    }

    /// Frees the stacks, and the counts, of the sites that have no object left.
    pub fn prune_stacks(&mut self) {
        let stacks = self.stacks.clone();
        let in_use = self.heap().survivors().map(|object| object.stack);
        let ids = panic::lock(&stacks).keep_only(in_use);
        self.heap.renumber(&ids);
    }

    fn insert(&mut self, object: Survivor) {
        self.heap.make_room(self.pending.len() + 1, object.stack);
        self.pending.push(object);
        if self.pending.len() >= INSERT_BATCH {
            self.heap();
        }
    }

    fn addresses(&mut self) -> Arc<Vec<VALUE>> {
        Arc::new(memory::collect(
            self.heap().survivors().map(|object| object.address),
        ))
    }

    /// Forgets the objects unread, and tracks no more.
    fn give_up(&mut self, reason: &str) {
        self.heap().clear();
        panic::lock(&self.stacks).release_handles();
        self.next = None;
        self.failure.get_or_insert_with(|| reason.to_owned());
    }
}

struct ActiveTrackers {
    list: Vec<Tracker>,
    walk: Option<Box<Walk>>,
    /// The objects and classes that a snapshot is reading. Another Ractor can force a collection in
    /// the middle of one.
    pinned_objects: Option<Arc<Vec<VALUE>>>,
    pinned_classes: Vec<VALUE>,
    /// Frames are being named, so new objects are the profiler's own.
    is_naming: bool,
}

impl ActiveTrackers {
    /// What the trackers that take new objects need, if any does.
    fn duty(&self) -> Option<Duty> {
        let collecting = self.list.iter().filter(|tracker| tracker.next.is_some());
        collecting.map(|tracker| tracker.duty).reduce(Duty::and)
    }
}

static ACTIVE: Mutex<ActiveTrackers> = Mutex::new(ActiveTrackers {
    list: Vec::new(),
    walk: None,
    pinned_objects: None,
    pinned_classes: Vec::new(),
    is_naming: false,
});

fn active() -> MutexGuard<'static, ActiveTrackers> {
    panic::lock(&ACTIVE)
}

/// Pins what the active trackers need.
pub fn mark(marker: &Marker) {
    hooks::watch_muted_marking(marker);
    let active = active();
    let mut words = active.pinned_classes.clone();
    for tracker in &active.list {
        words.extend(panic::lock(&tracker.stacks).handles().needed());
    }
    let objects = active.pinned_objects.clone();
    drop(active);
    gc::pin(marker, &words);
    gc::pin(marker, objects.as_deref().map_or(&[], Vec::as_slice));
}

/// Owns a tracker, whether it is active or not. For the main Ractor.
pub struct TrackerHandle {
    id: u64,
    /// The tracker, while it isn't in the list. Locked after the list.
    inactive: Mutex<Option<Tracker>>,
    /// The objects that the tracker had when it was locked.
    locked_objects: Mutex<Arc<Vec<VALUE>>>,
}

impl TrackerHandle {
    pub fn new(stacks: SharedStacks, rate: f64, limit: Option<usize>, survives_fork: bool) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let id = LAST_ID.fetch_add(1, Relaxed);
        let tracker = Tracker {
            heap: LiveHeap::new(os::now(), rate, limit),
            pending: Vec::new(),
            failure: None,
            id,
            stacks,
            reader: None,
            survives_fork,
            reads_marks: false,
            duty: Duty::WHOLE,
            is_paced: false,
            next: None,
        };
        Self {
            id,
            inactive: Mutex::new(Some(tracker)),
            locked_objects: Mutex::default(),
        }
    }

    /// Makes the tracker watch only that share of all objects, and pace its rate or not.
    pub fn sampling(self, duty: Duty, is_paced: bool) -> Self {
        self.with(|tracker| (tracker.duty, tracker.is_paced) = (duty, is_paced));
        self
    }

    /// Runs `work`, which must not allocate a Ruby object. None if a fork left the tracker behind.
    pub fn with<T>(&self, work: impl FnOnce(&mut Tracker) -> T) -> Option<T> {
        let mut active = active();
        let mut inactive = panic::lock(&self.inactive);
        let listed = active.list.iter_mut().find(|tracker| tracker.id == self.id);
        listed.or(inactive.as_mut()).map(work)
    }

    /// Tracks allocations and frees. [`ractor::check_before_hooking`] must have passed.
    pub fn collect(&self, ruby: &Ruby) -> Result<(), Error> {
        ractor::note_main(ruby);
        Capability::Retained.require(ruby, "track objects")?;
        marks::try_layout(ruby);
        if let Some(tracker) = &mut *panic::lock(&self.inactive) {
            // A sweep that another allocation hook sets off calls no hook on frees.
            tracker.reads_marks = Capability::MarkBits.is_on()
                && (trace_arg::HOOKS_MAY_COLLECT || tracker.heap.rate() <= MAX_RATE_FOR_MARKS);
        }
        let wishes = self.with(|tracker| (!tracker.reads_marks, tracker.duty));
        let (needs_frees, duty) = wishes.unwrap_or((true, Duty::WHOLE));
        hooks::add(ruby, needs_frees, duty)?;
        let inactive = panic::lock(&self.inactive).take();
        let mut active = active();
        if let Some(tracker) = inactive {
            panic::lock(&tracker.stacks).watch();
            active.list.push(tracker);
        }
        for tracker in &mut active.list {
            if tracker.id == self.id && tracker.next.is_none() {
                tracker.next = Some(hooks::next_to_track(tracker));
            }
        }
        hooks::plan(&active);
        Ok(())
    }

    /// Tracks only frees.
    pub fn drain(&self, ruby: &Ruby) {
        self.with(|tracker| tracker.next = None);
        hooks::remove_unneeded(ruby);
    }

    /// Stops tracking, and keeps the objects that are left. [`Self::mark`] pins them from here on.
    pub fn lock(&self, ruby: &Ruby) {
        self.deactivate(ruby, |tracker| {
            match panic::contain(|| tracker.addresses()) {
                Ok(objects) => *panic::lock(&self.locked_objects) = objects,
                Err(failure) => tracker.give_up(&failure.to_string()),
            }
        });
    }

    /// Stops tracking, and forgets the objects.
    pub fn clear(&self, ruby: &Ruby) {
        self.deactivate(ruby, |tracker| tracker.heap().clear());
    }

    pub fn mark(&self, marker: &Marker) {
        let objects = panic::lock(&self.locked_objects).clone();
        gc::pin(marker, &objects);
    }

    /// Every object that the tracker has is alive when `finish` gets it.
    fn deactivate(&self, ruby: &Ruby, finish: impl FnOnce(&mut Tracker)) {
        let _no_collection = gc::Disabled::new(ruby);
        hooks::check_for_missed_frees();
        if let Some(mut tracker) = self.leave_list() {
            finish(&mut tracker);
            *panic::lock(&self.inactive) = Some(tracker);
        }
        hooks::remove_unneeded(ruby);
    }

    fn leave_list(&self) -> Option<Tracker> {
        let tracker = active()
            .list
            .extract_if(.., |tracker| tracker.id == self.id)
            .next();
        tracker.inspect(|tracker| panic::lock(&tracker.stacks).unwatch())
    }
}

/// Runs inside the garbage collector. The hooks go at the end of its next step.
impl Drop for TrackerHandle {
    fn drop(&mut self) {
        self.leave_list();
    }
}
