//! Passes the signals that this process gets on to its child.

use super::platform;
use super::signal::{self, Interposer};
use libc::{c_int, c_void, siginfo_t};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

const NOT_YET: i32 = 0;
const GONE: i32 = -1;
/// The child is gone, and one signal has been dropped since.
const DROPPED_ONE: i32 = -2;

static CHILD: AtomicI32 = AtomicI32::new(NOT_YET);
/// A signal that came before there was a child.
static EARLY: AtomicI32 = AtomicI32::new(0);

/// Takes these signals over for good. One that is ignored stays so, for the child to inherit.
pub fn take(signals: &[c_int]) {
    for interposer in signals
        .iter()
        .map(|&number| Interposer::new(number, on_signal))
    {
        if !interposer.is_ignored() {
            interposer.install();
        }
    }
}

/// With None, the child has been waited for. The next signal may be the one that ended it, and is
/// dropped; the one after takes its default action.
pub fn to(child: Option<i32>) {
    CHILD.store(child.unwrap_or(GONE), SeqCst);
    pass_on(EARLY.swap(0, SeqCst));
}

/// Lets the signal's default action take this process, which returns only if that is to ignore it.
pub fn die_of(number: c_int) {
    Interposer::new(number, on_signal).reset_to_default();
    // SAFETY: it touches no memory. Unlike nix's, it takes real-time signals too.
    unsafe { libc::raise(number) };
}

fn pass_on(number: c_int) {
    match CHILD.load(SeqCst) {
        NOT_YET => EARLY.store(number, SeqCst),
        child @ 1.. if number != 0 => _ = kill(Pid::from_raw(child), Signal::try_from(number).ok()),
        GONE if number != 0 => CHILD.store(DROPPED_ONE, SeqCst),
        DROPPED_ONE if number != 0 => die_of(number),
        _ => {}
    }
}

/// Ctrl-C goes to the whole process group, so the child has had it. So has one that it sent itself.
unsafe extern "C" fn on_signal(number: c_int, info: *mut siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel passes valid information, and a sender's id is zero if there is none.
    let (sender, info) = unsafe { ((*info).si_pid(), &*info) };
    let is_typed = matches!(number, libc::SIGINT | libc::SIGQUIT) && platform::is_from_kernel(info);
    let child = CHILD.load(SeqCst);
    if child <= NOT_YET || !(is_typed || sender == child) {
        signal::preserving_errno(|| pass_on(number));
    }
}
