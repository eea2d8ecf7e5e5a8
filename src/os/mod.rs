//! Clocks, threads and signals. All that differs between operating systems is here.

pub mod cgroup;
#[cfg(any(target_os = "macos", test))]
mod condvar_parker;
#[cfg_attr(not(target_os = "linux"), path = "no_cpu_timer.rs")]
pub mod cpu_timer;
pub mod exit;
#[cfg_attr(
    not(all(
        target_os = "linux",
        any(target_arch = "x86_64", target_arch = "aarch64")
    )),
    path = "no_hidden_child.rs"
)]
pub mod hidden_child;
pub mod local_time;
mod mailbox;
mod plain_ticks;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;
pub mod relay;
pub mod resident;
pub mod signal;
pub mod spare_descriptor;
pub mod terminal;
pub mod unshared;
mod witness;

pub use mailbox::Mailbox;
pub use platform::{
    Parker, SleepProbe, become_timer_thread, cpu_time, is_computing, may_be_opening, peer_user,
    prefer_huge_pages, resident_bytes, thread_id, title, uptime,
};

use crate::Nanos;
use nix::errno::Errno;
use nix::sys::socket::{UnixAddr, connect};
use rustix::time::{ClockId, clock_gettime};
use std::io;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static ALLOWS_LINUX_FEATURES: AtomicBool = AtomicBool::new(true);

/// With false, Linux does without what macOS lacks, so that those paths can be tested there.
pub fn allow_linux_features(is_allowed: bool) {
    ALLOWS_LINUX_FEATURES.store(is_allowed, Relaxed);
}

/// Signal-safe.
#[inline]
pub fn has_linux_features() -> bool {
    cfg!(target_os = "linux") && ALLOWS_LINUX_FEATURES.load(Relaxed)
}

/// The kernel's monotonic clock. Signal-safe.
#[inline]
pub fn now() -> Nanos {
    read_clock(ClockId::Monotonic)
}

/// Nanoseconds since the Unix epoch.
pub fn unix_time() -> Nanos {
    read_clock(ClockId::Realtime)
}

/// The CPU time of all the threads of this process.
pub fn process_cpu() -> Nanos {
    read_clock(ClockId::ProcessCPUTime)
}

/// On Linux this goes past libc. A preloaded library can replace libc's function with one that a
/// signal handler must not call, as libfaketime does.
#[inline]
fn read_clock(clock: ClockId) -> Nanos {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// The calling thread's pthread handle. Signal-safe, and makes no system call.
#[inline]
pub fn thread_handle() -> u64 {
    nix::sys::pthread::pthread_self() as u64
}

/// Whether two functions are in the same executable or shared library.
pub fn in_same_library(first: usize, second: usize) -> bool {
    let library_of = |address: usize| {
        let mut info = std::mem::MaybeUninit::<libc::Dl_info>::uninit();
        // SAFETY: the address is only looked up, and `info` is filled in if that succeeds.
        unsafe {
            (libc::dladdr(address as _, info.as_mut_ptr()) != 0)
                .then(|| info.assume_init().dli_fbase)
        }
    };
    library_of(first).is_some_and(|base| Some(base) == library_of(second))
}

/// The function of that name, if the process has loaded one.
///
/// # Safety
///
/// `F` must be the function's type.
pub unsafe fn function<F>(name: &str) -> Option<F> {
    let name = std::ffi::CString::new(name).ok()?;
    // SAFETY: `F` is the type of the function with that name.
    unsafe {
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        (!address.is_null()).then(|| std::mem::transmute_copy(&address))
    }
}

/// Connects to a Unix socket without waiting, and hangs up. Returns whether anything listens there.
pub fn knock(path: &Path) -> bool {
    let attempt = || -> io::Result<bool> {
        let socket = platform::unix_socket()?;
        let outcome = connect(socket.as_raw_fd(), &UnixAddr::new(path)?);
        Ok(matches!(outcome, Ok(()) | Err(Errno::EAGAIN)))
    };
    attempt().unwrap_or(false)
}

/// The two names of a native thread.
#[derive(Clone, Copy, Debug)]
pub struct NativeThread {
    /// From [`thread_handle`].
    pub handle: u64,
    /// From [`thread_id`].
    pub id: u64,
}
