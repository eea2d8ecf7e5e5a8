//! Decides what the profiler may do in this process, beyond what Ruby's public API allows anywhere.
//!
//! A [`Capability`] is on while all of its premises hold. Asking is signal-safe.

use super::error;
use magnus::{Error, Ruby};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

/// A fact about the process that has been checked. None holds until it is set.
#[derive(Clone, Copy)]
pub enum Premise {
    /// `VERNIER_RS_INTERNALS` isn't 0.
    InternalsAllowed,
    /// The garbage collector is Ruby's default one, with the events and counts that are read.
    DefaultGc,
    /// This is a release whose source the layouts were read from, and it has every unpublished
    /// function. The layouts' self-tests run only if this holds.
    KnownRuby,
    FrameLayout,
    FiberLayout,
    SchedulerLayout,
    ThreadLayout,
    PageLayout,
    FinalizerLayout,
    /// An allocation hook can come and go while another Ractor runs.
    SafeHooks,
    Linux,
    /// The CPU is x86-64 or arm64.
    KnownCpu,
    /// The kernel's CPU timers interrupt no system call.
    SafeTimers,
    /// The allocator is glibc's or jemalloc.
    KnownMalloc,
}

static HELD: AtomicU16 = AtomicU16::new(0);

impl Premise {
    #[inline]
    pub fn holds(self) -> bool {
        HELD.load(Relaxed) >> self as u16 & 1 == 1
    }

    pub fn set(self, holds: bool) {
        match holds {
            true => HELD.fetch_or(1 << self as u16, Relaxed),
            false => HELD.fetch_and(!(1 << self as u16), Relaxed),
        };
    }

    /// Why the premise doesn't hold.
    fn denial(self) -> &'static str {
        use Premise::*;
        match self {
            FrameLayout | FiberLayout | SchedulerLayout | ThreadLayout | PageLayout
            | FinalizerLayout
                if !KnownRuby.holds() =>
            {
                KnownRuby.denial()
            }
            KnownRuby if !InternalsAllowed.holds() => InternalsAllowed.denial(),
            KnownRuby if !DefaultGc.holds() => DefaultGc.denial(),
            InternalsAllowed => "VERNIER_RS_INTERNALS=0 turns off Ruby's internals",
            DefaultGc => "this Ruby's garbage collector isn't the default one",
            KnownRuby => "this vernier_rs doesn't know this Ruby's internals",
            FrameLayout => "the incremental walk is off",
            FiberLayout => "this Ruby's fibers aren't laid out as expected",
            SchedulerLayout | ThreadLayout => "this Ruby's threads aren't laid out as expected",
            PageLayout | FinalizerLayout => "this Ruby's heap isn't laid out as expected",
            SafeHooks => "an allocation hook beside another Ractor can crash this Ruby",
            Linux => "this system isn't Linux",
            KnownCpu => "this CPU isn't x86-64 or arm64",
            SafeTimers => "this kernel's CPU timers may interrupt system calls",
            KnownMalloc => "this malloc keeps no statistics",
        }
    }
}

macro_rules! capabilities {
    ($($variant:ident $name:literal: $($premise:ident),+;)+) => {
        /// `docs/platforms.md` says what each gives, and what happens without it.
        #[derive(Clone, Copy, PartialEq, Eq)]
        pub enum Capability {
            $($variant),+
        }

        impl Capability {
            /// Each, with its key in `VernierRs.capabilities`.
            pub const ALL: &[(Self, &str)] = &[$((Self::$variant, $name)),+];

            #[inline]
            fn premises(self) -> &'static [Premise] {
                match self {
                    $(Self::$variant => &[$(Premise::$premise),+]),+
                }
            }
        }
    };
}

capabilities! {
    IncrementalWalk "incremental_walk": FrameLayout;
    LockHolders "lock_holders": FiberLayout;
    FiberWaits "fiber_waits": FiberLayout;
    JitLines "jit_lines": FiberLayout;
    Bursts "bursts": SchedulerLayout;
    ObjectSizes "object_sizes": KnownRuby;
    MarkBits "mark_bits": PageLayout;
    Listen "listen": ThreadLayout;
    HeapSnapshot "heap_snapshot": Linux, KnownCpu, SchedulerLayout, FinalizerLayout;
    NativeFrames "native_frames": Linux, KnownCpu, KnownRuby;
    Malloc "malloc": Linux, KnownCpu;
    SleepStacks "sleep_stacks": Linux, FrameLayout;
    DumpWithoutGvl "dump_without_gvl": Linux, KnownCpu, ThreadLayout;
    SocketRecovery "socket_recovery": Linux, ThreadLayout;
    AllocationsBesideRactors "allocations_beside_ractors": SafeHooks;
    Retained "retained": DefaultGc;
    CpuTimers "cpu_timers": Linux, SafeTimers;
    ThreadClocks "thread_clocks": Linux;
    MarkedTicks "marked_ticks": Linux;
    CpuQuota "cpu_quota": Linux;
    MemoryAccount "memory_account": Linux, DefaultGc;
    MallocStatistics "malloc_statistics": Linux, KnownMalloc;
    SocketQueueTime "socket_queue_time": Linux;
}

impl Capability {
    #[inline]
    pub fn is_on(self) -> bool {
        self.premises().iter().all(|premise| premise.holds())
    }

    /// None if the capability is on.
    pub fn why_off(self) -> Option<&'static str> {
        let lacking = self.premises().iter().find(|premise| !premise.holds());
        lacking.map(|premise| premise.denial())
    }

    /// Refuses `action`, such as "take a heap snapshot", if the capability is off.
    pub fn require(self, ruby: &Ruby, action: &str) -> Result<(), Error> {
        let refusal = |reason| Err(error(ruby, format!("can't {action}: {reason}")));
        self.why_off().map_or(Ok(()), refusal)
    }
}

/// A report's note of what its profile lacks. Each capability comes with what it would have shown.
pub fn caveat(wanted: &[(Capability, &str)]) -> Option<String> {
    let reason = wanted.iter().find_map(|(it, _)| it.why_off())?;
    let lacking = wanted.iter().filter(|(it, _)| !it.is_on());
    let lacking = Vec::from_iter(lacking.map(|&(_, shown)| shown));
    let list = match lacking.split_last()? {
        (only, []) => only.to_string(),
        (last, others) => format!("{} and {last}", others.join(", ")),
    };
    Some(format!("{reason}, so this profile lacks {list}"))
}
