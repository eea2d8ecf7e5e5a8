//! Signals a thread only while it is using the CPU.

use libc::{c_int, itimerspec, timespec};
use std::{io, mem, process, ptr};

const NEVER: timespec = timespec {
    tv_sec: 0,
    tv_nsec: 0,
};
const DELAY: timespec = timespec {
    tv_sec: 0,
    tv_nsec: 100_000,
};

/// A one-shot timer on one thread's CPU clock, which sends that thread `SIGPROF`.
///
/// The kernel checks such timers at its scheduler tick, every 1 to 10 ms. With
/// `CONFIG_POSIX_CPU_TIMERS_TASK_WORK` it raises the signal as the thread returns to user mode, so
/// no system call is interrupted.
///
/// It makes the system calls itself. nix has no `SIGEV_THREAD_ID` on musl, and its `Timer` needs
/// `&mut` to be set, and panics if it is dropped in a forked child.
pub struct CpuAlarm {
    timer: c_int,
    /// A child inherits no timers, and may give the same id to one of its own.
    process: u32,
}

impl CpuAlarm {
    /// The signal's `sival` will be `value`. Fails if this process has no such thread.
    pub fn new(thread_id: u64, value: u64) -> io::Result<Self> {
        let thread = c_int::try_from(thread_id).map_err(|_| io::ErrorKind::InvalidInput)?;
        // SAFETY: the structure is integers and a raw pointer.
        let mut event: libc::sigevent = unsafe { mem::zeroed() };
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_notify_thread_id = thread;
        event.sigev_signo = libc::SIGPROF;
        event.sigev_value.sival_ptr = ptr::without_provenance_mut(value as usize);
        let mut timer: c_int = 0;
        // SAFETY: both pointers are valid, and the kernel's timer id is an `int`.
        match unsafe {
            libc::syscall(
                libc::SYS_timer_create,
                cpu_clock(thread),
                &raw const event,
                &raw mut timer,
            )
        } {
            0 => Ok(Self {
                timer,
                process: process::id(),
            }),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// Starts the timer, unless it is already running.
    pub fn arm(&self) {
        if self.process != process::id() {
            return;
        }
        let mut left = itimerspec {
            it_interval: NEVER,
            it_value: NEVER,
        };
        // SAFETY: the timer is ours, and `left` is valid for the write.
        unsafe { libc::syscall(libc::SYS_timer_gettime, self.timer, &raw mut left) };
        if (left.it_value.tv_sec, left.it_value.tv_nsec) == (0, 0) {
            let once = itimerspec {
                it_interval: NEVER,
                it_value: DELAY,
            };
            // SAFETY: the timer is ours, and the old setting isn't asked for.
            unsafe {
                libc::syscall(
                    libc::SYS_timer_settime,
                    self.timer,
                    0,
                    &raw const once,
                    0usize,
                )
            };
        }
    }
}

impl Drop for CpuAlarm {
    fn drop(&mut self) {
        if self.process == process::id() {
            // SAFETY: the timer is ours, and isn't used again.
            unsafe { libc::syscall(libc::SYS_timer_delete, self.timer) };
        }
    }
}

/// The kernel's id for a thread's CPU clock. `pthread_getcpuclockid` would need a live handle.
fn cpu_clock(thread: c_int) -> libc::clockid_t {
    const PER_THREAD: c_int = 4;
    const SCHEDULER_TIME: c_int = 2;
    (!thread << 3) | PER_THREAD | SCHEDULER_TIME
}
