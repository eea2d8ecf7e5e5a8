//! What the sampler knows of one Ruby thread.
//!
//! The thread itself writes its state, in hooks and in the signal handler. Other threads only read
//! it, except to say that it is ready to run, or to sample it while it sleeps. All of it is signal-safe.

mod counters;
mod cpu_clock;
mod fibers;
mod spans;

pub use counters::Counters;
pub use cpu_clock::{CPU_MODE, THREADS_SHARE_CLOCKS};
pub use fibers::{Callers, FiberState};
pub use spans::StateSpan;

use super::event::{Serial, SkippedSwitches};
use super::{Position, RateLimiter, RelaxedBool, RelaxedU64, TargetId};
use crate::Nanos;
use crate::os::NativeThread;
use crate::profile::{Clocks, DropReason, LabelsId};
use cpu_clock::CpuClock;
use std::sync::atomic::{AtomicU64, Ordering::*, compiler_fence};

/// States are reused but never freed, so a stale reference is harmless.
#[derive(Default)]
pub struct ThreadState {
    /// The address of the `Thread`, or zero while the state is unused.
    object: RelaxedU64,
    serial: RelaxedU64,
    native: [RelaxedU64; 2],
    /// One more than the thread's [`TargetId`], or zero.
    target: RelaxedU64,
    clocks: [RelaxedU64; 5],
    /// The ticks up to here have been reported.
    accounted: RelaxedU64,
    /// When the thread began to wait for the GVL, or zero, and the sample clock then.
    ready_at: AtomicU64,
    ready_position: RelaxedU64,
    skipped_switches: [RelaxedU64; 2],
    labels: RelaxedU64,
    cpu: CpuClock,
    in_hook: RelaxedBool,
    pub holds_gvl: RelaxedBool,
    /// The thread is known to be in the main Ractor, where collectors start and stop.
    pub in_main_ractor: RelaxedBool,
    /// The thread's block has returned, and its stack is about to be torn down.
    pub is_ending: RelaxedBool,
    /// A tick got no signal because walks were throttled.
    pub was_throttled: RelaxedBool,
    /// The last signal landed in a collection that the GC hook hadn't seen begin.
    pub met_unseen_gc: RelaxedBool,
    /// The count of GVL releases when the thread made itself ready, or zero if another thread did.
    pub releases_when_ready: RelaxedU64,
    /// When the thread entered the garbage collector, or zero.
    pub gc_since: RelaxedU64,
    /// The thread's time in the garbage collector so far.
    pub gc_time: RelaxedU64,
    /// The thread's allocations, counted only while a request is measured. The GVL's owner writes
    /// it.
    pub allocations: RelaxedU64,
    pub fibers: FiberState,
    /// The ticks of a sample whose pools the postponed job has yet to look at.
    pub pool_ticks: [RelaxedU64; 2],
    pub walk_limiter: RateLimiter,
    pub fiber_switch_limiter: RateLimiter,
    /// The generation of CPU timers in which the native thread got its timer, or zero.
    pub timer_generation: RelaxedU64,
    /// The thread has slept while it held the GVL, so until this time no signal is sent to it.
    pub spared_until: RelaxedU64,
}

impl ThreadState {
    /// Makes this the state of a thread that has been waiting since `time`.
    pub fn assign(&self, object: u64, serial: Serial, time: Nanos, position: Position) {
        let numbers = [
            &self.target,
            &self.labels,
            &self.releases_when_ready,
            &self.gc_since,
            &self.timer_generation,
            &self.spared_until,
        ];
        for number in numbers
            .into_iter()
            .chain(&self.native)
            .chain(&self.skipped_switches)
            .chain(&self.pool_ticks)
        {
            number.set(0);
        }
        for flag in [
            &self.in_hook,
            &self.holds_gvl,
            &self.in_main_ractor,
            &self.is_ending,
            &self.was_throttled,
            &self.met_unseen_gc,
        ] {
            flag.set(false);
        }
        self.walk_limiter.reset();
        self.fiber_switch_limiter.reset();
        self.cpu.reset(time);
        self.fibers.reset();
        self.set_ready(None);
        self.set_clocks(Clocks {
            at: time,
            ..Clocks::default()
        });
        self.set_accounted(position);
        self.serial.set(serial.0);
        self.object.set(object);
    }

    pub fn release(&self) {
        self.object.set(0);
    }

    /// The address of the `Thread`, unless the state is unused.
    #[inline]
    pub fn object(&self) -> Option<u64> {
        Some(self.object.get()).filter(|&address| address != 0)
    }

    /// Runs `work` with the signal handler kept out. Only for the thread itself.
    #[inline]
    pub fn excluding_handler<T>(&self, work: impl FnOnce() -> T) -> T {
        struct Restore<'a>(&'a RelaxedBool, bool);

        impl Drop for Restore<'_> {
            #[inline]
            fn drop(&mut self) {
                compiler_fence(SeqCst);
                self.0.set(self.1);
            }
        }

        let _restore = Restore(&self.in_hook, self.in_hook.get());
        self.in_hook.set(true);
        compiler_fence(SeqCst);
        work()
    }

    /// Whether the thread is inside [`Self::excluding_handler`].
    #[inline]
    pub fn is_in_hook(&self) -> bool {
        self.in_hook.get()
    }

    #[inline]
    pub fn serial(&self) -> Serial {
        Serial(self.serial.get())
    }

    /// Where the thread last ran. With M:N threads that changes.
    #[inline]
    pub fn native(&self) -> NativeThread {
        NativeThread {
            handle: self.native[0].get(),
            id: self.native[1].get(),
        }
    }

    pub fn set_native(&self, native: NativeThread) {
        self.native[0].set(native.handle);
        self.native[1].set(native.id);
        self.timer_generation.set(0);
        self.start_cpu_clock();
    }

    #[inline]
    pub fn target(&self) -> Option<TargetId> {
        let index = self.target.get().checked_sub(1)?;
        Some(TargetId(index as usize))
    }

    #[inline]
    pub fn set_target(&self, target: Option<TargetId>) {
        self.target.set(target.map_or(0, |id| id.0 as u64 + 1));
    }

    /// The clocks as of the last time that the thread took or released the GVL.
    #[inline]
    pub fn clocks(&self) -> Clocks {
        let [at, running, blocked, stalled, switches] = &self.clocks;
        Clocks {
            at: at.get(),
            running: running.get(),
            blocked: blocked.get(),
            stalled: stalled.get(),
            switches: switches.get(),
        }
    }

    #[inline]
    pub fn set_clocks(&self, clocks: Clocks) {
        let values = [
            clocks.at,
            clocks.running,
            clocks.blocked,
            clocks.stalled,
            clocks.switches,
        ];
        for (clock, value) in self.clocks.iter().zip(values) {
            clock.set(value);
        }
    }

    #[inline]
    pub fn accounted(&self) -> Position {
        Position(self.accounted.get())
    }

    #[inline]
    pub fn set_accounted(&self, position: Position) {
        self.accounted.set(position.0);
    }

    /// When the thread began to wait for the GVL, if it is waiting for it.
    #[inline]
    pub fn ready(&self) -> Option<(Nanos, Position)> {
        let time = self.ready_at.load(Acquire);
        (time != 0).then(|| (time, Position(self.ready_position.get())))
    }

    #[inline]
    pub fn set_ready(&self, ready: Option<(Nanos, Position)>) {
        let (time, position) = ready.unwrap_or_default();
        self.ready_position.set(position.0);
        self.ready_at.store(time, Release);
    }

    #[inline]
    pub fn skipped_switches(&self) -> SkippedSwitches {
        SkippedSwitches {
            count: self.skipped_switches[0].get(),
            since: self.skipped_switches[1].get(),
        }
    }

    #[inline]
    pub fn set_skipped_switches(&self, skipped: SkippedSwitches) {
        self.skipped_switches[0].set(skipped.count);
        self.skipped_switches[1].set(skipped.since);
    }

    #[inline]
    pub fn labels(&self) -> LabelsId {
        LabelsId(self.labels.get() as u16)
    }

    pub fn set_labels(&self, labels: LabelsId) {
        self.labels.set(labels.0.into());
    }

    /// Why a running thread has ticks that got no walk.
    #[inline]
    pub fn backlog(&self) -> DropReason {
        if self.was_throttled.get() {
            DropReason::Overload
        } else {
            DropReason::Late
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::panic::contain;

    #[test]
    fn the_handler_is_kept_out_until_the_outermost_hook_ends_however_it_ends() {
        let thread = ThreadState::default();
        let outcome = contain(|| {
            thread.excluding_handler(|| {
                thread.excluding_handler(|| ());
                assert!(thread.is_in_hook(), "the inner call let the handler in");
                panic!("in a hook");
            })
        });
        assert!(outcome.is_err_and(|failure| failure.to_string().ends_with("in a hook")));
        assert!(!thread.is_in_hook());
    }
}
