//! Accepts clients on a thread that sleeps until one comes, and gives each a thread of its own.
//! None of these threads takes a signal.

use super::descriptor::Descriptor;
use super::{Connection, Request, folder};
use crate::os::{self, signal::with_signals_blocked};
use crate::panic::contain;
use crate::profile::Roots;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

const MAX_CLIENTS: usize = 16;

/// How long to leave a client waiting that can't be accepted, as when descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

type Answer = dyn Fn(Request, Connection) + Send + Sync;

pub struct Listener {
    path: PathBuf,
    /// Each connection has a clone.
    roots: Arc<Roots>,
    answer: Box<Answer>,
    is_stopped: AtomicBool,
}

impl Listener {
    /// `answer` gets each valid request, once the client has been told of the process.
    pub fn start(
        folder: &Path,
        roots: Roots,
        answer: impl Fn(Request, Connection) + Send + Sync + 'static,
    ) -> Result<Arc<Self>, String> {
        let listener = Arc::new(Self {
            path: folder.join(format!("{}.sock", std::process::id())),
            roots: roots.into(),
            answer: Box::new(answer),
            is_stopped: false.into(),
        });
        let (socket, own) = (listener.bind()?, listener.clone());
        spawn(move || own.accept_all(socket)).map_err(|cause| {
            let _ = fs::remove_file(&listener.path);
            format!("can't start a thread: {cause}")
        })?;
        Ok(listener)
    }

    /// Removes the socket, and waits for nothing. Clients that are there already go on.
    pub fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
        os::knock(&self.path);
        let _ = fs::remove_file(&self.path);
    }

    fn bind(&self) -> Result<Descriptor, String> {
        let path = &self.path;
        folder::prepare(path.parent().unwrap_or(path))?;
        if os::knock(path) {
            return Err(format!(
                "{path:?} is in use, by another copy of the gem or a process in another container"
            ));
        }
        // An earlier process with this id was killed.
        let _ = fs::remove_file(path);
        let bind = || {
            let socket = UnixListener::bind(path)?;
            fs::set_permissions(path, Permissions::from_mode(0o600))?;
            socket.set_nonblocking(true)?;
            Ok(socket.into())
        };
        Descriptor::open(bind).map_err(|cause| match cause.kind() {
            ErrorKind::InvalidInput => {
                format!("{path:?} is too long for a socket: set VERNIER_SOCKET_DIR")
            }
            _ => format!("can't make {path:?}: {cause}"),
        })
    }

    fn accept_all(self: Arc<Self>, mut socket: Descriptor) {
        while !self.is_stopped.load(SeqCst) {
            let Ok(descriptor) = socket.get() else {
                let Ok(fresh) = self.bind() else { return };
                socket = fresh;
                continue;
            };
            let mut sockets = [PollFd::new(descriptor, PollFlags::POLLIN)];
            let accepted = match poll(&mut sockets, PollTimeout::NONE) {
                Ok(_) | Err(Errno::EINTR) if self.is_stopped.load(SeqCst) => return,
                Ok(_) | Err(Errno::EINTR) => accept(&socket),
                Err(cause) => Err(cause.into()),
            };
            match accepted {
                Ok(client) => self.admit(Connection::new(client, self.roots.clone())),
                Err(cause) if cause.kind() == ErrorKind::WouldBlock => {}
                Err(_) => thread::sleep(ACCEPT_PAUSE),
            }
        }
    }

    fn admit(self: &Arc<Self>, client: Connection) {
        if let Err(reason) = client.check_peer() {
            client.refuse(&reason);
        } else if Arc::strong_count(&self.roots) - 1 > MAX_CLIENTS {
            client.refuse(&format!("it has {MAX_CLIENTS} clients already"));
        } else {
            let listener = self.clone();
            // Without a thread, the client finds the connection closed.
            let _ = spawn(move || listener.serve(client));
        }
    }

    fn serve(&self, client: Connection) {
        match client.read_request() {
            Ok(request) if client.send_process().is_ok() => {
                (self.answer)(request, client);
            }
            Ok(_) => {}
            Err(reason) => client.refuse(&reason),
        }
    }
}

fn accept(socket: &Descriptor) -> io::Result<Descriptor> {
    // SAFETY: it is a listening socket, which this only borrows.
    let socket = ManuallyDrop::new(unsafe { UnixListener::from_raw_fd(socket.get()?.as_raw_fd()) });
    Descriptor::open(|| {
        let (client, _): (UnixStream, _) = socket.accept()?;
        client.set_nonblocking(true)?;
        Ok(client.into())
    })
}

fn spawn(work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let builder = thread::Builder::new().name("vernier_listen".into());
    with_signals_blocked(|| builder.spawn(|| _ = contain(work))).map(drop)
}
