//! A second socket, which has no file and so can't be removed. A client connects to it to have the
//! listener put its real socket back. No data goes through it.
//!
//! Its name, in Linux's abstract namespace, is the socket's path with four random hex digits for
//! `sock`. Clients find it in `/proc/net/unix`. Watching the folder instead would use up one of the
//! user's 128 inotify instances for each process, and the program may need those.

use super::descriptor::Descriptor;
use crate::os;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::{Path, PathBuf};

pub struct Doorbell {
    name: PathBuf,
}

impl Doorbell {
    pub fn new(socket: &Path) -> Self {
        let digits = fastrand::Rng::with_seed(os::now()).u16(..);
        Self {
            name: socket.with_extension(format!("{digits:04x}")),
        }
    }

    pub fn open(&self) -> io::Result<Descriptor> {
        if !os::has_linux_features() {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Descriptor::open(|| {
            let socket = UnixListener::bind_addr(&abstract_address(self.bytes())?)?;
            socket.set_nonblocking(true)?;
            Ok(socket.into())
        })
    }

    /// Waits for nothing.
    pub fn ring(&self) {
        #[cfg(target_os = "linux")]
        {
            use nix::sys::socket::{AddressFamily, SockFlag, SockType, UnixAddr, connect, socket};
            use std::os::fd::AsRawFd;
            let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
            let _ = socket(AddressFamily::Unix, SockType::Stream, flags, None)
                .and_then(|own| connect(own.as_raw_fd(), &UnixAddr::new_abstract(self.bytes())?));
        }
    }

    fn bytes(&self) -> &[u8] {
        self.name.as_os_str().as_bytes()
    }
}

#[cfg(target_os = "linux")]
fn abstract_address(name: &[u8]) -> io::Result<SocketAddr> {
    use std::os::linux::net::SocketAddrExt;
    SocketAddr::from_abstract_name(name)
}

#[cfg(not(target_os = "linux"))]
fn abstract_address(_: &[u8]) -> io::Result<SocketAddr> {
    Err(io::ErrorKind::Unsupported.into())
}
