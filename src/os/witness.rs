//! An idle process in the relay's process group, which says which signals it got.
//!
//! A handler can't tell a signal that was sent to its process alone from one that was sent to the
//! whole group, but only the second kind reaches the witness. Linux signals a group's newest
//! members first, so the witness has the signal before the relay asks.

use libc::c_int;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getppid};
use std::io::ErrorKind::{Interrupted, TimedOut, WouldBlock};
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// How often a stopped command, or a witness that doesn't answer, is looked at.
const PATIENCE: Duration = Duration::from_millis(50);

// A message is a signal's number, or one of these values. The very first is the command's id.
const RELAY_STOPS: i32 = -1;
const RELAY_RUNS: i32 = -2;

/// The relay's end.
pub struct Witness {
    pid: Pid,
    socket: UnixStream,
}

impl Witness {
    pub fn new(pid: Pid, socket: UnixStream, command: Pid) -> io::Result<Self> {
        socket.set_read_timeout(Some(PATIENCE))?;
        send(&socket, command.as_raw())?;
        Ok(Self { pid, socket })
    }

    /// Who sent the witness that signal since the last question. None if the witness has died.
    pub fn sender_of(&self, number: c_int) -> Option<i32> {
        send(&self.socket, number).ok()?;
        // A `SIGSTOP` for the group stops the witness too.
        let wake = || is_stopped(self.pid).then(|| kill(self.pid, Signal::SIGCONT));
        receive(&self.socket, || _ = wake())
    }

    /// While the relay is stopped, the witness continues it as soon as the command runs again.
    pub fn note_relay_stopped(&self, is_stopped: bool) {
        let _ = send(
            &self.socket,
            if is_stopped { RELAY_STOPS } else { RELAY_RUNS },
        );
    }
}

/// The witness's end. `sender_of` takes a signal's record.
///
/// The relay kills the witness once the command has ended. So if the socket closes first, the relay
/// was killed, and the command gets that `SIGKILL` too.
pub fn serve(socket: &UnixStream, sender_of: fn(c_int) -> i32) {
    let relay = getppid();
    let Some(command) = receive(socket, || ()).map(Pid::from_raw) else {
        return;
    };
    let wake = || (!is_stopped(command)).then(|| kill(relay, Signal::SIGCONT));
    while let Some(message) = receive(socket, || _ = wake()) {
        let _ = match message {
            RELAY_STOPS => socket.set_read_timeout(Some(PATIENCE)),
            RELAY_RUNS => socket.set_read_timeout(None),
            number => send(socket, sender_of(number)),
        };
    }
    let _ = kill(command, Signal::SIGKILL);
}

fn send(mut socket: &UnixStream, message: i32) -> io::Result<()> {
    socket.write_all(&message.to_ne_bytes())
}

/// None once the other end has closed. So short a message arrives whole.
fn receive(mut socket: &UnixStream, on_timeout: impl Fn()) -> Option<i32> {
    let mut bytes = [0; 4];
    loop {
        match socket.read(&mut bytes).map_err(|error| error.kind()) {
            Ok(4) => return Some(i32::from_ne_bytes(bytes)),
            Err(Interrupted) => {}
            Err(TimedOut | WouldBlock) => on_timeout(),
            _ => return None,
        }
    }
}

/// True also if that can't be told.
#[cfg(target_os = "linux")]
pub fn is_stopped(process: Pid) -> bool {
    let stat = std::fs::read(format!("/proc/{process}/stat")).unwrap_or_default();
    let after_name = stat.rsplit(|&byte| byte == b')').next();
    matches!(after_name, Some([b' ', b'T' | b't', ..] | []))
}

#[cfg(target_os = "macos")]
pub fn is_stopped(process: Pid) -> bool {
    // SAFETY: the structure is all integers, and has the size that the call is told.
    unsafe {
        let mut info: libc::proc_bsdinfo = std::mem::zeroed();
        let (place, size) = ((&raw mut info).cast(), size_of_val(&info) as c_int);
        libc::proc_pidinfo(process.as_raw(), libc::PROC_PIDTBSDINFO, 0, place, size);
        info.pbi_status == libc::SSTOP
    }
}
