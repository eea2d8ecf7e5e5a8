//! Gathers freed addresses, so that the heap trackers are locked once for many of them, and their
//! cache misses overlap.

use super::{Full, RelaxedU64};

const CAPACITY: usize = 256;

/// A batch of freed addresses. Only one thread at a time may use it.
pub struct FreeBatch {
    addresses: [RelaxedU64; CAPACITY],
    count: RelaxedU64,
}

impl FreeBatch {
    pub const fn empty() -> Self {
        Self {
            addresses: [const { RelaxedU64::new(0) }; CAPACITY],
            count: RelaxedU64::new(0),
        }
    }

    /// Adds an address. An error says that the batch must be taken before the next push.
    #[inline]
    pub fn push(&self, address: u64) -> Result<(), Full> {
        let index = self.count.get() as usize % CAPACITY;
        self.addresses[index].set(address);
        self.count.set(index as u64 + 1);
        if index + 1 < CAPACITY {
            Ok(())
        } else {
            Err(Full)
        }
    }

    /// Empties the batch. The addresses must be read before the next push.
    pub fn take(&self) -> impl Iterator<Item = u64> + Clone {
        let count = self.count.get() as usize;
        self.clear();
        self.addresses[..count].iter().map(RelaxedU64::get)
    }

    pub fn clear(&self) {
        self.count.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_address_comes_out_once() {
        let (batch, mut taken) = (FreeBatch::empty(), Vec::new());
        for address in 0..1000 {
            if batch.push(address).is_err() {
                taken.extend(batch.take());
            }
        }
        taken.extend(batch.take());
        assert_eq!(taken, Vec::from_iter(0..1000));
    }
}
