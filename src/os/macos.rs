//! macOS.

use super::NativeThread;
use crate::Nanos;
use libc::{c_int, siginfo_t};
use nix::sys::pthread::{Pthread, pthread_kill};
use nix::sys::signal::Signal;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType};
use nix::unistd::{Uid, getpeereid};
use rustix::time::ClockId;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::thread::{self, Thread};
use std::time::Duration;

/// The standard library's parking, which waits for a relative time here.
#[derive(Default)]
pub struct Parker;

impl Parker {
    pub const fn new() -> Self {
        Self
    }

    /// May return early. None is for no limit.
    pub fn park(&self, limit: Option<Nanos>) {
        limit.map_or_else(thread::park, |it| {
            thread::park_timeout(Duration::from_nanos(it))
        });
    }

    pub fn unpark(&self, parked: &Thread) {
        parked.unpark();
    }
}

/// The id that Instruments shows for the calling thread.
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

/// Another thread's state can't be read here.
pub struct SleepProbe;

impl SleepProbe {
    pub fn for_this_thread() -> Self {
        Self
    }

    pub fn cpu_time_if_asleep(&mut self, _thread: NativeThread) -> Option<Nanos> {
        None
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
    let _ = pthread_kill(thread.handle as Pthread, Signal::SIGPROF);
}

/// A signal can't carry a value here, so any that no other process sent may be ours.
pub fn may_be_tick(info: &siginfo_t) -> bool {
    info.si_pid == 0 || info.si_pid as u32 == std::process::id()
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
