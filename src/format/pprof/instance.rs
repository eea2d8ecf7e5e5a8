//! Keeps two pushes from looking like copies to Pyroscope.
//!
//! Of the profiles with the same labels and the same millisecond, the server keeps one
//! (`skipDuplicates` in its `pkg/querier/select_merge.go`). A label for each process would add
//! series with every fork. So a process and all its forks are one instance, with one label, and
//! they share a table in which each push claims a millisecond.

use crate::profile::process_id;
use crate::{MILLISECOND, Nanos};
use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous};
use std::io;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const SLOTS: u64 = 4096;

/// For each remainder of a division by [`SLOTS`], the latest such millisecond that was claimed.
type Claims = [AtomicU64; SLOTS as usize];

pub struct Instance {
    pub id: u64,
    claims: &'static Claims,
}

impl Instance {
    /// Its memory is never freed.
    pub fn new() -> io::Result<Self> {
        const SIZE: NonZeroUsize = NonZeroUsize::new(size_of::<Claims>()).unwrap();
        let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: a new mapping overlaps nothing. It is aligned to a page, is never unmapped, and
        // holds zeros, which are valid atomics. Other processes use it only as these atomics.
        let claims = unsafe {
            (mmap_anonymous(None, SIZE, access, MapFlags::MAP_SHARED)?.cast::<Claims>()).as_ref()
        };
        Ok(Self {
            id: process_id(),
            claims,
        })
    }

    /// Returns `time`, or a time just after it, in a millisecond that no other call has had.
    pub fn claim(&self, time: Nanos) -> Nanos {
        let slot = |millisecond: u64| &self.claims[(millisecond % SLOTS) as usize];
        let wanted = time / MILLISECOND;
        let claimed = (wanted..wanted + SLOTS)
            .find(|&millisecond| slot(millisecond).fetch_max(millisecond, Relaxed) < millisecond)
            .unwrap_or_else(|| slot(wanted).fetch_add(SLOTS, Relaxed) + SLOTS);
        (claimed.saturating_mul(MILLISECOND)).saturating_add(time % MILLISECOND)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn a_time_moves_only_as_far_as_it_must() {
        let instance = Instance::new().unwrap();
        let times = [90_000_007, 90_000_008, 50_000_000, 91_500_000];
        assert_eq!(
            times.map(|time| instance.claim(time)),
            [90_000_007, 91_000_008, 50_000_000, 92_500_000]
        );
    }

    #[test]
    fn no_millisecond_is_given_twice_when_the_table_is_full() {
        let instance = Instance::new().unwrap();
        let claims = (0..SLOTS + 50).map(|_| instance.claim(1 << 60) / MILLISECOND);
        assert_eq!(BTreeSet::from_iter(claims).len() as u64, SLOTS + 50);
    }
}
