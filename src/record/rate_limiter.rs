//! Limits how much of a thread's time the profiler takes. Signal-safe.

use super::RelaxedU64;
use crate::Nanos;

/// A token bucket, kept as the time at which it is no longer empty.
#[derive(Default)]
pub struct RateLimiter {
    throttled_until: RelaxedU64,
}

impl RateLimiter {
    pub const fn new() -> Self {
        Self {
            throttled_until: RelaxedU64::new(0),
        }
    }

    #[inline]
    pub fn is_throttled(&self, now: Nanos) -> bool {
        self.throttled_until.get() > now
    }

    /// Takes `cost` out of a bucket that refills in real time and holds `burst`. Work that went
    /// ahead while throttled cancels the earlier debt, so that debt can't pile up.
    #[inline]
    pub fn spend(&self, now: Nanos, cost: Nanos, burst: Nanos) {
        let level = self
            .throttled_until
            .get()
            .clamp(now.saturating_sub(burst), now);
        self.throttled_until.set(level + cost);
    }

    pub fn reset(&self) {
        self.throttled_until.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_allows_a_burst_and_then_the_steady_rate() {
        let (limiter, mut allowed) = (RateLimiter::default(), Vec::new());
        for now in 1000..1100 {
            if !limiter.is_throttled(now) {
                limiter.spend(now, 20, 60);
                allowed.push(now - 1000);
            }
        }
        assert_eq!(allowed, [0, 1, 2, 3, 20, 40, 60, 80]);
    }
}
