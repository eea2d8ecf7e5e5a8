//! Gathers freed addresses, so that the trackers are locked once for many and their cache misses overlap.
//!
//! Only a sweep adds to the batch, and sweeps exclude each other. It is delivered before the step ends,
//! so before any of its addresses can hold a new object.

use super::Watchers;
use crate::vm::VALUE;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use vernier_rs_core::record::Full;

const CAPACITY: usize = 256;

static BATCH: [AtomicU64; CAPACITY] = [const { AtomicU64::new(0) }; CAPACITY];
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// Adds an address. An error says that the batch must now be delivered.
#[inline]
pub fn note(address: VALUE) -> Result<(), Full> {
    let count = COUNT.load(Relaxed) % CAPACITY;
    BATCH[count].store(address, Relaxed);
    COUNT.store(count + 1, Relaxed);
    if count + 1 < CAPACITY {
        Ok(())
    } else {
        Err(Full)
    }
}

/// Drops what a step whose end went unseen has left. The trackers must have given up.
pub fn discard() {
    COUNT.store(0, Relaxed);
}

/// For the collector's own callbacks.
pub fn deliver(watchers: &mut Watchers) {
    let batch = &BATCH[..COUNT.swap(0, Relaxed)];
    for tracker in &mut watchers.trackers {
        let heap = tracker.heap();
        batch
            .iter()
            .for_each(|address| heap.remove(address.load(Relaxed)));
    }
}
