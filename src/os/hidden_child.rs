//! Forks a child that the program can't see, and reads what it writes.
//!
//! A child of `fork` would send the program `SIGCHLD`, and be found by its `wait`. One of `clone`
//! with no exit signal does neither, but skips libc's fork handlers, so its `malloc` may be locked
//! for ever. So `clone` makes an intermediate process that shares our memory, and that calls `fork`.

use super::signal::with_all_blocked;
use crate::memory::Grow;
use libc::{c_int, c_void, pid_t};
use nix::poll::{PollFd, PollFlags, poll};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
use rustix::thread::futex;
use rustix::time::Timespec;
use std::arch::asm;
use std::fs::File;
use std::io::{self, PipeReader, Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::SeqCst};

/// The intermediate process's stack, on which libraries' fork handlers run.
const STACK_SIZE: usize = 1 << 20;

/// What the intermediate process reads until it has forked, and the child afterwards.
struct Orders<'a> {
    work: &'a mut dyn FnMut() -> Vec<u8>,
    seconds: u32,
    program: pid_t,
    pipe: RawFd,
    /// The child goes on from here, where Ruby expects the calling thread to be.
    caller_stack: usize,
    progress: &'a Progress,
}

/// What the intermediate process writes.
struct Progress {
    is_forking: AtomicU32,
    errno: AtomicI32,
    status: AtomicI32,
}

/// A running child. A drop kills the child and waits for it. Forgetting this only leaks.
pub struct HiddenChild {
    program: pid_t,
    /// Zero once the process has been reaped.
    intermediate: pid_t,
    /// These two are freed only once the intermediate process has been reaped.
    progress: ManuallyDrop<Arc<Progress>>,
    stack: ManuallyDrop<Vec<u128>>,
    pipe: PipeReader,
    output: Vec<u8>,
}

impl HiddenChild {
    /// Runs `work` in a child, which is killed after that long, or with the calling thread.
    ///
    /// # Safety
    ///
    /// `work` runs in a copy of the process that has only this thread and no open file.
    pub unsafe fn spawn(mut work: impl FnMut() -> Vec<u8>, seconds: u32) -> io::Result<Self> {
        let (pipe, writer) = io::pipe()?;
        let progress = Arc::new(Progress {
            is_forking: 1.into(),
            errno: 0.into(),
            status: libc::SIGKILL.into(),
        });
        let mut stack = Vec::<u128>::new();
        stack.try_reserve_exact(STACK_SIZE / 16)?;
        let program = std::process::id() as pid_t;
        let mut orders = Orders {
            work: &mut work,
            seconds,
            program,
            pipe: writer.as_raw_fd(),
            caller_stack: unused_stack(),
            progress: &progress,
        };
        // SAFETY: the intermediate process's stack and `progress` outlive it. It borrows `orders` and this
        // thread's thread-locals, so this thread only waits until it has forked.
        let intermediate = with_all_blocked(|| unsafe {
            let pid = libc::clone(
                intermediate,
                stack.spare_capacity_mut().as_mut_ptr_range().end.cast(),
                libc::CLONE_VM | libc::CLONE_FILES,
                (&raw mut orders).cast(),
            );
            if pid < 0 {
                return Err(io::Error::last_os_error());
            }
            await_fork(&progress.is_forking, pid);
            Ok(pid)
        })?;
        let child = Self {
            program,
            intermediate,
            progress: ManuallyDrop::new(progress),
            stack: ManuallyDrop::new(stack),
            pipe,
            output: Vec::new(),
        };
        match child.progress.errno.load(SeqCst) {
            0 => Ok(child),
            errno => Err(io::Error::from_raw_os_error(errno)),
        }
    }

    /// Reads for up to that long. Once the child has ended, returns its status and all its output.
    pub fn wait(&mut self, milliseconds: u16) -> io::Result<Option<(ExitStatus, Vec<u8>)>> {
        if !self.is_ours() {
            return Err(io::Error::other(
                "the child was started before a fork, by the parent",
            ));
        }
        let mut buffer = vec![0; 1 << 16];
        loop {
            match poll(
                &mut [PollFd::new(self.pipe.as_fd(), PollFlags::POLLIN)],
                milliseconds,
            ) {
                Ok(0) | Err(nix::errno::Errno::EINTR) => return Ok(None),
                outcome => outcome?,
            };
            let length = self.pipe.read(&mut buffer)?;
            if length == 0 {
                self.reap();
                let status = ExitStatus::from_raw(self.progress.status.load(SeqCst));
                return Ok(Some((status, std::mem::take(&mut self.output))));
            }
            self.output.make_room(length);
            self.output.extend(&buffer[..length]);
        }
    }

    /// False in a process that the program has forked meanwhile.
    fn is_ours(&self) -> bool {
        self.program == std::process::id() as pid_t
    }

    fn reap(&mut self) {
        // SAFETY: the call writes nothing.
        while unsafe { libc::waitpid(self.intermediate, ptr::null_mut(), libc::__WCLONE) } < 0
            && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
        {}
        self.intermediate = 0;
    }
}

impl Drop for HiddenChild {
    fn drop(&mut self) {
        // SAFETY: until the intermediate process is reaped, the id is its own. After that, nothing
        // uses what is freed.
        unsafe {
            if self.intermediate != 0 && self.is_ours() {
                // A program that has given up its privileges may not signal. The time limit holds.
                if libc::kill(self.intermediate, libc::SIGALRM) != 0 {
                    return;
                }
                libc::kill(self.intermediate, libc::SIGCONT);
                self.reap();
            }
            ManuallyDrop::drop(&mut self.progress);
            ManuallyDrop::drop(&mut self.stack);
        }
    }
}

/// Waits until the intermediate process has forked, or has ended. The kernel could clear the flag
/// as that process ends, but musl refuses `CLONE_CHILD_CLEARTID`. No call here sets `errno`, which
/// the two share.
fn await_fork(is_forking: &AtomicU32, intermediate: pid_t) {
    const PAUSE: Timespec = Timespec {
        tv_sec: 0,
        tv_nsec: 10_000_000,
    };
    let options = WaitIdOptions::EXITED
        | WaitIdOptions::NOHANG
        | WaitIdOptions::NOWAIT
        | WaitIdOptions::from_bits_retain(libc::__WCLONE as u32);
    let is_alive = |pid| matches!(waitid(WaitId::Pid(pid), options), Ok(None));
    while is_forking.load(SeqCst) != 0 && Pid::from_raw(intermediate).is_some_and(is_alive) {
        let _ = futex::wait(is_forking, futex::Flags::empty(), 1, Some(&PAUSE));
    }
}

/// An aligned address below all of the caller's frames.
#[inline(never)]
fn unused_stack() -> usize {
    let local = std::hint::black_box(0u8);
    std::hint::black_box(&raw const local).addr() & !15
}

/// Forks, and then waits for the child, or for an alarm to kill it. Every signal is blocked. Once
/// it has woken the caller it makes only calls that succeed, since `errno` is the caller's.
extern "C" fn intermediate(orders: *mut c_void) -> c_int {
    // SAFETY: these are the `Orders` of `spawn`, which waits. `progress` outlives this process, and
    // the rest are plain system calls.
    unsafe {
        let orders = orders.cast::<Orders>();
        let Progress {
            is_forking,
            errno,
            status,
        } = (*orders).progress;
        die_with((*orders).program);
        // If this process stopped with the program's group, the program would get `SIGCHLD`.
        libc::setpgid(0, 0);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let me = libc::getpid();
        let child = libc::fork();
        if child == 0 {
            die_with(me);
            continue_on_stack((*orders).caller_stack, be_child, orders);
        }
        if child < 0 {
            let error = io::Error::last_os_error();
            errno.store(error.raw_os_error().unwrap_or(libc::ENOMEM), SeqCst);
            return 0;
        }
        // Closes descriptors, or the program's sockets would stay open after its `exec`.
        libc::syscall(
            libc::SYS_close_range,
            0,
            u32::MAX,
            libc::CLOSE_RANGE_UNSHARE,
        );
        libc::alarm((*orders).seconds);
        is_forking.store(0, SeqCst);
        libc::syscall(libc::SYS_futex, is_forking.as_ptr(), libc::FUTEX_WAKE, 1);

        // These are raw calls, because libc's may be cancelled through the caller's thread.
        let signals = 1u64 << (libc::SIGCHLD - 1) | 1 << (libc::SIGALRM - 1);
        let null = ptr::null_mut::<c_void>();
        while libc::syscall(libc::SYS_wait4, child, status.as_ptr(), libc::WNOHANG, null) == 0 {
            let signal =
                libc::syscall(libc::SYS_rt_sigtimedwait, &raw const signals, null, null, 8);
            if signal == i64::from(libc::SIGALRM) {
                libc::kill(child, libc::SIGKILL);
            }
        }
        0
    }
}

/// # Safety
///
/// `top` must be aligned, and nothing below it in use.
unsafe fn continue_on_stack(
    top: usize,
    function: unsafe extern "C" fn(*mut Orders) -> !,
    orders: *mut Orders,
) -> ! {
    // SAFETY: `top` is aligned, nothing below it is in use, and the function never returns.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            "mov rsp, {}",
            "call {}",
            in(reg) top,
            in(reg) function,
            in("rdi") orders,
            options(noreturn),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            "mov sp, {}",
            "blr {}",
            in(reg) top,
            in(reg) function,
            in("x0") orders,
            options(noreturn),
        );
    }
}

/// # Safety
///
/// The caller must be a new process, which has no use for its files.
unsafe extern "C" fn be_child(orders: *mut Orders) -> ! {
    // SAFETY: the orders are above this frame, the pipe is this process's alone, and the rest are
    // plain system calls.
    unsafe {
        libc::dup2((*orders).pipe, 0);
        if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) != 0 {
            (1..libc::sysconf(libc::_SC_OPEN_MAX) as c_int)
                .for_each(|descriptor| _ = libc::close(descriptor));
        }
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        libc::setrlimit(libc::RLIMIT_CORE, &std::mem::zeroed());
        libc::signal(libc::SIGABRT, libc::SIG_DFL);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            File::from_raw_fd(0).write_all(&((*orders).work)())
        }));
        libc::_exit(c_int::from(!matches!(outcome, Ok(Ok(())))))
    }
}

fn die_with(parent: pid_t) {
    // SAFETY: these are plain system calls.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        if libc::getppid() != parent {
            libc::_exit(1);
        }
    }
}
