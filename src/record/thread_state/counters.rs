//! What a thread has used, read exactly, for the requests that it runs.

use super::{ThreadState, cpu_clock};
use crate::Nanos;
use crate::profile::Split;

/// Readings, or the sum of some differences between them.
#[derive(Clone, Copy, Default)]
pub struct Counters {
    /// With the GVL, in GC too.
    running: Nanos,
    gc: Nanos,
    stalled: Nanos,
    cpu: Nanos,
    switches: u64,
    pub allocations: u64,
}

impl Counters {
    pub fn add_since(&mut self, earlier: &Self, later: &Self) {
        self.running += later.running.saturating_sub(earlier.running);
        self.gc += later.gc.saturating_sub(earlier.gc);
        self.stalled += later.stalled.saturating_sub(earlier.stalled);
        self.cpu += later.cpu.saturating_sub(earlier.cpu);
        self.switches += later.switches.saturating_sub(earlier.switches);
        self.allocations += later.allocations.saturating_sub(earlier.allocations);
    }

    /// Splits `length` into parts. Whatever the counters don't explain is time blocked.
    pub fn split(&self, length: Nanos) -> Split {
        let with_gvl = self.running.min(length);
        let stalled = self.stalled.min(length - with_gvl);
        let blocked = length - with_gvl - stalled;
        let native = cpu_clock::computed(self.cpu.saturating_sub(with_gvl), blocked, self.switches);
        let cpu_wait = Some(with_gvl.saturating_sub(self.cpu))
            .filter(|&time| time >= cpu_clock::MIN_CPU_WAIT)
            .unwrap_or(0);
        let on_cpu = with_gvl - cpu_wait;
        let gc_share = self.gc as f64 / with_gvl.max(1) as f64;
        let gc = ((on_cpu as f64 * gc_share) as Nanos).min(on_cpu);
        Split([on_cpu - gc, gc, native, stalled, blocked - native, cpu_wait])
    }
}

impl ThreadState {
    /// The counters now. The caller must have this thread's GVL.
    pub fn counters(&self, now: Nanos) -> Counters {
        let clocks = match self.holds_gvl.get() {
            true => self.run_until(now, self.accounted()).clocks,
            false => self.wait_until(now, self.accounted())[1].clocks,
        };
        Counters {
            running: clocks.running,
            gc: self.gc_time.get(),
            stalled: clocks.stalled,
            cpu: self.cpu_time(&clocks),
            switches: clocks.switches,
            allocations: self.allocations.get(),
        }
    }
}
