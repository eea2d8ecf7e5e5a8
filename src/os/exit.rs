//! What the last moments of a process need.

use super::signal::with_signals_blocked;

use libc::c_int;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};

use std::thread;
use std::time::Duration;

/// How long a process that must exit may go on saving its profiles.
const EXIT_TIMEOUT: Duration = Duration::from_secs(20);

/// The signals that a program traps, or that Ruby turns into exceptions.
const OUTSIDE_SIGNALS: [Signal; 7] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGALRM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
];

/// Makes the process as good as gone: signals from outside no longer reach the program, and if the
/// caller stalls on its way out, the process exits with `status` all the same.
pub fn commit_to(status: i32) {
    // Unlike SIG_IGN, a handler isn't inherited by the programs that a sink may spawn.
    extern "C" fn ignore(_: c_int) {}
    let action = SigAction::new(
        SigHandler::Handler(ignore),
        SaFlags::SA_RESTART,
        SigSet::empty(),
    );
    for signal in OUTSIDE_SIGNALS {
        // SAFETY: the handler does nothing, and the old one is never called.
        let _ = unsafe { sigaction(signal, &action) };
    }
    let watchdog = thread::Builder::new().name("vernier_rs exit".into());
    // Without the thread, only the protection from a stall is lost.
    let _ = with_signals_blocked(|| watchdog.spawn(move || exit_after_timeout(status)));
}

fn exit_after_timeout(status: i32) {
    thread::sleep(EXIT_TIMEOUT);
    // SAFETY: the call ends the process, and runs nothing.
    unsafe { libc::_exit(status) }
}

/// Whether this process has a child with that id which it hasn't waited for, running or not.
pub fn has_child(pid: u32) -> bool {
    // SAFETY: all zeros is a valid `siginfo_t`, and `WNOWAIT` leaves the child as it is. nix has
    // this call only for Linux.
    unsafe {
        let mut info = std::mem::zeroed();
        libc::waitid(
            libc::P_PID,
            pid,
            &mut info,
            libc::WEXITED | libc::WNOHANG | libc::WNOWAIT,
        ) == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_counts_until_it_is_waited_for() {
        let mut child = std::process::Command::new("true").spawn().unwrap();
        assert!(has_child(child.id()));
        assert!(child.wait().unwrap().success());
        assert!(!has_child(child.id()));
    }
}
