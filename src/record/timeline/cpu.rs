//! Weighs a thread's samples by its own CPU clock.
//!
//! Ticks come by the real clock, since the kernel's CPU timers fire only every few milliseconds.
//! Each sample then takes from what the thread has used and no sample has taken yet.

use crate::Nanos;
use crate::profile::State;

pub struct CpuMeter {
    interval: Nanos,
    /// The thread's CPU clock, as far as the samples have accounted for it.
    charged: Nanos,
}

impl CpuMeter {
    pub fn new(cpu: Nanos, interval: Nanos) -> Self {
        Self {
            interval,
            charged: cpu,
        }
    }

    /// To the nearest interval.
    fn unspent(&self, cpu: Nanos) -> u64 {
        (cpu + self.interval / 2).saturating_sub(self.charged) / self.interval
    }

    /// The weight of `ticks` in a state. Running code takes all that is left, so the total is the
    /// clock's.
    pub fn take(&mut self, state: State, ticks: u64, cpu: Nanos) -> u64 {
        let weight = match state {
            State::Running => self.unspent(cpu),
            State::Gc | State::Native => ticks.min(self.unspent(cpu + self.interval)),
            State::Blocked | State::GvlWait => 0,
        };
        self.charged += weight * self.interval;
        weight
    }
}
