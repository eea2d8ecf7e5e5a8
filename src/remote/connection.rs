//! A connection to one client. Every wait for the client has a limit.

use super::descriptor::Descriptor;
use super::{Dump, Process, Request};
use crate::format::{self, Format};
use crate::memory::Buffer;
use crate::os::resident::Sharing;
use crate::os::{self, signal::without_write_signals};
use crate::profile::{Annotations, Profile, Roots};
use crate::{MILLISECOND, Nanos};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::socket::{Shutdown, shutdown};
use nix::unistd::{read, write};
use serde::Serialize;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsRawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const REQUEST_TIMEOUT: Nanos = 2_000 * MILLISECOND;

/// A client that neither reads nor writes for this long has stalled.
const STALL_TIMEOUT: Nanos = 5_000 * MILLISECOND;

/// How long in all an exiting process waits for a client to read.
const EXIT_PATIENCE: Nanos = 1_000 * MILLISECOND;

/// A write that is waiting finds out this soon that the process is exiting.
const LONGEST_POLL: Nanos = 500 * MILLISECOND;

pub struct Connection {
    /// Non-blocking.
    socket: Descriptor,
    last_heard: AtomicU64,
    /// How much longer writes may wait in all.
    patience: AtomicU64,
    /// The listener counts its clients by these clones.
    roots: Arc<Roots>,
}

/// Why a wait for the client ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Elapsed,
    Stop,
    /// The client has left, stalled or sent garbage.
    Gone,
}

impl Connection {
    pub(super) fn new(socket: Descriptor, roots: Arc<Roots>) -> Self {
        Self {
            socket,
            last_heard: os::now().into(),
            patience: Nanos::MAX.into(),
            roots,
        }
    }

    pub(super) fn check_peer(&self) -> Result<(), String> {
        self.socket.check_peer()
    }

    pub(super) fn read_request(&self) -> Result<Request, String> {
        let (mut line, mut length) = ([0; Request::LIMIT + 1], 0);
        let deadline = os::now() + REQUEST_TIMEOUT;
        while length < line.len() && !line[..length].contains(&b'\n') {
            length += (self.read(&mut line[length..], deadline))
                .map_err(|cause| format!("the request is incomplete: {cause}"))?;
        }
        Request::parse(&line[..length])
    }

    /// Listens to the client until that time.
    pub fn wait_until(&self, end: Nanos) -> Turn {
        let mut bytes = [0; 64];
        loop {
            let stalled_at = self.last_heard.load(Relaxed) + STALL_TIMEOUT;
            let heard = match self.read(&mut bytes, end.min(stalled_at)) {
                Ok(count) => &bytes[..count],
                Err(cause) if cause.kind() == ErrorKind::TimedOut && end < stalled_at => {
                    return Turn::Elapsed;
                }
                Err(_) => return Turn::Gone,
            };
            self.last_heard.store(os::now(), Relaxed);
            match heard.iter().find(|&&byte| byte != b'.') {
                Some(b's') => return Turn::Stop,
                Some(_) => return Turn::Gone,
                None if os::now() >= end => return Turn::Elapsed,
                None => {}
            }
        }
    }

    pub fn send(&self, kind: &str, bytes: &[u8]) -> io::Result<()> {
        let heading = format!("{kind} {}\n", bytes.len());
        let outcome = without_write_signals(|| {
            self.write(heading.as_bytes())?;
            self.write(bytes)
        });
        // Nothing could follow half a reply.
        outcome.inspect_err(|_| self.hang_up())
    }

    pub(super) fn send_process(&self, sharing: Option<Sharing>) -> io::Result<()> {
        self.send_json(
            "process",
            &Process {
                sharing,
                ..Process::own(&self.roots)
            },
        )
    }

    /// Sends a fresh [`Process`], and then the dump.
    pub fn send_dump(&self, mut dump: Dump) -> io::Result<()> {
        dump.note_computing();
        self.send_process(None)?;
        self.send_json("dump", &dump)
    }

    fn send_json(&self, kind: &str, value: &impl Serialize) -> io::Result<()> {
        let mut text = Buffer::default();
        serde_json::to_writer(&mut text, value)?;
        self.send(kind, &text.0)
    }

    /// Streams a profile as it is encoded, so the process never holds its text.
    pub fn send_profile(&self, profile: &Profile, annotations: &Annotations) -> io::Result<()> {
        format::write(profile, annotations, Format::Firefox, false, Parts(self))?;
        self.send("profile", &[])
    }

    pub fn refuse(&self, reason: &str) {
        let _ = self.send("error", reason.as_bytes());
    }

    /// Shortens every wait from now on, for a process that is exiting.
    pub fn hurry(&self) {
        self.patience.fetch_min(EXIT_PATIENCE, Relaxed);
    }

    /// Ends any wait or write, on any thread.
    pub fn hang_up(&self) {
        if let Ok(socket) = self.socket.get() {
            let _ = shutdown(socket.as_raw_fd(), Shutdown::Both);
        }
    }

    /// Reads at least one byte.
    fn read(&self, buffer: &mut [u8], deadline: Nanos) -> io::Result<usize> {
        loop {
            match read(self.socket.get()?, buffer) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Err(Errno::EAGAIN | Errno::EINTR) => {
                    self.await_ready(PollFlags::POLLIN, deadline)?
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    fn write(&self, mut bytes: &[u8]) -> io::Result<()> {
        let mut deadline = os::now() + STALL_TIMEOUT;
        while !bytes.is_empty() {
            match write(self.socket.get()?, bytes) {
                Err(Errno::EAGAIN | Errno::EINTR) => {
                    let began = os::now();
                    self.await_ready(PollFlags::POLLOUT, deadline)?;
                    let spend = |left: Nanos| left.checked_sub(os::now() - began);
                    (self.patience.fetch_update(Relaxed, Relaxed, spend))
                        .map_err(|_| ErrorKind::TimedOut)?;
                }
                outcome => (bytes, deadline) = (&bytes[outcome?..], os::now() + STALL_TIMEOUT),
            }
        }
        Ok(())
    }

    /// May return early.
    fn await_ready(&self, event: PollFlags, deadline: Nanos) -> io::Result<()> {
        let left = deadline.checked_sub(os::now()).ok_or(ErrorKind::TimedOut)?;
        let milliseconds = left.min(LONGEST_POLL).div_ceil(MILLISECOND) as u16;
        match poll(&mut [PollFd::new(self.socket.get()?, event)], milliseconds) {
            Ok(_) | Err(Errno::EINTR) => Ok(()),
            Err(cause) => Err(cause.into()),
        }
    }
}

struct Parts<'a>(&'a Connection);

impl Write for Parts<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send("part", bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
