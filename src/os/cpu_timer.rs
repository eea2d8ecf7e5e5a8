//! Signals a thread only while it is using the CPU.

use super::platform::cpu_clock;
use crate::Nanos;
use libc::{c_int, itimerspec, timespec};
use rustix::time::{ClockId, clock_getres};
use std::{io, mem, process, ptr};

/// Any period that is shorter than the kernel's tick would do.
const PERIOD: timespec = timespec {
    tv_sec: 0,
    tv_nsec: 10_000,
};

/// The first Linux with `CONFIG_POSIX_CPU_TIMERS_TASK_WORK`, on x86-64 and on arm64.
const FIRST_SAFE_KERNEL: (u32, u32) = if cfg!(target_arch = "x86_64") {
    (5, 10)
} else {
    (5, 16)
};

/// The period of the kernel's tick, if its timers are known to interrupt no system call. The ticks
/// fall on multiples of that period on the monotonic clock.
pub fn kernel_tick() -> Option<Nanos> {
    let system = nix::sys::utsname::uname().ok()?;
    let mut numbers = system
        .release()
        .to_str()?
        .split(['.', '-'])
        .map(|it| it.parse().ok());
    let version = (numbers.next()??, numbers.next()??);
    (version >= FIRST_SAFE_KERNEL).then(|| clock_getres(ClockId::MonotonicCoarse).tv_nsec as Nanos)
}

/// A timer on one thread's CPU clock, which signals that thread at each of the kernel's ticks
/// that finds it on a CPU. The kernel raises the signal as the thread returns to user mode, so no
/// system call is interrupted.
///
/// It makes the system calls itself. nix has no `SIGEV_THREAD_ID` on musl, and its `Timer` panics if
/// it is dropped in a forked child.
pub struct CpuTimer {
    timer: c_int,
    /// A child inherits no timers, and may give the same id to one of its own.
    process: u32,
}

impl CpuTimer {
    /// The signal's `sival` will be `value`. Fails if this process has no such thread.
    pub fn start(thread_id: u64, value: u64) -> io::Result<Self> {
        let thread = c_int::try_from(thread_id).map_err(|_| io::ErrorKind::InvalidInput)?;
        // SAFETY: the structure is integers and a raw pointer.
        let mut event: libc::sigevent = unsafe { mem::zeroed() };
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_notify_thread_id = thread;
        event.sigev_signo = super::signal::TIMER_SIGNAL;
        event.sigev_value.sival_ptr = ptr::without_provenance_mut(value as usize);
        let mut timer: c_int = 0;
        let setting = itimerspec {
            it_interval: PERIOD,
            it_value: PERIOD,
        };
        // SAFETY: the pointers are valid, the kernel's timer id is an `int`, and the old setting isn't
        // asked for.
        unsafe {
            let clock = cpu_clock(thread);
            if libc::syscall(
                libc::SYS_timer_create,
                clock,
                &raw const event,
                &raw mut timer,
            ) != 0
            {
                return Err(io::Error::last_os_error());
            }
            libc::syscall(
                libc::SYS_timer_settime,
                timer,
                0,
                &raw const setting,
                0usize,
            );
        }
        Ok(Self {
            timer,
            process: process::id(),
        })
    }
}

impl Drop for CpuTimer {
    fn drop(&mut self) {
        if self.process == process::id() {
            // SAFETY: the timer is ours, and isn't used again.
            unsafe { libc::syscall(libc::SYS_timer_delete, self.timer) };
        }
    }
}
