//! The tracked objects that are still alive, by address.

use super::pacing::Level;
use crate::memory::{self, Grow};
use crate::profile::Site;
use crate::stack_table::StackId;
use crate::{MILLISECOND, Nanos};
use rustc_hash::FxHashMap;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};

/// A tracked object. With its address, it takes 16 bytes.
#[derive(Clone, Copy)]
struct Entry {
    /// The stack's index, and the level in the top [`LEVEL_BITS`].
    stack_and_level: u32,
    /// The time since tracking began, in [`LiveHeap::time_unit`]s.
    born: u32,
}

const LEVEL_BITS: u32 = 4;
const STACK_BITS: u32 = u32::BITS - LEVEL_BITS;
const _: () = assert!(Level::HIGHEST.0 >> LEVEL_BITS == 0);

impl Entry {
    fn new(stack: StackId, level: Level, born: u32) -> Self {
        Self {
            stack_and_level: stack.0 | u32::from(level.0) << STACK_BITS,
            born,
        }
    }

    fn stack(self) -> StackId {
        StackId(self.stack_and_level << LEVEL_BITS >> LEVEL_BITS)
    }

    fn level(self) -> Level {
        Level((self.stack_and_level >> STACK_BITS) as u8)
    }
}

/// The estimates of each stack that has allocated a tracked object.
#[derive(Default)]
struct Sites(FxHashMap<StackId, Site>);

impl Sites {
    #[inline]
    fn note_freed(&mut self, entry: Entry, rate: f64) {
        if let Some(site) = self.0.get_mut(&entry.stack()) {
            site.freed += entry.level().weight() as f64 / rate;
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Survivor {
    pub address: u64,
    pub stack: StackId,
    pub born_at: Nanos,
    pub level: Level,
}

/// Gives neighbouring addresses neighbouring buckets. The VM allocates and sweeps in order of
/// address, so most changes to the map then find their memory in the cache.
#[derive(Default)]
struct LocalityHasher(u64);

impl Hasher for LocalityHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes
            .iter()
            .fold(self.0, |word, &byte| word.rotate_left(8) ^ u64::from(byte));
    }

    fn write_u64(&mut self, address: u64) {
        self.0 = address;
    }

    /// The map finds a bucket by the low bits, and tells keys apart by the top seven.
    fn finish(&self) -> u64 {
        let mix = |word: u64| word.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bucket = (mix(self.0 >> 11) >> 24) + (self.0 & 2047) / 16;
        bucket | mix(self.0) & (0x7f << 57)
    }
}

/// A random sample of the heap. An object's chance to be in it is the rate, divided by the weight
/// of the object's level.
///
/// When it outgrows its limit, the rate is halved and each object is kept with probability ½.
/// Dividing by the rate then still gives estimates without bias.
pub struct LiveHeap {
    objects: HashMap<u64, Entry, BuildHasherDefault<LocalityHasher>>,
    /// The addresses that the next marking may find dead, even if it is a minor one.
    young: Vec<u64>,
    /// How many of the first of `young` have survived a marking.
    marked_count: usize,
    sites: Sites,
    began: Nanos,
    /// A millisecond, doubled whenever a time of birth no longer fits: first after 49 days.
    time_unit: Nanos,
    rate: f64,
    limit: usize,
    random: fastrand::Rng,
    allocated: u64,
    freed: u64,
}

impl LiveHeap {
    pub fn new(now: Nanos, rate: f64, limit: Option<usize>) -> Self {
        Self {
            objects: HashMap::default(),
            young: Vec::new(),
            marked_count: 0,
            sites: Sites::default(),
            began: now,
            time_unit: MILLISECOND,
            rate,
            limit: limit.unwrap_or(usize::MAX),
            random: fastrand::Rng::with_seed(now),
            allocated: 0,
            freed: 0,
        }
    }

    pub fn rate(&self) -> f64 {
        self.rate
    }

    /// How many objects were added, and how many of those were freed. Neither is scaled.
    pub fn counts(&self) -> (u64, u64) {
        (self.allocated, self.freed)
    }

    /// Which allocation to track next: 1 is the very next one that the hook sees. Gaps are `stretch`
    /// times as long as the rate makes them: shorter in bursts, and longer at a higher level.
    pub fn next_gap(&mut self, stretch: f64) -> u64 {
        let rate = self.rate / stretch;
        if rate >= 1.0 {
            return 1;
        }
        let misses = (1.0 - self.random.f64()).ln() / (-rate).ln_1p();
        (misses as u64).saturating_add(1)
    }

    /// Makes sure that [`Self::extend`] needn't allocate for `count` objects, one of them from
    /// `stack`.
    #[inline]
    pub fn make_room(&mut self, count: usize, stack: StackId) {
        self.objects.make_room(count);
        self.young.make_room(count);
        self.sites.0.make_room(count);
        assert!(
            stack.0 >> STACK_BITS == 0,
            "a heap has fewer than 2^28 stacks"
        );
    }

    /// Adds objects that were all chosen at the present rate.
    pub fn extend(&mut self, objects: impl IntoIterator<Item = Survivor>) {
        for Survivor {
            address,
            stack,
            born_at,
            level,
        } in objects
        {
            let born = self.units_until(born_at);
            self.objects.insert(address, Entry::new(stack, level, born));
            self.young.push(address);
            self.allocated += 1;
            self.sites.0.entry(stack).or_default().allocated += level.weight() as f64 / self.rate;
        }
        while self.objects.len() > self.limit {
            self.rate /= 2.0;
            self.objects.retain(|_, _| self.random.bool());
            let is_kept = |address: &u64| self.objects.contains_key(address);
            let marked = &self.young[..self.marked_count];
            self.marked_count = marked.iter().copied().filter(is_kept).count();
            self.young.retain(is_kept);
        }
    }

    fn units_until(&mut self, time: Nanos) -> u32 {
        loop {
            if let Ok(units) = (time.saturating_sub(self.began) / self.time_unit).try_into() {
                return units;
            }
            self.time_unit *= 2;
            self.objects.values_mut().for_each(|entry| entry.born /= 2);
        }
    }

    #[inline]
    pub fn remove(&mut self, address: u64) {
        if let Some(entry) = self.objects.remove(&address) {
            self.freed += 1;
            self.sites.note_freed(entry, self.rate);
        }
    }

    /// Notes the end of a marking, for a caller that will [`Self::remove`] the dead.
    pub fn note_marking(&mut self) {
        self.young.clear();
        self.settle_young();
    }

    fn settle_young(&mut self) {
        self.marked_count = self.young.len();
        self.young.shrink_to(2 * self.young.len().max(8192));
    }

    /// Notes the end of a marking, and removes the objects that it left unmarked. A minor marking
    /// leaves old objects alone, so those aren't asked about.
    pub fn remove_unmarked(
        &mut self,
        is_minor: bool,
        is_marked: impl Fn(u64) -> bool,
        is_old: impl Fn(u64) -> bool,
    ) {
        let mut young = std::mem::take(&mut self.young);
        if is_minor {
            young.retain(|&address| {
                let is_alive = is_marked(address);
                if !is_alive {
                    self.remove(address);
                }
                is_alive && !is_old(address)
            });
        } else {
            for (_, entry) in self.objects.extract_if(|&address, _| !is_marked(address)) {
                self.freed += 1;
                self.sites.note_freed(entry, self.rate);
            }
            // An old object that has lost its write barrier is young again from here on.
            young.clear();
            for &address in self.objects.keys().filter(|&&address| !is_old(address)) {
                memory::push(&mut young, address);
            }
        }
        self.young = young;
        self.settle_young();
    }

    /// The objects that are newer than the last marking. Nothing has yet shown them to be in use.
    pub fn unmarked(&self) -> &[u64] {
        &self.young[self.marked_count..]
    }

    /// Follows a compaction.
    pub fn relocate(&mut self, new_address: impl Fn(u64) -> u64) {
        let has_moved = |&address: &u64, _: &mut Entry| new_address(address) != address;
        let moved = memory::collect(self.objects.extract_if(has_moved));
        self.objects.make_room(moved.len());
        self.objects.extend(
            moved
                .into_iter()
                .map(|(address, entry)| (new_address(address), entry)),
        );
        for address in &mut self.young {
            *address = new_address(*address);
        }
    }

    /// Follows a renumbering of the stacks. Sites whose stack has no new id are dropped, so they
    /// must have no objects.
    pub fn renumber(&mut self, ids: &[Option<StackId>]) {
        for entry in self.objects.values_mut() {
            let stack = ids[entry.stack().index()].unwrap_or(entry.stack());
            *entry = Entry::new(stack, entry.level(), entry.born);
        }
        let renumbered = |(stack, site): (StackId, Site)| Some((ids[stack.index()]?, site));
        // The table's new rows are already in place, so this must not unwind.
        self.sites.0 = (std::mem::take(&mut self.sites.0)
            .into_iter()
            .filter_map(renumbered))
        .collect();
    }

    /// Gives memory back if most of the objects have gone.
    pub fn shrink(&mut self) {
        let mut smaller = HashMap::default();
        let is_sparse = self.objects.capacity() > 8 * self.objects.len().max(8192);
        if is_sparse && smaller.try_reserve(2 * self.objects.len()).is_ok() {
            smaller.extend(self.objects.drain());
            self.objects = smaller;
        }
    }

    /// Forgets the objects, and keeps the counts.
    pub fn clear(&mut self) {
        self.objects = HashMap::default();
        (self.young, self.marked_count) = (Vec::new(), 0);
    }

    pub fn stack_of(&self, address: u64) -> Option<StackId> {
        self.objects.get(&address).map(|entry| entry.stack())
    }

    pub fn survivors(&self) -> impl ExactSizeIterator<Item = Survivor> {
        self.objects.iter().map(|(&address, entry)| Survivor {
            address,
            stack: entry.stack(),
            level: entry.level(),
            born_at: self.began + u64::from(entry.born) * self.time_unit,
        })
    }

    /// The stacks that allocated a tracked object, in order.
    pub fn sites(&self) -> Vec<(StackId, Site)> {
        let mut sites = memory::collect(self.sites.0.iter().map(|(&stack, &site)| (stack, site)));
        sites.sort_unstable_by_key(|&(stack, _)| stack);
        sites
    }

    /// The bytes in use. The map has a power of two of buckets, and a control byte for each.
    pub fn memory(&self) -> usize {
        let buckets = if self.objects.capacity() == 0 {
            0
        } else {
            self.objects.capacity().next_power_of_two()
        };
        buckets * (size_of::<(u64, Entry)>() + 1)
            + self.young.capacity() * size_of::<u64>()
            + self.sites.0.capacity() * size_of::<(StackId, Site)>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Allocates 200,000 objects, and frees every second one at once.
    fn churn(seed: u64, rate: f64, limit: Option<usize>) -> LiveHeap {
        let mut heap = LiveHeap::new(seed, rate, limit);
        let mut address = heap.next_gap(1.0);
        while address <= 200_000 {
            heap.extend([Survivor {
                address,
                stack: StackId(0),
                born_at: 0,
                level: Level(0),
            }]);
            if address.is_multiple_of(2) {
                heap.remove(address);
            }
            assert!(heap.survivors().len() <= limit.unwrap_or(usize::MAX));
            address += heap.next_gap(1.0);
        }
        heap
    }

    #[test]
    fn sampled_and_thinned_estimates_have_no_bias() {
        for (rate, limit) in [(0.01, None), (1.0, Some(1500))] {
            let heaps: Vec<_> = (0..100).map(|seed| churn(seed, rate, limit)).collect();
            let mean = |read: fn(&LiveHeap) -> f64| heaps.iter().map(read).sum::<f64>() / 100.0;
            let live = mean(|heap| heap.survivors().len() as f64 / heap.rate());
            let freed = mean(|heap| heap.sites()[0].1.freed);
            assert!(
                (live - 1e5).abs() < 1500.0 && (freed - 1e5).abs() < 1500.0,
                "{live} {freed}"
            );
        }
    }

    fn add(heap: &mut LiveHeap, addresses: std::ops::Range<u64>) {
        heap.extend(addresses.map(|address| Survivor {
            address,
            stack: StackId(0),
            born_at: 0,
            level: Level(0),
        }));
    }

    #[test]
    fn an_object_keeps_its_level_through_a_renumbering() {
        let mut heap = LiveHeap::new(0, 0.5, None);
        heap.extend(
            [(1, Level(0)), (2, Level::HIGHEST)].map(|(address, level)| Survivor {
                address,
                stack: StackId(1),
                born_at: 0,
                level,
            }),
        );
        heap.renumber(&[None, Some(StackId(0))]);
        heap.remove(2);
        let (allocated, freed) = (65_538.0, 65_536.0);
        assert_eq!(heap.sites(), [(StackId(0), Site { allocated, freed })]);
    }

    #[test]
    fn a_minor_marking_asks_only_about_young_objects() {
        let mut heap = LiveHeap::new(0, 1.0, None);
        add(&mut heap, 0..6);
        heap.remove_unmarked(true, |address| address < 4, |address| address < 2);
        add(&mut heap, 6..8);
        assert_eq!((heap.counts(), heap.unmarked()), ((8, 2), &[6, 7][..]));

        heap.remove_unmarked(true, |_| false, |_| false);
        assert_eq!((heap.counts(), heap.unmarked()), ((8, 6), &[][..]));
        heap.remove_unmarked(false, |address| address == 1, |_| false);
        assert_eq!(Vec::from_iter(heap.survivors().map(|it| it.address)), [1]);

        // The major marking found that object young again.
        heap.remove_unmarked(true, |_| false, |_| false);
        assert_eq!(heap.counts(), (8, 8));
    }

    #[test]
    fn thinning_keeps_new_objects_apart_from_marked_ones() {
        let mut heap = LiveHeap::new(0, 1.0, Some(1000));
        add(&mut heap, 0..900);
        heap.remove_unmarked(true, |_| true, |_| false);
        add(&mut heap, 900..1800);
        let addresses = heap.survivors().map(|object| object.address);
        let mut new = Vec::from_iter(addresses.filter(|&address| address >= 900));
        new.sort_unstable();
        assert_eq!(heap.unmarked(), new);
    }

    #[test]
    fn times_of_birth_go_on_for_years() {
        let mut heap = LiveHeap::new(0, 1.0, None);
        let times = [1, 50, 1000].map(|days| days * 86_400_000 * MILLISECOND);
        heap.extend(times.map(|born_at| Survivor {
            address: born_at,
            stack: StackId(0),
            born_at,
            level: Level(0),
        }));
        let mut found = Vec::from_iter(heap.survivors().map(|object| object.born_at));
        found.sort_unstable();
        assert_eq!(found, times);
    }

    #[test]
    fn an_object_may_move_to_where_another_was() {
        let mut heap = LiveHeap::new(0, 1.0, None);
        heap.extend((1..=3).map(|address| Survivor {
            address,
            stack: StackId(address as u32),
            born_at: 0,
            level: Level(0),
        }));
        heap.relocate(|address| [0, 2, 9, 3][address as usize]);
        let stacks = [1, 2, 3, 9].map(|address| heap.stack_of(address).map(|stack| stack.0));
        assert_eq!(stacks, [None, Some(1), Some(3), Some(2)]);
    }
}
