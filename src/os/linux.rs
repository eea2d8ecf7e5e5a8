//! Linux.

use super::{NativeThread, has_linux_features, plain_ticks};
use crate::Nanos;
use libc::{c_int, siginfo_t};
use nix::sys::mman::{MmapAdvise, madvise};
use nix::sys::prctl::set_timerslack;
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, sockopt};
use nix::unistd::{SysconfVar, Uid, sysconf};
use rustc_hash::FxHashMap;
use rustix::thread::futex;
use rustix::time::{ClockId, Timespec};
use std::fs::File;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

/// Marks a signal as ours.
const COOKIE: u64 = u64::from_be_bytes(*b"vernier!");

/// The kernel's `siginfo_t`, as a POSIX timer fills it in.
#[repr(C)]
struct TimerInfo {
    signal: c_int,
    errno: c_int,
    code: c_int,
    padding: c_int,
    timer_and_overrun: u64,
    value: u64,
    rest: [u64; 12],
}

/// The first version of the kernel's `struct sched_attr`.
#[repr(C)]
#[derive(Default)]
struct SchedulingAttributes {
    size: u32,
    policy: u32,
    flags: u64,
    nice: i32,
    priority: u32,
    runtime: u64,
    deadline: u64,
    period: u64,
}

/// `thread::park_timeout` for one thread. That function takes its deadline from libc's clock, and so
/// sleeps for years under libfaketime.
#[derive(Default)]
pub struct Parker(AtomicU32);

impl Parker {
    pub const fn new() -> Self {
        Self(AtomicU32::new(0))
    }

    /// May return early. None is for no limit.
    pub fn park(&self, limit: Option<Nanos>) {
        let limit = limit.and_then(|it| Timespec::try_from(Duration::from_nanos(it)).ok());
        let _ = futex::wait(&self.0, futex::Flags::PRIVATE, 0, limit.as_ref());
        self.0.swap(0, SeqCst);
    }

    pub fn unpark(&self) {
        self.0.store(1, SeqCst);
        let _ = futex::wake(&self.0, futex::Flags::PRIVATE, 1);
    }
}

/// The id that `ps` and `top` show for the calling thread. Signal-safe.
pub fn thread_id() -> u64 {
    rustix::thread::gettid().as_raw_nonzero().get() as u64
}

/// The CPU time of a thread of this process, unless it is gone. A system call, which is signal-safe
/// for the calling thread.
pub fn cpu_time(thread: NativeThread) -> Option<Nanos> {
    if thread.handle == super::thread_handle() {
        return Some(super::read_clock(ClockId::ThreadCPUTime));
    }
    has_linux_features().then(|| cpu_time_of_other(thread))?
}

fn cpu_time_of_other(thread: NativeThread) -> Option<Nanos> {
    let clock = nix::time::ClockId::from_raw(cpu_clock(thread.id as c_int));
    let time = (thread.id != 0).then(|| clock.now().ok())??;
    Some(Duration::from(time).as_nanos() as Nanos)
}

/// The kernel's id for a thread's CPU clock. `pthread_getcpuclockid` would need a live handle.
pub(super) fn cpu_clock(thread: c_int) -> libc::clockid_t {
    const PER_THREAD: c_int = 4;
    const SCHEDULER_TIME: c_int = 2;
    (!thread << 3) | PER_THREAD | SCHEDULER_TIME
}

/// Tells whether the threads of this process are asleep, for one thread that asks often.
pub struct SleepProbe {
    /// Their `stat` files by id. Opening one costs more than reading it.
    files: FxHashMap<u64, File>,
    most_files: usize,
}

impl SleepProbe {
    /// Gives the calling thread an empty table of descriptors, so that the program never sees the
    /// probe's. Linux before 5.9 refuses, and then no file is kept open.
    pub fn for_this_thread() -> Self {
        // SAFETY: with this flag, the call closes only the thread's own copies.
        let outcome = unsafe {
            libc::syscall(
                libc::SYS_close_range,
                0,
                u32::MAX,
                libc::CLOSE_RANGE_UNSHARE,
            )
        };
        Self {
            files: FxHashMap::default(),
            most_files: if outcome == 0 { 32 } else { 0 },
        }
    }

    /// The thread's CPU time, if it is in a wait that a signal would interrupt. For as long as that
    /// time stays the same, the thread hasn't run.
    ///
    /// # Safety
    ///
    /// The thread must stay alive during the call. Only macOS needs that.
    pub unsafe fn cpu_time_if_asleep(&mut self, thread: NativeThread) -> Option<Nanos> {
        let used = cpu_time_of_other(thread)?;
        // A clock that stands still may also be that of a thread that waits for a CPU.
        (cpu_time_of_other(thread) == Some(used) && self.state_of(thread.id)? == b'S')
            .then_some(used)
    }

    fn state_of(&mut self, thread: u64) -> Option<u8> {
        let mut start = [0; 48];
        let mut read = |file: File| file.read_at(&mut start, 0).ok().map(|_| file);
        // A file that was kept may be that of an earlier thread with this id.
        let open = || File::open(format!("/proc/self/task/{thread}/stat")).ok();
        let file = (self.files.remove(&thread).and_then(&mut read)).or_else(|| read(open()?))?;
        self.files.insert(thread, file);
        if self.files.len() > self.most_files {
            self.files.clear();
        }
        // The state follows the name, which is in brackets and has at most 15 bytes.
        start.get(memchr::memrchr(b')', &start)? + 2).copied()
    }
}

/// Asks the kernel to wake the calling thread on time. Both requests may be refused.
pub fn become_timer_thread() {
    let _ = set_timerslack(1);
    let mut attributes = SchedulingAttributes::default();
    let size = size_of_val(&attributes);
    // SAFETY: the calls affect this thread alone, and `attributes` has the size that they are told.
    unsafe {
        let known = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0;
        if known && attributes.policy == libc::SCHED_OTHER as u32 {
            // Since Linux 6.12 a thread with a short slice preempts others when it wakes.
            attributes.runtime = 100_000;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// Sends the signal as a timer would, because `execve` discards a timer's pending signals. Any
/// other kind would stay pending and kill the new program.
pub unsafe fn send_tick(process: u32, thread: NativeThread) {
    if !has_linux_features() {
        // SAFETY: the caller keeps the thread alive.
        return unsafe { plain_ticks::send(thread) };
    }
    let info = TimerInfo {
        signal: libc::SIGPROF,
        errno: 0,
        code: libc::SI_TIMER,
        padding: 0,
        timer_and_overrun: 0,
        value: COOKIE,
        rest: [0; 12],
    };
    // SAFETY: `info` has the size and layout of a `siginfo_t`.
    unsafe {
        libc::syscall(
            libc::SYS_rt_tgsigqueueinfo,
            process,
            thread.id,
            libc::SIGPROF,
            &raw const info,
        )
    };
}

/// Whether this `SIGPROF` is a tick. The handler asks once for each signal.
pub fn take_tick(info: &siginfo_t) -> bool {
    match has_linux_features() {
        true => timer_value(info) == Some(COOKIE),
        false => plain_ticks::take(),
    }
}

/// What a timer's signal carries, if it is a timer's.
pub fn timer_value(info: &siginfo_t) -> Option<u64> {
    // SAFETY: the code says that the union holds a value.
    (info.si_code == libc::SI_TIMER).then(|| unsafe { info.si_value() }.sival_ptr as u64)
}

pub fn is_from_kernel(info: &siginfo_t) -> bool {
    info.si_code == libc::SI_KERNEL
}

/// The process's resident set size.
pub fn resident_bytes() -> io::Result<u64> {
    let statm = std::fs::read_to_string("/proc/self/statm")?;
    let pages = statm
        .split(' ')
        .nth(1)
        .and_then(|field| field.parse::<u64>().ok());
    let page_size = sysconf(SysconfVar::PAGE_SIZE)?;
    let (pages, page_size) = pages.zip(page_size).ok_or(io::ErrorKind::InvalidData)?;
    Ok(pages * page_size as u64)
}

/// Asks for huge pages behind a large buffer that is about to be filled, to save page faults.
pub fn prefer_huge_pages<T>(buffer: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let (start, length) = (
        NonNull::from(&mut *buffer).cast::<u8>(),
        size_of_val(buffer),
    );
    let skipped = start.align_offset(HUGE_PAGE);
    if let Some(pages @ 1..) = length.checked_sub(skipped).map(|rest| rest / HUGE_PAGE) {
        // SAFETY: the range is within the buffer, and this advice changes none of its contents.
        let _ = unsafe {
            madvise(
                start.add(skipped).cast(),
                pages * HUGE_PAGE,
                MmapAdvise::MADV_HUGEPAGE,
            )
        };
    }
}

/// A field of a `stat` file, by its number in proc(5). The second is a name, with any text in it.
fn stat_field(file: &str, number: usize) -> Option<String> {
    let bytes = std::fs::read(file).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    Some(text.rsplit_once(") ")?.1.split(' ').nth(number - 3)?.into())
}

/// Whether the thread of this process with that id has a CPU, or is waiting for one.
pub fn is_computing(thread: u64) -> bool {
    let state = || stat_field(&format!("/proc/self/task/{thread}/stat"), 3);
    has_linux_features() && state().is_some_and(|state| state == "R")
}

/// The seconds since this process began.
pub fn uptime() -> Option<f64> {
    let ticks: f64 = stat_field("/proc/self/stat", 22)?.parse().ok()?;
    let began = ticks / sysconf(SysconfVar::CLK_TCK).ok()?? as f64;
    Some((super::read_clock(ClockId::Boottime) as f64 / 1e9 - began).max(0.0))
}

/// This process's command line, or what it has put there.
pub fn title() -> String {
    let bytes = std::fs::read("/proc/self/cmdline").unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes).replace('\0', " ");
    text.trim_end().into()
}

/// The user at the other end of a Unix socket.
pub fn peer_user(socket: BorrowedFd) -> io::Result<Uid> {
    let credentials = socket::getsockopt(&socket, sockopt::PeerCredentials)?;
    Ok(credentials.uid().into())
}

/// A Unix socket that doesn't block, and that `exec` closes.
pub fn unix_socket() -> io::Result<OwnedFd> {
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    Ok(socket::socket(
        AddressFamily::Unix,
        SockType::Stream,
        flags,
        None,
    )?)
}

/// False if that thread of this process is known to be in a system call other than `open`.
pub fn may_be_opening(thread: u64) -> bool {
    let call = std::fs::read_to_string(format!("/proc/self/task/{thread}/syscall"));
    let number = call
        .ok()
        .and_then(|text| text.split(' ').next()?.parse().ok());
    // musl uses the older call, on x86-64.
    let opens = [
        libc::SYS_openat,
        if cfg!(target_arch = "x86_64") { 2 } else { -1 },
        -1,
    ];
    !has_linux_features() || number.is_none_or(|number| opens.contains(&number))
}
