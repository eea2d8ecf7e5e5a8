//! The sampled blocks and mappings that haven't been freed. Each has its event's serial number.
//!
//! Runs inside `malloc` and `free`, on any thread. Must not lock, allocate or panic. A caller that
//! never finishes, as in a forked child, only keeps its slot.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering::*};

const BUCKETS: usize = 1 << 15;
const WAYS: usize = u8::BITS as usize;
const MOST_MAPPINGS: usize = 8192;

struct BlockSlot {
    /// Zero while the slot is empty, or being filled.
    address: AtomicU64,
    serial: AtomicU64,
}

/// A set-associative table, by address. Most frees read one byte of it.
pub struct SampledBlocks {
    /// For each bucket, a bit for each way that is taken.
    taken: [AtomicU8; BUCKETS],
    /// Ways are filled in order, so the later ones' pages are seldom touched.
    ways: [[BlockSlot; BUCKETS]; WAYS],
}

#[inline]
fn bucket_of(address: u64) -> usize {
    (address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - BUCKETS.ilog2())) as usize
}

impl SampledBlocks {
    /// With more blocks than this, buckets begin to fill up.
    pub const COMFORTABLE: usize = BUCKETS;

    #[expect(clippy::new_without_default, reason = "only a static has room for it")]
    pub const fn new() -> Self {
        const fn way() -> [BlockSlot; BUCKETS] {
            [const {
                BlockSlot {
                    address: AtomicU64::new(0),
                    serial: AtomicU64::new(0),
                }
            }; BUCKETS]
        }
        Self {
            taken: [const { AtomicU8::new(0) }; BUCKETS],
            ways: [const { way() }; WAYS],
        }
    }

    /// False if there is no room.
    pub fn insert(&self, address: u64, serial: u64) -> bool {
        let bucket = bucket_of(address);
        let take = |&way: &usize| self.taken[bucket].fetch_or(1 << way, Acquire) & 1 << way == 0;
        let Some(way) = (0..WAYS).find(take) else {
            return false;
        };
        self.ways[way][bucket].serial.store(serial, Relaxed);
        self.ways[way][bucket].address.store(address, Release);
        true
    }

    /// Call before the address is given back, since another thread may get it at once.
    #[inline]
    pub fn remove(&self, address: u64) {
        if self.taken[bucket_of(address)].load(Relaxed) != 0 {
            self.remove_if_there(address);
        }
    }

    #[cold]
    fn remove_if_there(&self, address: u64) {
        for (way, slot) in self.slots_with(address) {
            if slot
                .address
                .compare_exchange(address, 0, Relaxed, Relaxed)
                .is_ok()
            {
                self.taken[bucket_of(address)].fetch_and(!(1 << way), Release);
            }
        }
    }

    pub fn has(&self, address: u64, serial: u64) -> bool {
        self.slots_with(address)
            .any(|(_, slot)| slot.serial.load(Relaxed) == serial)
    }

    pub fn len(&self) -> usize {
        self.taken
            .iter()
            .map(|ways| ways.load(Relaxed).count_ones() as usize)
            .sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn clear(&self) {
        for (bucket, ways) in self.taken.iter().enumerate() {
            if ways.load(Relaxed) != 0 {
                let addresses = self
                    .ways
                    .iter()
                    .map(|way| way[bucket].address.load(Relaxed));
                addresses.for_each(|address| self.remove(address));
            }
        }
    }

    fn slots_with(&self, address: u64) -> impl Iterator<Item = (usize, &BlockSlot)> {
        let bucket = bucket_of(address);
        let taken = self.taken[bucket].load(Relaxed);
        let ways = (0..WAYS).filter(move |way| taken & 1 << way != 0 && address != 0);
        ways.map(move |way| (way, &self.ways[way][bucket]))
            .filter(move |(_, slot)| slot.address.load(Acquire) == address)
    }
}

struct MappingSlot {
    /// Zero while the slot is free.
    serial: AtomicU64,
    start: AtomicU64,
    /// Zero while the slot is free, or being filled.
    end: AtomicU64,
}

/// A list of ranges, since any part of a mapping can be unmapped. A mapping with a hole is two
/// ranges with one serial number.
pub struct SampledMappings {
    slots: [MappingSlot; MOST_MAPPINGS],
    /// No later slot has ever been used.
    used: AtomicUsize,
}

impl SampledMappings {
    #[expect(clippy::new_without_default, reason = "only a static has room for it")]
    pub const fn new() -> Self {
        Self {
            slots: [const {
                MappingSlot {
                    serial: AtomicU64::new(0),
                    start: AtomicU64::new(0),
                    end: AtomicU64::new(0),
                }
            }; MOST_MAPPINGS],
            used: AtomicUsize::new(0),
        }
    }

    /// False if there is no room. A serial number is never zero.
    pub fn insert(&self, range: Range<u64>, serial: u64) -> bool {
        let take = |slot: &MappingSlot| {
            slot.serial.load(Relaxed) == 0
                && slot
                    .serial
                    .compare_exchange(0, serial, Acquire, Relaxed)
                    .is_ok()
        };
        let Some(index) = self.slots.iter().position(take) else {
            return false;
        };
        self.used.fetch_max(index + 1, Relaxed);
        self.slots[index].start.store(range.start, Relaxed);
        self.slots[index].end.store(range.end, Release);
        true
    }

    pub fn remove(&self, cut: Range<u64>) {
        for (slot, range) in self.filled() {
            if range.start >= cut.end || range.end <= cut.start {
                continue;
            }
            match (range.start < cut.start, cut.end < range.end) {
                (true, has_tail) => {
                    let is_cut = slot
                        .end
                        .compare_exchange(range.end, cut.start, Relaxed, Relaxed);
                    if has_tail && is_cut.is_ok() {
                        self.insert(cut.end..range.end, slot.serial.load(Relaxed));
                    }
                }
                (false, true) => slot.start.store(cut.end, Relaxed),
                (false, false) => {
                    if slot
                        .end
                        .compare_exchange(range.end, 0, Relaxed, Relaxed)
                        .is_ok()
                    {
                        slot.serial.store(0, Release);
                    }
                }
            }
        }
    }

    /// Each range that is left, after its serial number.
    pub fn ranges(&self) -> impl Iterator<Item = (u64, Range<u64>)> {
        self.filled()
            .map(|(slot, range)| (slot.serial.load(Relaxed), range))
    }

    fn filled(&self) -> impl Iterator<Item = (&MappingSlot, Range<u64>)> {
        self.slots
            .iter()
            .take(self.used.load(Relaxed))
            .filter_map(|slot| {
                let (end, start) = (slot.end.load(Acquire), slot.start.load(Relaxed));
                // Another thread may have refilled the slot between the two loads.
                (end != 0 && slot.end.load(Acquire) == end).then_some((slot, start..end))
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_is_there_until_its_address_is_removed() {
        static BLOCKS: SampledBlocks = SampledBlocks::new();
        let mut alike = (16..)
            .step_by(16)
            .filter(|&it| bucket_of(it) == bucket_of(0));
        let addresses = Vec::from_iter(alike.by_ref().take(WAYS));
        assert!(addresses.iter().all(|&it| BLOCKS.insert(it, it + 1)));
        let extra = alike.next().unwrap();
        assert!(!BLOCKS.insert(extra, 1));

        for address in [0, extra, addresses[3]] {
            BLOCKS.remove(address);
        }
        assert!(BLOCKS.insert(addresses[3], 7));
        let is_there = |&address: &u64| BLOCKS.has(address, address + 1);
        assert_eq!(addresses.iter().position(|it| !is_there(it)), Some(3));
        assert_eq!(BLOCKS.len(), WAYS);
        BLOCKS.clear();
        assert!(BLOCKS.is_empty());
    }

    #[test]
    fn threads_that_share_buckets_lose_no_block() {
        static BLOCKS: SampledBlocks = SampledBlocks::new();
        let alike = (16..).step_by(16).filter(|&it| bucket_of(it) == 5);
        std::thread::scope(|scope| {
            for address in alike.take(4) {
                scope.spawn(move || {
                    for serial in 0..100_000 {
                        assert!(BLOCKS.insert(address, serial) && BLOCKS.has(address, serial));
                        BLOCKS.remove(address);
                    }
                });
            }
        });
        assert!(BLOCKS.is_empty());
    }

    #[test]
    fn any_part_of_a_mapping_can_go() {
        static MAPPINGS: SampledMappings = SampledMappings::new();
        assert!(MAPPINGS.insert(100..200, 1) && MAPPINGS.insert(200..300, 2));
        for cut in [50..110, 190..210, 140..150, 300..400] {
            MAPPINGS.remove(cut);
        }
        let left = [(1, 110..140), (2, 210..300), (1, 150..190)];
        assert_eq!(Vec::from_iter(MAPPINGS.ranges()), left);
        MAPPINGS.remove(0..u64::MAX);
        assert_eq!(MAPPINGS.ranges().count(), 0);
    }
}
