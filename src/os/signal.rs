//! Borrows a signal from the program and gives it back.

use super::{NativeThread, plain_ticks, platform};
use libc::{c_int, c_void, sigaction, siginfo_t};
use nix::errno::Errno;
use nix::sys::signal::{SigSet, SigmaskHow, Signal};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::*};
use std::{io, mem, ptr};

pub use platform::{take_tick, timer_value};

/// What CPU timers send. They go on firing after other code has changed the action, and a stray
/// `SIGPROF` kills the process or crashes another profiler. This signal is ignored by default, and
/// its handlers expect stray ones.
pub const TIMER_SIGNAL: c_int = libc::SIGURG;

pub type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// Our handler for one signal, and the action that it displaced.
pub struct Interposer {
    signal: c_int,
    handler: Handler,
    displaced: Mutex<Option<sigaction>>,
    /// A copy of the displaced function and its kind, where a handler can read them.
    next: AtomicUsize,
    next_takes_info: AtomicBool,
}

impl Interposer {
    pub const fn new(signal: c_int, handler: Handler) -> Self {
        Self {
            signal,
            handler,
            displaced: Mutex::new(None),
            next: AtomicUsize::new(libc::SIG_DFL),
            next_takes_info: AtomicBool::new(false),
        }
    }

    /// Installs the handler, to run on the alternate stack if the thread has one.
    ///
    /// If other code replaced the handler and is still there, this does nothing: that code may
    /// forward to ours, and forwarding back would never end.
    pub fn install(&self) {
        let mut displaced = crate::panic::lock(&self.displaced);
        let present = self.swap(None);
        if self.is_ours(&present) || (displaced.is_some() && is_function(present.sa_sigaction)) {
            return;
        }
        self.next_takes_info
            .store(present.sa_flags & libc::SA_SIGINFO != 0, Relaxed);
        self.next.store(present.sa_sigaction, Release);
        *displaced = Some(present);

        let mut ours = action(self.handler as usize);
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
        // Ruby leaves its fault handler by a long jump, so signals blocked there would stay
        // blocked. Other handlers block signals, so that none pile up on the small alternate stack.
        ours.sa_mask = if is_fault(self.signal) {
            present.sa_mask
        } else {
            *all_but_faults().as_ref()
        };
        self.swap(Some(&ours));
    }

    /// Puts the displaced action back, unless other code has set a newer one.
    ///
    /// With `discard_pending`, a signal that is still on its way is thrown away first.
    pub fn uninstall(&self, discard_pending: bool) {
        let mut displaced = crate::panic::lock(&self.displaced);
        if let Some(previous) = displaced.take_if(|_| self.is_installed()) {
            if discard_pending {
                self.swap(Some(&action(libc::SIG_IGN)));
            }
            self.swap(Some(&previous));
        }
    }

    pub fn is_installed(&self) -> bool {
        self.is_ours(&self.swap(None))
    }

    /// The address of the present handler, if it is a function and not ours.
    pub fn other_handler(&self) -> Option<usize> {
        let present = self.swap(None);
        Some(present.sa_sigaction)
            .filter(|&handler| is_function(handler) && !self.is_ours(&present))
    }

    pub fn is_ignored(&self) -> bool {
        self.swap(None).sa_sigaction == libc::SIG_IGN
    }

    /// Calls the displaced handler. False if it was the default action, or to ignore the signal.
    ///
    /// # Safety
    ///
    /// The arguments must be those that our handler was called with.
    pub unsafe fn forward(&self, info: *mut siginfo_t, context: *mut c_void) -> bool {
        let next = self.next.load(Acquire);
        if !is_function(next) {
            return false;
        }
        // SAFETY: `next` was this signal's handler, and its flags told which signature it has.
        unsafe {
            if self.next_takes_info.load(Relaxed) {
                mem::transmute::<usize, Handler>(next)(self.signal, info, context);
            } else {
                mem::transmute::<usize, unsafe extern "C" fn(c_int)>(next)(self.signal);
            }
        }
        true
    }

    /// Lets the default action take the next signal. Signal-safe.
    pub fn reset_to_default(&self) {
        self.swap(Some(&action(libc::SIG_DFL)));
    }

    fn is_ours(&self, action: &sigaction) -> bool {
        action.sa_sigaction == self.handler as usize
    }

    /// nix can't read an action without setting one.
    fn swap(&self, new: Option<&sigaction>) -> sigaction {
        let mut old = action(libc::SIG_DFL);
        // SAFETY: both pointers are valid or null, and each action's handler fits its flags.
        unsafe {
            libc::sigaction(
                self.signal,
                new.map_or(ptr::null(), ptr::from_ref),
                &mut old,
            )
        };
        old
    }
}

/// Sends `SIGPROF` to one thread of `process`, which is this one.
///
/// # Safety
///
/// The thread must stay alive during the call.
pub unsafe fn send_tick(process: u32, thread: NativeThread) {
    // SAFETY: the thread is alive, and can't exit meanwhile.
    unsafe { platform::send_tick(process, thread) }
}

/// Call once the ticks that were on their way have been discarded.
pub fn forget_ticks() {
    if !super::has_linux_features() {
        plain_ticks::forget_all();
    }
}

/// Whether the interrupted code had faults blocked, as it does inside a fault handler. A second
/// fault would then kill the process.
///
/// # Safety
///
/// `context` must be a signal handler's third argument.
pub unsafe fn faults_are_blocked(context: *mut c_void) -> bool {
    // SAFETY: `context` is the third argument of a handler that is running.
    let mask = unsafe { interrupted_mask(context) };
    FAULTS.iter().any(|&fault| mask.contains(fault))
}

/// Puts back the signal mask of the interrupted code, for a handler that won't return.
///
/// # Safety
///
/// `context` must be a signal handler's third argument.
pub unsafe fn restore_mask(context: *mut c_void) {
    if !context.is_null() {
        // SAFETY: `context` is the third argument of a handler that is running.
        let _ = unsafe { interrupted_mask(context) }.thread_set_mask();
    }
}

unsafe fn interrupted_mask(context: *mut c_void) -> SigSet {
    // SAFETY: a handler's third argument is a `ucontext_t`, whose mask the kernel has filled in.
    unsafe { SigSet::from_sigset_t_unchecked((*context.cast::<libc::ucontext_t>()).uc_sigmask) }
}

/// Runs `work` and leaves `errno` as it was.
#[inline]
pub fn preserving_errno<T>(work: impl FnOnce() -> T) -> T {
    let saved = Errno::last_raw();
    let value = work();
    Errno::set_raw(saved);
    value
}

/// Runs `work` with signals blocked. A thread started in it never takes one meant for the program.
pub fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let _mask = Blocked::new(all_but_faults());
    work()
}

/// Runs `work` with faults blocked too. A fault then ends the process, with no handler run.
pub fn with_all_blocked<T>(work: impl FnOnce() -> T) -> T {
    let _mask = Blocked::new(SigSet::all());
    work()
}

/// Runs `write` so that a closed pipe or `RLIMIT_FSIZE` gives only an error. Both would also send
/// the calling thread a signal, which would kill the program or run its trap.
pub fn without_write_signals<T>(write: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let _mask = Blocked::new(Signal::SIGPIPE | Signal::SIGXFSZ);
    let outcome = write();
    let signal = match outcome.as_ref().map_err(io::Error::raw_os_error) {
        Err(Some(libc::EPIPE)) => Signal::SIGPIPE,
        Err(Some(libc::EFBIG)) => Signal::SIGXFSZ,
        _ => return outcome,
    };
    if pending().contains(signal) {
        let _ = SigSet::from(signal).wait();
    }
    outcome
}

fn pending() -> SigSet {
    let mut set = *SigSet::empty().as_ref();
    // SAFETY: the set is initialised, and valid for the write.
    unsafe {
        libc::sigpending(&mut set);
        SigSet::from_sigset_t_unchecked(set)
    }
}

/// Blocks some signals in the calling thread until it is dropped.
struct Blocked(Option<SigSet>);

impl Blocked {
    fn new(signals: SigSet) -> Self {
        Self(signals.thread_swap_mask(SigmaskHow::SIG_BLOCK).ok())
    }
}

impl Drop for Blocked {
    fn drop(&mut self) {
        if let Some(before) = self.0 {
            let _ = before.thread_set_mask();
        }
    }
}

const FAULTS: [Signal; 2] = [Signal::SIGSEGV, Signal::SIGBUS];

fn is_fault(signal: c_int) -> bool {
    FAULTS.iter().any(|&fault| fault as c_int == signal)
}

fn is_function(handler: usize) -> bool {
    handler != libc::SIG_DFL && handler != libc::SIG_IGN
}

fn action(handler: usize) -> sigaction {
    // SAFETY: all zeros is the default action, with no flags and an empty mask.
    let mut action: sigaction = unsafe { mem::zeroed() };
    action.sa_sigaction = handler;
    action
}

fn all_but_faults() -> SigSet {
    let mut set = SigSet::all();
    FAULTS.iter().for_each(|&fault| set.remove(fault));
    set
}
