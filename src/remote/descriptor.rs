//! Sockets that live in a program which knows nothing of them.
//!
//! The program may close every descriptor, as a daemon does, and reuse the numbers. So each use
//! first checks that the number still stands for our socket. A forked child closes them all.

use crate::os;
use crate::panic::lock;
use nix::sys::stat::fstat;
use nix::unistd::geteuid;
use std::io;
use std::os::fd::{BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::{Mutex, MutexGuard};

static OPEN: Mutex<Vec<Entry>> = Mutex::new(Vec::new());

#[derive(Clone, Copy, PartialEq)]
struct Entry {
    number: RawFd,
    /// The socket's device and inode.
    identity: (libc::dev_t, libc::ino_t),
}

impl Entry {
    fn of(number: RawFd) -> io::Result<Self> {
        // SAFETY: `fstat` changes nothing, whatever the number stands for.
        let status = fstat(unsafe { BorrowedFd::borrow_raw(number) })?;
        let identity = (status.st_dev, status.st_ino);
        Ok(Self { number, identity })
    }

    fn is_ours(self) -> bool {
        Self::of(self.number).is_ok_and(|present| present == self)
    }

    fn close(self) {
        if self.is_ours() {
            // SAFETY: the descriptor is our socket, and its entry has just left the table.
            unsafe { libc::close(self.number) };
        }
    }
}

pub struct Descriptor(Entry);

impl Descriptor {
    /// No fork happens during `open`, so that must not wait.
    pub fn open(open: impl FnOnce() -> io::Result<OwnedFd>) -> io::Result<Self> {
        let mut table = lock(&OPEN);
        let entry = Entry::of(open()?.into_raw_fd())?;
        table.push(entry);
        Ok(Self(entry))
    }

    pub fn get(&self) -> io::Result<BorrowedFd<'_>> {
        if !self.0.is_ours() {
            return Err(io::Error::other("the program closed the socket"));
        }
        // SAFETY: the descriptor is open, and only `drop` closes it.
        Ok(unsafe { BorrowedFd::borrow_raw(self.0.number) })
    }

    /// Refuses a client unless it is of this process's user, or root.
    pub fn check_peer(&self) -> Result<(), String> {
        let user = self.get().and_then(os::peer_user);
        match user.map_err(|cause| format!("can't tell who is asking: {cause}"))? {
            user if user.is_root() || user == geteuid() => Ok(()),
            _ => Err(format!("only user {} and root may ask", geteuid())),
        }
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        let mut table = lock(&OPEN);
        if let Some(index) = table.iter().position(|&entry| entry == self.0) {
            table.swap_remove(index).close();
        }
    }
}

/// Held across a fork, so that the child knows every socket that it has. The parent just drops it.
pub struct ForkGuard(MutexGuard<'static, Vec<Entry>>);

impl ForkGuard {
    pub fn acquire() -> Self {
        Self(lock(&OPEN))
    }

    pub fn release_in_child(mut self) {
        self.0.drain(..).for_each(Entry::close);
    }
}
