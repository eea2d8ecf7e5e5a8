//! Reads a thread's CPU clock, as seldom as will do: each reading is a system call.
//!
//! Runs in the signal handler and in hooks.

use super::slot::{Flag, Slot, Word};
use vernier_rs_core::profile::{Clocks, LabelsId};
use vernier_rs_core::record::event::Usage;
use vernier_rs_core::{Nanos, os};

/// Some collector weighs by CPU time, so every sample needs the clock.
pub static WANTS_CPU: Flag = Flag::new();
/// Ruby's threads take turns on native ones, so no clock is one thread's own.
pub static THREADS_SHARE_CLOCKS: Flag = Flag::new();

/// After this much running, or this much blocking, a thread reads its clock as the GVL changes hands.
const REREAD_AFTER: Nanos = 200_000;
/// A system call, and going to sleep and waking, take CPU time too. A wait has computed if it took more
/// than the first of these, or more than the second and was busy for most of its length.
const COMPUTED: Nanos = 150_000;
const COMPUTED_IF_BUSY: Nanos = 20_000;

/// A thread's CPU clock, and its other clocks when that was last read.
#[derive(Default)]
pub struct CpuAccount {
    /// What the clock said when the thread was first seen, or zero.
    base: Word,
    cpu: Word,
    running: Word,
    blocked: Word,
    switches: Word,
}

impl CpuAccount {
    pub fn reset(&self) {
        [
            &self.base,
            &self.cpu,
            &self.running,
            &self.blocked,
            &self.switches,
        ]
        .iter()
        .for_each(|word| word.set(0));
    }
}

impl Slot {
    /// Call once its native thread is known.
    pub fn start_cpu_clock(&self) {
        if self.cpu.base.get() == 0 {
            self.cpu.base.set(os::cpu_time(self.native()).unwrap_or(0));
        }
    }

    /// Threads of other Ractors always share native ones.
    pub fn has_own_clock(&self) -> bool {
        self.in_main_ractor.get() && !THREADS_SHARE_CLOCKS.get()
    }

    /// Since it was first seen. A thread with no clock of its own is taken to use a CPU while it has the GVL.
    pub fn cpu_time(&self, clocks: &Clocks) -> Nanos {
        if !self.has_own_clock() {
            return clocks.running;
        }
        let base = self.cpu.base.get();
        os::cpu_time(self.native())
            .filter(|_| base != 0)
            .map_or(self.cpu.cpu.get(), |time| time.saturating_sub(base))
    }

    /// For a sample of a thread that has the GVL.
    #[inline]
    pub fn usage(&self, now: Nanos) -> Usage {
        let read = || self.cpu_time(&self.run_until(now, self.accounted()).clocks);
        Usage {
            labels: self.labels(),
            cpu: if WANTS_CPU.get() { read() } else { 0 },
            computing: 0.0,
        }
    }

    /// For a wait that has lasted until `clocks`. What the thread has used beyond its running, it used then.
    pub fn usage_in_wait(&self, clocks: &Clocks) -> Usage {
        let (cpu, last) = (self.cpu_time(clocks), &self.cpu);
        let used = cpu
            .saturating_sub(last.cpu.get())
            .saturating_sub(clocks.running.saturating_sub(last.running.get()));
        let share = used as f32 / clocks.blocked.saturating_sub(last.blocked.get()).max(1) as f32;
        let each = used / clocks.switches.saturating_sub(last.switches.get()).max(1);
        let has_computed = each > COMPUTED || (each > COMPUTED_IF_BUSY && share > 0.5);
        Usage {
            labels: self.labels(),
            cpu,
            computing: if has_computed { share.min(1.0) } else { 0.0 },
        }
    }

    /// Keeps the error in [`Self::usage_in_wait`] small: a busy machine makes running longer than its CPU time.
    #[inline]
    pub fn reread_cpu_after_run(&self, clocks: &Clocks) {
        if clocks.running.wrapping_sub(self.cpu.running.get()) >= REREAD_AFTER {
            self.note_cpu(self.cpu_time(clocks), clocks);
        }
    }

    /// Keeps a sleep that no tick fell in out of the next wait's share.
    #[inline]
    pub fn reread_cpu_after_wait(&self, clocks: &Clocks) {
        if clocks.blocked.wrapping_sub(self.cpu.blocked.get()) >= REREAD_AFTER {
            self.note_cpu(self.cpu_time(clocks), clocks);
        }
    }

    pub fn note_cpu(&self, cpu: Nanos, clocks: &Clocks) {
        self.cpu.cpu.set(cpu);
        self.cpu.running.set(clocks.running);
        self.cpu.blocked.set(clocks.blocked);
        self.cpu.switches.set(clocks.switches);
    }

    pub fn labels(&self) -> LabelsId {
        LabelsId(self.labels.get() as u16)
    }
}
