//! Reads a thread's CPU clock, as seldom as will do: each reading is a system call.

use super::ThreadState;
use crate::profile::Clocks;
use crate::record::event::{Event, Usage};
use crate::record::{RelaxedBool, RelaxedU64};
use crate::{Nanos, os};

/// Some collector weighs by CPU time, so every sample needs the clock.
pub static CPU_MODE: RelaxedBool = RelaxedBool::new(false);
/// Ruby's threads take turns on native ones (M:N), so no clock is one thread's own.
pub static THREADS_SHARE_CLOCKS: RelaxedBool = RelaxedBool::new(false);

/// After this much running or blocking, a thread reads its clock as the GVL changes hands.
const REREAD_AFTER: Nanos = 200_000;
/// In a long run, a thread reads its clock at a sample after this much time.
const REREAD_IN_RUN_AFTER: Nanos = 10_000_000;
/// A shorter time without a CPU is within the error of reading two clocks.
pub(super) const MIN_CPU_WAIT: Nanos = 50_000;
/// A system call, and going to sleep and waking, take CPU time too. So a wait counts as computing
/// only if it used more than this,
const MIN_COMPUTING: Nanos = 150_000;
/// A wait also counts if it used more than this, and over half of its length.
const MIN_COMPUTING_IF_BUSY: Nanos = 20_000;

/// A thread's CPU clock, and its other clocks when that was last read.
#[derive(Default)]
pub struct CpuClock {
    /// What the clock said when the thread was first seen, or zero.
    base: RelaxedU64,
    /// The time for which other threads worked while this one waited for them with the GVL.
    delegated: RelaxedU64,
    at: RelaxedU64,
    cpu: RelaxedU64,
    running: RelaxedU64,
    blocked: RelaxedU64,
    switches: RelaxedU64,
}

impl CpuClock {
    pub fn reset(&self, at: Nanos) {
        self.base.set(0);
        self.delegated.set(0);
        self.note(
            0,
            &Clocks {
                at,
                ..Clocks::default()
            },
        );
    }

    fn note(&self, cpu: Nanos, clocks: &Clocks) {
        self.at.set(clocks.at);
        self.cpu.set(cpu);
        self.running.set(clocks.running);
        self.blocked.set(clocks.blocked);
        self.switches.set(clocks.switches);
    }

    /// The time with the GVL since the last reading, beyond the CPU time. A clock that stands still
    /// couldn't be read.
    fn cpu_wait(&self, cpu: Nanos, clocks: &Clocks) -> Option<Event> {
        let running = clocks.running.saturating_sub(self.running.get());
        let used = cpu.checked_sub(self.cpu.get()).filter(|&used| used > 0)?;
        let total = running.saturating_sub(used);
        (total >= MIN_CPU_WAIT).then_some(Event::CpuWait {
            start: self.at.get(),
            end: clocks.at,
            total,
            running,
        })
    }

    /// The share of the time blocked since the last reading in which the thread computed. Any CPU
    /// time beyond its time with the GVL was used then.
    fn computing_share(&self, cpu: Nanos, clocks: &Clocks) -> f32 {
        let running = clocks.running.saturating_sub(self.running.get());
        let blocked = clocks.blocked.saturating_sub(self.blocked.get());
        let waits = clocks.switches.saturating_sub(self.switches.get());
        let used = cpu.saturating_sub(self.cpu.get()).saturating_sub(running);
        computed(used, blocked, waits) as f32 / blocked.max(1) as f32
    }
}

/// How much of the time `blocked` was computing, given the CPU time that those waits used.
pub(super) fn computed(used: Nanos, blocked: Nanos, waits: u64) -> Nanos {
    let per_wait = used / waits.max(1);
    let has_computed =
        per_wait > MIN_COMPUTING || (per_wait > MIN_COMPUTING_IF_BUSY && used > blocked / 2);
    if has_computed { used.min(blocked) } else { 0 }
}

impl ThreadState {
    pub(super) fn start_cpu_clock(&self) {
        if self.cpu.base.get() == 0 {
            self.cpu.base.set(os::cpu_time(self.native()).unwrap_or(0));
        }
    }

    /// Threads of other Ractors always share native ones.
    pub fn has_own_clock(&self) -> bool {
        self.in_main_ractor.get() && !THREADS_SHARE_CLOCKS.get()
    }

    /// CPU time since the thread was first seen. Without a clock of its own, that is taken to be
    /// its time with the GVL.
    pub fn cpu_time(&self, clocks: &Clocks) -> Nanos {
        if !self.has_own_clock() {
            return clocks.running;
        }
        match (os::cpu_time(self.native()), self.cpu.base.get()) {
            (Some(time), base @ 1..) => time.saturating_sub(base) + self.cpu.delegated.get(),
            _ => self.cpu.cpu.get(),
        }
    }

    /// Counts a pause as the thread's CPU time, where the collector has threads of its own.
    pub fn add_delegated_cpu(&self, time: Nanos) {
        self.cpu.delegated.set(self.cpu.delegated.get() + time);
    }

    /// For a sample of a thread that has the GVL.
    #[inline]
    pub fn usage(&self, now: Nanos) -> Usage {
        let read = || self.cpu_time(&self.run_until(now, self.accounted()).clocks);
        Usage {
            labels: self.labels(),
            cpu: if CPU_MODE.get() { read() } else { 0 },
            computing: 0.0,
        }
    }

    /// For a wait that has lasted until `clocks`.
    pub fn usage_in_wait(&self, clocks: &Clocks) -> Usage {
        let cpu = self.cpu_time(clocks);
        Usage {
            labels: self.labels(),
            cpu,
            computing: self.cpu.computing_share(cpu, clocks),
        }
    }

    /// Keeps the error in [`Self::usage_in_wait`] small: on a busy machine, time with the GVL is
    /// longer than its CPU time.
    #[inline]
    pub fn reread_cpu_after_run(&self, clocks: &Clocks) -> Option<Event> {
        let is_due = clocks.running.wrapping_sub(self.cpu.running.get()) >= REREAD_AFTER;
        is_due.then(|| self.reread_cpu(clocks))?
    }

    /// Keeps a sleep that no tick fell in out of the next wait's share.
    #[inline]
    pub fn reread_cpu_after_wait(&self, clocks: &Clocks) -> Option<Event> {
        let is_due = clocks.blocked.wrapping_sub(self.cpu.blocked.get()) >= REREAD_AFTER;
        is_due.then(|| self.reread_cpu(clocks))?
    }

    /// Tells in which part of a long run the thread lacked a CPU.
    #[inline]
    pub fn reread_cpu_in_run(&self, now: Nanos) -> Option<Event> {
        let clocks = self.run_until(now, self.accounted()).clocks;
        let is_due = clocks.running.saturating_sub(self.cpu.running.get()) >= REREAD_IN_RUN_AFTER;
        is_due.then(|| self.reread_cpu(&clocks))?
    }

    pub fn reread_cpu(&self, clocks: &Clocks) -> Option<Event> {
        self.note_cpu(self.cpu_time(clocks), clocks)
    }

    /// Only for the thread itself. Returns the event to report, if it has lacked a CPU since the
    /// last reading.
    #[must_use]
    pub fn note_cpu(&self, cpu: Nanos, clocks: &Clocks) -> Option<Event> {
        let event = self.cpu.cpu_wait(cpu, clocks);
        self.cpu.note(cpu, clocks);
        event
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MILLISECOND as MS;

    #[test]
    fn cpu_time_beyond_running_is_computing_unless_it_is_the_cost_of_waking() {
        let share = |cpu, switches| {
            let clocks = Clocks {
                running: 2 * MS,
                blocked: 8 * MS,
                switches,
                ..Clocks::default()
            };
            CpuClock::default().computing_share(cpu, &clocks)
        };
        assert_eq!(
            [share(2 * MS, 1), share(4 * MS, 1), share(4 * MS, 100)],
            [0.0, 0.25, 0.0]
        );
    }
}
