//! The file of a listener's socket. A process in another container may have the same id, and so
//! want the same path, so a file is removed only if it is this listener's own, or is dead.

use super::descriptor::Descriptor;
use super::folder;
use crate::os;
use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

/// How often, and how far apart, to try for the folder's lock.
const LOCK_TRIES: usize = 50;
const LOCK_PAUSE: Duration = Duration::from_millis(1);

pub struct SocketFile {
    path: PathBuf,
    /// The device and inode of the file that was last made.
    identity: Option<(u64, u64)>,
}

impl SocketFile {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            identity: None,
        }
    }

    pub fn is_in_place(&self) -> bool {
        self.identity.is_some() && identity_of(&self.path) == self.identity
    }

    /// Makes the file, and its folder if need be.
    pub fn bind(&mut self) -> Result<Descriptor, String> {
        let path = &self.path;
        let parent = path.parent().unwrap_or(path);
        self.identity = None;
        folder::prepare(parent)?;
        let _no_removals = lock_shared(parent);
        let socket = match listen(path) {
            Err(cause) if cause.kind() == ErrorKind::AddrInUse && !os::knock(path) => {
                // An earlier process with this id was killed.
                let _ = fs::remove_file(path);
                listen(path)
            }
            outcome => outcome,
        };
        let socket = socket.map_err(|cause| match cause.kind() {
            ErrorKind::AddrInUse => format!(
                "{path:?} is in use, by another copy of the gem or a process in another container"
            ),
            ErrorKind::InvalidInput => {
                format!("{path:?} is too long for a socket: set VERNIER_SOCKET_DIR")
            }
            _ => format!("can't make {path:?}: {cause}"),
        })?;
        self.identity = identity_of(path);
        Ok(socket)
    }

    /// Also wakes a thread that waits on the socket.
    pub fn remove(&self) {
        if self.is_in_place() {
            os::knock(&self.path);
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn listen(path: &Path) -> io::Result<Descriptor> {
    Descriptor::open(|| {
        let socket = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        socket.set_nonblocking(true)?;
        Ok(socket.into())
    })
}

fn identity_of(path: &Path) -> Option<(u64, u64)> {
    let status = fs::symlink_metadata(path).ok()?;
    Some((status.dev(), status.ino()))
}

/// A client locks the folder while it makes sure that a socket is dead, and removes it. A client
/// that is stopped meanwhile must not hold the program up, so this gives up soon.
fn lock_shared(folder: &Path) -> Option<Flock<File>> {
    let mut file = File::open(folder).ok()?;
    for _ in 0..LOCK_TRIES {
        match Flock::lock(file, FlockArg::LockSharedNonblock) {
            Err((unlocked, Errno::EWOULDBLOCK)) => file = unlocked,
            outcome => return outcome.ok(),
        }
        thread::sleep(LOCK_PAUSE);
    }
    None
}
