//! Tracks what C code takes from `malloc` and `mmap`.
//!
//! [`patching`] puts the [`hooks`] in every library, and they [`sample`] blocks into a ring. While
//! any tracker lives, a native thread empties the ring into each one's log. Whoever holds the
//! trackers' mutex must not allocate a Ruby object.

mod hooks;
mod patching;
mod sample;

use crate::vm::capabilities::Capability;
use crate::vm::{error, frames, gc};
use magnus::{Error, Ruby, gc::Marker};
use sample::{BLOCKS, DROPPED, MAPPINGS};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;
use std::{mem, thread};
use vernier_rs_core::os::signal;
use vernier_rs_core::panic::{contain, lock};
use vernier_rs_core::record::malloc::{BlockLog, Blocks, Sampled, SampledBlocks};
use vernier_rs_core::stack_table::{FrameBuffer, SharedStacks};

const DRAIN_PERIOD: Duration = Duration::from_millis(50);
/// Once the table of blocks is no longer comfortable, the interval doubles for each so many more.
const BLOCKS_A_DOUBLING: usize = 4096;

struct Tracker {
    id: u64,
    log: BlockLog,
    stacks: SharedStacks,
    /// The bytes between samples. None while paused.
    interval: Option<u64>,
    dropped_before: u64,
    failure: Option<String>,
}

struct Trackers {
    list: Vec<Tracker>,
    has_thread: bool,
}

static TRACKERS: Mutex<Trackers> = Mutex::new(Trackers {
    list: Vec::new(),
    has_thread: false,
});

impl Trackers {
    /// Empties the ring, and sets the interval for what is to come.
    fn drain(&mut self) {
        if let Err(failure) = contain(|| self.take_samples()) {
            for tracker in &mut self.list {
                tracker.failure.get_or_insert_with(|| failure.to_string());
            }
        }
        let crowd = BLOCKS.len().saturating_sub(SampledBlocks::COMFORTABLE);
        let shortest = self.list.iter().filter_map(|it| it.interval).min();
        sample::plan(shortest.unwrap_or(0) << crowd.div_ceil(BLOCKS_A_DOUBLING).min(12));
        patching::IS_WANTED.set(!self.list.is_empty());
    }

    fn take_samples(&mut self) {
        let Some(ring) = sample::ring() else { return };
        let (mut record, mut buffer) = (Vec::new(), FrameBuffer::default());
        // Other threads may fill the ring as fast as it empties.
        let mut words_left = ring.used();
        while words_left > 0 && ring.pop(&mut record) {
            words_left = words_left.saturating_sub(record.len());
            let Some(block) = Sampled::read(&record, &mut buffer) else {
                continue;
            };
            for tracker in self.list.iter_mut().filter(|it| it.interval.is_some()) {
                let frames = Some(buffer.frames()).filter(|it| !it.is_empty());
                tracker
                    .log
                    .add(block, frames.map(|it| lock(&tracker.stacks).intern(it)));
            }
        }
        for tracker in self.list.iter_mut().filter(|it| it.log.has_grown()) {
            tracker.log.drop_freed(&BLOCKS, &MAPPINGS);
        }
    }

    fn find(&mut self, id: u64) -> Option<&mut Tracker> {
        self.list.iter_mut().find(|tracker| tracker.id == id)
    }
}

fn drain_while_needed() {
    loop {
        thread::sleep(DRAIN_PERIOD);
        let _ = contain(patching::catch_up);
        let mut trackers = lock(&TRACKERS);
        trackers.drain();
        if trackers.list.is_empty() {
            trackers.has_thread = false;
            return;
        }
    }
}

/// Pins the frames that are in the ring, or have just moved from there to a table.
pub fn mark(marker: &Marker) {
    let trackers = lock(&TRACKERS);
    let mut words = Vec::from_iter(sample::ring().into_iter().flat_map(|ring| ring.unread()));
    for tracker in &trackers.list {
        words.extend(frames::to_pin(marker, lock(&tracker.stacks).handles()));
    }
    drop(trackers);
    gc::pin(marker, &words);
}

/// Held across a fork, so that the draining thread isn't in the middle of changing a table.
pub struct ForkGuard(MutexGuard<'static, Trackers>);

impl ForkGuard {
    pub fn acquire() -> Self {
        Self(lock(&TRACKERS))
    }

    pub fn release_in_child(mut self) {
        sample::note_fork();
        patching::IS_WANTED.set(false);
        self.0.has_thread = false;
        // Freeing the parent's logs would copy the pages that they are on.
        mem::forget(mem::take(&mut self.0.list));
    }
}

/// What a tracker has at one moment.
pub struct Reading {
    pub blocks: Blocks,
    /// The samples that found no room.
    pub dropped: u64,
    pub failure: Option<String>,
}

/// Owns a tracker from its first start. A fork leaves the tracker behind.
pub struct TrackerHandle(u64);

impl TrackerHandle {
    pub fn new() -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        Self(LAST_ID.fetch_add(1, Relaxed))
    }

    /// Begins or resumes, with about `interval` bytes between samples.
    pub fn start(&self, ruby: &Ruby, stacks: SharedStacks, interval: u64) -> Result<(), Error> {
        Capability::Malloc.require(ruby, "sample malloc")?;
        patching::start(ruby)?;
        let mut trackers = lock(&TRACKERS);
        if !trackers.has_thread {
            let builder = thread::Builder::new().name("vernier_rs mem".into());
            if let Err(cause) = signal::with_signals_blocked(|| builder.spawn(drain_while_needed)) {
                drop(trackers);
                return Err(error(
                    ruby,
                    format!("can't start the thread for malloc: {cause}"),
                ));
            }
            trackers.has_thread = true;
        }
        if trackers.list.is_empty() {
            BLOCKS.clear();
            MAPPINGS.remove(0..u64::MAX);
        }
        trackers.drain();
        match trackers.find(self.0) {
            Some(tracker) => tracker.interval = Some(interval),
            None => trackers.list.push(Tracker {
                id: self.0,
                log: BlockLog::default(),
                stacks,
                interval: Some(interval),
                dropped_before: DROPPED.load(Relaxed),
                failure: None,
            }),
        }
        trackers.drain();
        Ok(())
    }

    /// Takes no new blocks, and still sees frees.
    pub fn pause(&self) {
        self.with(|tracker| tracker.interval = None);
        lock(&TRACKERS).drain();
    }

    pub fn forget_failure(&self) {
        self.with(|tracker| tracker.failure = None);
    }

    pub fn read(&self) -> Option<Reading> {
        self.with(|tracker| Reading {
            blocks: tracker.log.live(&BLOCKS, &MAPPINGS),
            dropped: DROPPED.load(Relaxed) - tracker.dropped_before,
            failure: tracker.failure.clone(),
        })
    }

    pub fn prune_stacks(&self) {
        self.with(|tracker| tracker.log.prune_stacks(&mut lock(&tracker.stacks)));
    }

    pub fn close(&self) {
        lock(&TRACKERS).list.retain(|tracker| tracker.id != self.0);
    }

    fn with<T>(&self, work: impl FnOnce(&mut Tracker) -> T) -> Option<T> {
        let mut trackers = lock(&TRACKERS);
        trackers.drain();
        trackers.find(self.0).map(work)
    }
}

/// Runs inside the garbage collector. Sampling ends at the next drain.
impl Drop for TrackerHandle {
    fn drop(&mut self) {
        self.close();
    }
}
