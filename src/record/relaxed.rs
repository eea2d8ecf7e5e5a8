//! Atomics for values that may be read while they are written, with no promise of order.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

macro_rules! relaxed {
    ($name:ident($atomic:ty): $value:ty) => {
        #[derive(Default)]
        pub struct $name($atomic);

        impl $name {
            pub const fn new(value: $value) -> Self {
                Self(<$atomic>::new(value))
            }

            #[inline]
            pub fn get(&self) -> $value {
                self.0.load(Relaxed)
            }

            #[inline]
            pub fn set(&self, value: $value) {
                self.0.store(value, Relaxed);
            }
        }
    };
}

relaxed!(RelaxedU64(AtomicU64): u64);
relaxed!(RelaxedBool(AtomicBool): bool);

impl RelaxedU64 {
    /// Adds one and returns the sum. It takes no bus lock, so parallel callers may lose a count.
    #[inline]
    pub fn increment(&self) -> u64 {
        let sum = self.get() + 1;
        self.set(sum);
        sum
    }
}
