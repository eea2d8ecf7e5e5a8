//! One file descriptor, kept so that a profile can be saved after the program has used up the rest.

use std::fs::File;
use std::io;
use std::os::fd::{IntoRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::Mutex;

/// An unbound socket, since that shares its device and inode with no other file.
struct Spare {
    file: File,
    identity: (u64, u64),
}

/// Only ever tried, since a fork may leave it locked.
static SPARE: Mutex<Option<Spare>> = Mutex::new(None);

/// Does nothing if there is no descriptor to be had.
pub fn reserve() {
    if let Ok(mut spare) = SPARE.try_lock() {
        *spare = spare.take().or_else(Spare::open);
    }
}

/// Runs `work`, and again with the spare descriptor freed if it failed for lack of one. `work` must
/// close what it opens.
pub fn lending<T>(mut work: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let outcome = work();
    let error = outcome.as_ref().err().and_then(io::Error::raw_os_error);
    if matches!(error, Some(libc::EMFILE | libc::ENFILE))
        && let Ok(mut spare) = SPARE.try_lock()
        && spare.take().is_some_and(Spare::close)
    {
        let outcome = work();
        *spare = Spare::open();
        return outcome;
    }
    outcome
}

impl Spare {
    fn open() -> Option<Self> {
        let socket = std::os::unix::net::UnixDatagram::unbound().ok()?;
        let file = File::from(OwnedFd::from(socket));
        let identity = identity(&file)?;
        Some(Self { file, identity })
    }

    /// False if the program has closed the descriptor already, and may have reused the number.
    fn close(self) -> bool {
        let is_ours = identity(&self.file) == Some(self.identity);
        if !is_ours {
            let _ = self.file.into_raw_fd();
        }
        is_ours
    }
}

fn identity(file: &File) -> Option<(u64, u64)> {
    let metadata = file.metadata().ok()?;
    Some((metadata.dev(), metadata.ino()))
}
