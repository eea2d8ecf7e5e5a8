//! Tells processes apart. A pid can't: containers share them, and the system reuses them.

use super::{Profile, Thread};
use crate::memory::Grow;
use crate::os;
use rustc_hash::FxHashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

/// The key for whatever is summed or matched within one process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Process {
    pub pid: u32,
    /// From [`process_id`], or zero if the file has none.
    pub id: u64,
}

/// A random number for this process, which a fork or an exec draws anew. It has 53 bits, so
/// JavaScript reads it exactly.
pub fn process_id() -> u64 {
    static ID: AtomicU64 = AtomicU64::new(0);
    static WATCHES_FORKS: AtomicBool = AtomicBool::new(false);
    extern "C" fn forget() {
        ID.store(0, SeqCst);
    }

    // A `Once` could be inherited while locked, and a second handler does no harm.
    if !WATCHES_FORKS.load(SeqCst) {
        // SAFETY: the handler only stores to an atomic, which a forked child may do.
        let status = unsafe { libc::pthread_atfork(None, None, Some(forget)) };
        WATCHES_FORKS.store(status == 0, SeqCst);
    }
    // Forks inherit the hasher's random keys, so the pid and the time go in too.
    let fresh = (RandomState::new().hash_one((std::process::id(), os::now())) >> 11).max(1);
    ID.compare_exchange(0, fresh, SeqCst, SeqCst)
        .map_or_else(|known| known, |_| fresh)
}

impl Thread {
    pub fn process(&self) -> Process {
        Process {
            pid: self.pid,
            id: self.process_id,
        }
    }
}

/// What reports call a profile's processes: "7", and "7.2" for the second with that pid.
pub struct ProcessNames(FxHashMap<Process, usize>);

impl ProcessNames {
    pub fn of(profile: &Profile) -> Self {
        let threads = profile.everyone().iter().map(Thread::process);
        let counters = profile.meta.counters.iter();
        let (mut ranks, mut counts) = (FxHashMap::default(), FxHashMap::<u32, usize>::default());
        for process in threads.chain(counters.map(|counter| counter.process)) {
            ranks.make_room(1);
            counts.make_room(1);
            ranks.entry(process).or_insert_with(|| {
                let count = counts.entry(process.pid).or_default();
                *count += 1;
                *count
            });
        }
        Self(ranks)
    }

    pub fn get(&self, process: Process) -> String {
        match self.0.get(&process) {
            Some(rank @ 2..) => format!("{}.{rank}", process.pid),
            _ => process.pid.to_string(),
        }
    }
}
