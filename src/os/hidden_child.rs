//! Forks a child that the program can't see, and reads what it writes.
//!
//! A child of `fork` would send the program `SIGCHLD`, and be found by its `wait`. One of `clone`
//! with no exit signal does neither, but skips libc's fork handlers, so its `malloc` may be locked
//! for ever. So `clone` makes a go-between that shares our memory, and that calls `fork`.

use super::signal::with_all_blocked;
use crate::memory::Grow;
use libc::{c_int, c_void, pid_t};
use nix::poll::{PollFd, PollFlags, poll};
use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::process::ExitStatusExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitStatus;
use std::ptr;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

/// The go-between's stack, which is within the caller's. The child goes on below it.
const STACK_SIZE: usize = 64 << 10;

/// What the caller and the go-between share.
struct Shared<'a> {
    work: &'a mut dyn FnMut() -> Vec<u8>,
    program: pid_t,
    pipe: RawFd,
    /// The kernel clears it, and wakes the caller, if the go-between dies first.
    is_forking: AtomicI32,
    errno: AtomicI32,
    status: AtomicI32,
}

pub struct HiddenChild<'a> {
    /// Zero once it has been reaped.
    go_between: pid_t,
    status: &'a AtomicI32,
    pipe: File,
    output: Vec<u8>,
}

/// Runs `work` in the child, and `attend` here. The child is killed if it outlasts that, or the
/// calling thread.
///
/// # Safety
///
/// `work` runs in a copy of the process that has only this thread and no open file.
pub unsafe fn run<T>(
    mut work: impl FnMut() -> Vec<u8>,
    attend: impl FnOnce(&mut HiddenChild) -> T,
) -> io::Result<T> {
    let (reader, writer) = io::pipe()?;
    let shared = &mut Shared {
        work: &mut work,
        program: std::process::id() as pid_t,
        pipe: writer.as_raw_fd(),
        is_forking: 1.into(),
        errno: 0.into(),
        status: libc::SIGKILL.into(),
    };
    let mut stack = MaybeUninit::<[u128; STACK_SIZE / 16]>::uninit();
    let (shared, top) = (ptr::from_mut(shared), stack.as_mut_ptr().wrapping_add(1));
    // SAFETY: the go-between has a stack of its own, and both that and `shared` outlive it, as it
    // is reaped when `child` is dropped. It borrows this thread's thread-locals, so this thread
    // only waits until it has forked.
    let (go_between, errno, status) = with_all_blocked(|| unsafe {
        let is_forking = &(*shared).is_forking;
        let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_CHILD_CLEARTID;
        let null = ptr::null_mut::<c_void>();
        let pid = libc::clone(
            go_between,
            top.cast(),
            flags,
            shared.cast(),
            null,
            null,
            is_forking.as_ptr(),
        );
        if pid < 0 {
            return Err(io::Error::last_os_error());
        }
        while is_forking.load(SeqCst) != 0 {
            libc::syscall(
                libc::SYS_futex,
                is_forking.as_ptr(),
                libc::FUTEX_WAIT,
                1,
                null,
            );
        }
        Ok((pid, (*shared).errno.load(SeqCst), &(*shared).status))
    })?;
    drop(writer);
    let mut child = HiddenChild {
        go_between,
        status,
        pipe: OwnedFd::from(reader).into(),
        output: Vec::new(),
    };
    match errno {
        0 => Ok(attend(&mut child)),
        _ => Err(io::Error::from_raw_os_error(errno)),
    }
}

impl HiddenChild<'_> {
    /// Reads for up to that long. Once the child has ended, gives how, and all that it wrote.
    pub fn wait(&mut self, milliseconds: u16) -> io::Result<Option<(ExitStatus, Vec<u8>)>> {
        // A process that the program forks meanwhile has the pipe's other end for a moment at most,
        // as only a thread without the GVL could have, to `exec`.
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
                let status = ExitStatus::from_raw(self.status.load(SeqCst));
                return Ok(Some((status, std::mem::take(&mut self.output))));
            }
            self.output.make_room(length);
            self.output.extend(&buffer[..length]);
        }
    }

    fn reap(&mut self) {
        // SAFETY: the call writes nothing.
        while unsafe { libc::waitpid(self.go_between, ptr::null_mut(), libc::__WCLONE) } < 0
            && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
        {}
        self.go_between = 0;
    }
}

impl Drop for HiddenChild<'_> {
    fn drop(&mut self) {
        if self.go_between != 0 {
            // SAFETY: it hasn't been reaped, so the id is still its own.
            unsafe {
                libc::kill(self.go_between, libc::SIGRTMAX());
                libc::kill(self.go_between, libc::SIGCONT);
            }
            self.reap();
        }
    }
}

/// Forks, and then waits for the child, or for the word to kill it. Every signal is blocked. Once
/// it has woken the caller it makes only calls that succeed, since `errno` is the caller's.
extern "C" fn go_between(shared: *mut c_void) -> c_int {
    // SAFETY: this is the `Shared` of `run`, which waits, and the rest are plain system calls.
    unsafe {
        let shared = shared.cast::<Shared>();
        die_with((*shared).program);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let (me, last_signal) = (libc::getpid(), libc::SIGRTMAX());
        let child = libc::fork();
        if child == 0 {
            be_child(&mut *shared, me);
        }
        let Shared {
            is_forking,
            errno,
            status,
            ..
        } = &*shared;
        if child < 0 {
            errno.store(
                io::Error::last_os_error()
                    .raw_os_error()
                    .unwrap_or(libc::ENOMEM),
                SeqCst,
            );
            return 0;
        }
        is_forking.store(0, SeqCst);
        libc::syscall(libc::SYS_futex, is_forking.as_ptr(), libc::FUTEX_WAKE, 1);

        // These are raw calls, because libc's may be cancelled through the caller's thread.
        let (signals, null) = (
            1u64 << (libc::SIGCHLD - 1) | 1 << (last_signal - 1),
            ptr::null_mut::<c_void>(),
        );
        while libc::syscall(libc::SYS_wait4, child, status.as_ptr(), libc::WNOHANG, null) == 0 {
            if libc::syscall(libc::SYS_rt_sigtimedwait, &raw const signals, null, null, 8)
                == i64::from(last_signal)
            {
                libc::kill(child, libc::SIGKILL);
            }
        }
        0
    }
}

/// # Safety
///
/// It must be a new process, which has no use for its files.
unsafe fn be_child(shared: &mut Shared, parent: pid_t) -> ! {
    // SAFETY: these are plain system calls, and the pipe is this process's alone.
    unsafe {
        die_with(parent);
        libc::dup2(shared.pipe, 0);
        if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) != 0 {
            (1..libc::sysconf(libc::_SC_OPEN_MAX) as c_int)
                .for_each(|descriptor| _ = libc::close(descriptor));
        }
        let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
        libc::setrlimit(
            libc::RLIMIT_CORE,
            &libc::rlimit {
                rlim_cur: 0,
                rlim_max: 0,
            },
        );
        libc::signal(libc::SIGABRT, libc::SIG_DFL);
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            File::from_raw_fd(0).write_all(&(shared.work)())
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
