//! Accepts clients on a thread that sleeps until one comes, and gives each a thread of its own.
//! None of these threads takes a signal.

use super::descriptor::Descriptor;
use super::doorbell::Doorbell;
use super::socket_file::SocketFile;
use super::{Connection, Request};
use crate::os::resident::Sharing;
use crate::os::signal::with_signals_blocked;
use crate::panic::{contain, lock};
use crate::profile::Roots;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use std::io::{self, ErrorKind};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

const MAX_CLIENTS: usize = 16;

/// How long to leave a client waiting that can't be accepted, as when descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// How often the socket's file is checked unasked, for a client that can't reach the [`Doorbell`]:
/// on macOS, or from another network namespace.
const CHECK_MILLISECONDS: u16 = 60_000;

type Answer = dyn Fn(Request, Connection) + Send + Sync;

pub struct Listener {
    /// None once the listener has stopped.
    file: Mutex<Option<SocketFile>>,
    doorbell: Doorbell,
    /// Each connection has a clone of this.
    roots: Arc<Roots>,
    answer: Box<Answer>,
}

impl Listener {
    /// `answer` gets each valid request, once the client has been told of the process.
    pub fn start(
        folder: &Path,
        roots: Roots,
        answer: impl Fn(Request, Connection) + Send + Sync + 'static,
    ) -> Result<Arc<Self>, String> {
        let path = folder.join(format!("{}.sock", std::process::id()));
        let (doorbell, mut file) = (Doorbell::new(&path), SocketFile::new(path));
        let (socket, bell) = (file.bind()?, doorbell.open().ok());
        let listener = Arc::new(Self {
            file: Some(file).into(),
            doorbell,
            roots: roots.into(),
            answer: Box::new(answer),
        });
        let own = listener.clone();
        spawn(move || own.accept_all(Some(socket), bell)).map_err(|cause| {
            listener.stop();
            format!("can't start a thread: {cause}")
        })?;
        Ok(listener)
    }

    /// Removes the socket, and doesn't wait for the thread. Clients that are there already go on.
    pub fn stop(&self) {
        if let Some(file) = lock(&self.file).take() {
            file.remove();
            self.doorbell.ring();
        }
    }

    fn accept_all(self: Arc<Self>, mut socket: Option<Descriptor>, mut bell: Option<Descriptor>) {
        let is_open = |socket: &Option<Descriptor>| socket.iter().any(|own| own.get().is_ok());
        loop {
            let waited = await_client([&socket, &bell]);
            // The caller learns from the hang-up that the socket is in place.
            let caller = bell.as_ref().map(accept);
            match &mut *lock(&self.file) {
                None => return,
                Some(file) if is_open(&socket) && file.is_in_place() => {}
                Some(file) => socket = file.bind().ok(),
            }
            if !is_open(&bell) {
                bell = self.doorbell.open().ok();
            }
            let client = socket.as_ref().map(accept);
            let has_failed = |accepted: &Option<io::Result<Descriptor>>| matches!(accepted, Some(Err(cause)) if cause.kind() != ErrorKind::WouldBlock);
            // Any user can ring, and so could keep this thread busy.
            let needs_pause = waited.is_err()
                || has_failed(&caller)
                || has_failed(&client)
                || caller.is_some_and(|caller| caller.is_ok_and(|own| own.check_peer().is_err()));
            if let Some(Ok(client)) = client {
                self.admit(Connection::new(client, self.roots.clone()));
            }
            if needs_pause {
                thread::sleep(ACCEPT_PAUSE);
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
            Ok(request) if client.send_process(Sharing::read()).is_ok() => {
                (self.answer)(request, client);
            }
            Ok(_) => {}
            Err(reason) => client.refuse(&reason),
        }
    }
}

/// Returns at once if the program has closed one of the sockets.
fn await_client(sockets: [&Option<Descriptor>; 2]) -> io::Result<()> {
    let watch = |socket| Descriptor::get(socket).map(|own| PollFd::new(own, PollFlags::POLLIN));
    let mut watched: Vec<_> = Result::from_iter(sockets.into_iter().flatten().map(watch))?;
    match poll(&mut watched, CHECK_MILLISECONDS) {
        Ok(_) | Err(Errno::EINTR) => Ok(()),
        Err(cause) => Err(cause.into()),
    }
}

fn accept(socket: &Descriptor) -> io::Result<Descriptor> {
    // SAFETY: the descriptor is a listening socket, which this only borrows.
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
