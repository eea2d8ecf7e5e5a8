//! Clocks, threads and signals. All that differs between operating systems is here.

#[cfg(target_os = "linux")]
pub mod allocator;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;
pub mod relay;
pub mod signal;

pub use platform::{become_timer_thread, cpu_time, prefer_huge_pages, resident_bytes, thread_id};

use crate::Nanos;

/// The monotonic clock, as Ruby's `Process::CLOCK_MONOTONIC` reads it. Signal-safe.
#[inline]
pub fn now() -> Nanos {
    read_clock(libc::CLOCK_MONOTONIC)
}

/// Nanoseconds since the Unix epoch.
pub fn unix_time() -> Nanos {
    read_clock(libc::CLOCK_REALTIME)
}

/// Zero if there is no such clock.
#[inline]
fn read_clock(clock: libc::clockid_t) -> Nanos {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The calling thread's pthread handle. Signal-safe, and makes no system call.
#[inline]
pub fn thread_handle() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as u64 }
}

/// How many columns the terminal on this descriptor has, if it is one and knows.
pub fn terminal_width(descriptor: i32) -> Option<u16> {
    let mut size = libc::winsize {
        ws_row: 0,
        ws_col: 0,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    // SAFETY: this request writes one `winsize`, or fails.
    unsafe { libc::ioctl(descriptor, libc::TIOCGWINSZ, &raw mut size) };
    (size.ws_col > 0).then_some(size.ws_col)
}

/// The two names of a native thread.
#[derive(Clone, Copy, Debug)]
pub struct NativeThread {
    /// From [`thread_handle`].
    pub handle: u64,
    /// From [`thread_id`].
    pub id: u64,
}
