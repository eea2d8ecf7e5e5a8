//! macOS.

use super::{NativeThread, plain_ticks};
use crate::Nanos;
use libc::{c_int, siginfo_t};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType};
use nix::unistd::{Uid, getpeereid};
use rustix::time::ClockId;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

pub use super::condvar_parker::Parker;

/// The id that Instruments shows for the calling thread, which is in its own structure. Signal-safe.
pub fn thread_id() -> u64 {
    let mut id = 0;
    // SAFETY: the handle is the calling thread's, and `id` is valid for the write.
    unsafe { libc::pthread_threadid_np(libc::pthread_self(), &mut id) };
    id
}

/// The CPU time of the calling thread. Another thread's can't be read without risk that it is gone.
pub fn cpu_time(thread: NativeThread) -> Option<Nanos> {
    (thread.handle == super::thread_handle()).then(|| super::read_clock(ClockId::ThreadCPUTime))
}

/// Tells whether the threads of this process are asleep.
pub struct SleepProbe;

impl SleepProbe {
    pub fn for_this_thread() -> Self {
        Self
    }

    /// The thread's CPU time, if it is in a wait.
    ///
    /// # Safety
    ///
    /// The thread must stay alive during the call.
    pub unsafe fn cpu_time_if_asleep(&mut self, thread: NativeThread) -> Option<Nanos> {
        let mut count = libc::THREAD_BASIC_INFO_COUNT;
        // SAFETY: the structure is all integers, and has the length that the call is told. The thread
        // is alive, and its port comes with no new reference to release.
        let (outcome, info) = unsafe {
            let mut info: libc::thread_basic_info = std::mem::zeroed();
            let port = libc::pthread_mach_thread_np(thread.handle as libc::pthread_t);
            let (flavor, place) = (libc::THREAD_BASIC_INFO as _, (&raw mut info).cast());
            (libc::thread_info(port, flavor, place, &mut count), info)
        };
        let nanos = |time: libc::time_value_t| {
            time.seconds as Nanos * 1_000_000_000 + time.microseconds as Nanos * 1000
        };
        (outcome == libc::KERN_SUCCESS && info.run_state == libc::TH_STATE_WAITING)
            .then(|| nanos(info.user_time) + nanos(info.system_time))
    }
}

/// Asks the kernel to wake the calling thread on time: lower classes have their timers coalesced.
pub fn become_timer_thread() {
    // SAFETY: the call affects this thread alone.
    unsafe {
        libc::pthread_set_qos_class_self_np(libc::qos_class_t::QOS_CLASS_USER_INTERACTIVE, 0)
    };
}

pub unsafe fn send_tick(_process: u32, thread: NativeThread) {
    // SAFETY: the caller keeps the thread alive.
    unsafe { plain_ticks::send(thread) };
}

/// Whether this `SIGPROF` is a tick. The handler asks once for each signal.
pub fn take_tick(_info: &siginfo_t) -> bool {
    plain_ticks::take()
}

/// macOS has no timers whose signals carry a value.
pub fn timer_value(_info: &siginfo_t) -> Option<u64> {
    None
}

pub fn is_from_kernel(info: &siginfo_t) -> bool {
    info.si_pid == 0
}

/// The process's resident set size.
pub fn resident_bytes() -> io::Result<u64> {
    Ok(task_info()?.ptinfo.pti_resident_size)
}

fn task_info() -> io::Result<libc::proc_taskallinfo> {
    // SAFETY: the structure is all integers.
    let mut info: libc::proc_taskallinfo = unsafe { std::mem::zeroed() };
    let size = size_of_val(&info) as c_int;
    // SAFETY: `info` has the size that the call is told.
    let written = unsafe {
        libc::proc_pidinfo(
            libc::getpid(),
            libc::PROC_PIDTASKALLINFO,
            0,
            (&raw mut info).cast(),
            size,
        )
    };
    if written == size {
        Ok(info)
    } else {
        Err(io::Error::last_os_error())
    }
}

/// macOS has no such advice.
pub fn prefer_huge_pages<T>(_buffer: &mut [T]) {}

/// A thread's state can't be read here by its id.
pub fn is_computing(_thread: u64) -> bool {
    false
}

/// The seconds since this process began.
pub fn uptime() -> Option<f64> {
    let info = task_info().ok()?.pbsd;
    let began = info.pbi_start_tvsec as f64 + info.pbi_start_tvusec as f64 / 1e6;
    Some((super::unix_time() as f64 / 1e9 - began).max(0.0))
}

/// This process's command line, or what it has put there.
pub fn title() -> String {
    let words = Vec::from_iter(std::env::args_os()).join(" ".as_ref());
    words.to_string_lossy().trim_end().into()
}

/// The user at the other end of a Unix socket.
pub fn peer_user(socket: BorrowedFd) -> io::Result<Uid> {
    Ok(getpeereid(socket)?.0)
}

/// A Unix socket. Connecting never blocks: a full queue refuses.
pub fn unix_socket() -> io::Result<OwnedFd> {
    Ok(socket::socket(
        AddressFamily::Unix,
        SockType::Stream,
        SockFlag::empty(),
        None,
    )?)
}

/// A thread's system call can't be read here.
pub fn may_be_opening(_thread: u64) -> bool {
    true
}
