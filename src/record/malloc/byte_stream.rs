//! Decides which blocks are sampled, and how many bytes each stands for.
//!
//! Runs inside `malloc`, on any thread. Must not lock, allocate, panic or use thread-locals.

use crate::record::RelaxedU64;
use crate::record::schedule::scramble;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const STRIPES: usize = 64;

/// All allocated bytes, laid end to end and cut into strata of one interval. One byte of each
/// stratum is picked at random, and its block stands for the whole stratum. That has no bias, and
/// varies less than gaps drawn one by one. A block of an interval or more stands for itself.
///
/// Each stripe is one thread's stream. A thread whose stripe is another's draws for each block by
/// itself, since a race in a stream would pick some bytes twice.
pub struct ByteStream {
    stripes: [Stripe; STRIPES],
    random: RelaxedU64,
}

#[repr(align(64))]
struct Stripe {
    owner: AtomicU64,
    stratum: RelaxedU64,
    before_pick: RelaxedU64,
    /// The rest of the stratum, the picked byte included.
    from_pick: RelaxedU64,
}

impl Default for ByteStream {
    fn default() -> Self {
        Self::new()
    }
}

impl ByteStream {
    pub const fn new() -> Self {
        Self {
            stripes: [const {
                Stripe {
                    owner: AtomicU64::new(0),
                    stratum: RelaxedU64::new(u64::MAX),
                    before_pick: RelaxedU64::new(0),
                    from_pick: RelaxedU64::new(0),
                }
            }; STRIPES],
            random: RelaxedU64::new(0),
        }
    }

    pub fn seed(&self, seed: u64) {
        self.random.set(scramble(seed) >> 1);
    }

    /// Frees the stripes, some of whose threads may have ended.
    pub fn release_stripes(&self) {
        self.stripes
            .iter()
            .for_each(|it| it.owner.store(0, Relaxed));
    }

    /// The bytes that a new block stands for, which are zero unless it is sampled. `thread` is the
    /// caller's handle. The interval may differ from call to call.
    #[inline]
    pub fn weigh(&self, size: u64, interval: u64, thread: u64) -> u64 {
        let hash = thread.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let stripe = &self.stripes[(hash >> (u64::BITS - STRIPES.ilog2())) as usize];
        let (is_own, before_pick) = (
            stripe.owner.load(Relaxed) == thread,
            stripe.before_pick.get(),
        );
        if is_own && size <= before_pick && size < interval && stripe.stratum.get() <= interval {
            stripe.before_pick.set(before_pick - size);
            return 0;
        }
        self.weigh_slowly(stripe, size, interval, thread)
    }

    #[cold]
    fn weigh_slowly(&self, stripe: &Stripe, size: u64, interval: u64, thread: u64) -> u64 {
        if size >= interval {
            return size;
        }
        let random = || scramble(self.random.increment() ^ thread);
        let pick = || ((u128::from(random()) * u128::from(interval)) >> 64) as u64;
        let is_own = match stripe.owner.load(Relaxed) {
            0 => stripe
                .owner
                .compare_exchange(0, thread, Relaxed, Relaxed)
                .is_ok(),
            owner => owner == thread,
        };
        if !is_own {
            return if pick() < size { interval } else { 0 };
        }
        let mut stratum = stripe.stratum.get();
        let (mut before_pick, mut from_pick) = (stripe.before_pick.get(), stripe.from_pick.get());
        // A shorter interval begins at once, and a longer one with the next stratum.
        if stratum > interval {
            before_pick = pick();
            (stratum, from_pick) = (interval, interval - before_pick);
        }
        let mut weight = 0;
        while size > before_pick {
            let offset = pick();
            weight += stratum;
            before_pick += from_pick + offset;
            (stratum, from_pick) = (interval, interval - offset);
        }
        stripe.stratum.set(stratum);
        stripe.before_pick.set(before_pick - size);
        stripe.from_pick.set(from_pick);
        weight
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: u64 = 512 << 10;

    /// The estimate of the blocks of `size` bytes, as a share of their real 200 MB. Each comes after
    /// another block, which keeps step with the strata.
    fn share(seed: u64, size: u64, interval: impl Fn(u64) -> u64) -> f64 {
        let (stream, count) = (ByteStream::new(), 200_000_000 / size);
        stream.seed(seed);
        let weigh = |index| {
            stream.weigh(size.next_power_of_two() * 2 - size, interval(index), 1);
            stream.weigh(size, interval(index), 1)
        };
        (0..count).map(weigh).sum::<u64>() as f64 / (count * size) as f64
    }

    fn mean(share: impl Fn(u64) -> f64) -> f64 {
        (0..40).map(share).sum::<f64>() / 40.0
    }

    #[test]
    fn blocks_of_any_size_are_estimated_without_bias() {
        for size in [4000, 65_536, 300_000, INTERVAL - 1] {
            let mean = mean(|seed| share(seed, size, |_| INTERVAL));
            assert!((mean - 1.0).abs() < 0.02, "{size}: {mean}");
        }
    }

    #[test]
    fn large_blocks_are_exact() {
        assert_eq!(share(1, INTERVAL, |_| INTERVAL), 1.0);
    }

    #[test]
    fn threads_that_run_at_once_add_no_bias() {
        let stream = ByteStream::new();
        let sum = |thread| {
            (0..100_000)
                .map(|_| stream.weigh(100, 1000, thread))
                .sum::<u64>()
        };
        let threads = 2 * STRIPES as u64;
        let total: u64 = std::thread::scope(|scope| {
            let all = Vec::from_iter((1..=threads).map(|it| scope.spawn(move || sum(it))));
            all.into_iter().map(|it| it.join().unwrap()).sum()
        });
        let share = total as f64 / (threads * 10_000_000) as f64;
        assert!((share - 1.0).abs() < 0.02, "{share}");
    }

    #[test]
    fn a_changing_interval_adds_no_bias() {
        let mean = mean(|seed| share(seed, 4000, |index| INTERVAL >> (index / 100 % 5)));
        assert!((mean - 1.0).abs() < 0.02, "{mean}");
    }
}
