//! A client that needs Ruby code, and the thread that runs that code for it.

use super::wakeup;
use crate::vm::internals::fiber::Fiber;
use crate::vm::thread::RubyThread;
use crate::vm::{VALUE, nogvl};
use magnus::rb_sys::{AsRawValue, protect};
use magnus::value::{Opaque, ReprValue};
use magnus::{DataTypeFunctions, Error, RClass, Ruby, TypedData, Value};
use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};
use vernier_rs_core::panic::lock;
use vernier_rs_core::remote::{Connection, Request};

const MAX_SESSIONS: usize = 4;

static SESSION_COUNT: AtomicUsize = AtomicUsize::new(0);

/// `VernierRs::Listener`, whose `serve` takes each session, and the class of the gem's own threads.
static SERVER: OnceLock<(Opaque<Value>, VALUE)> = OnceLock::new();

#[derive(DataTypeFunctions, TypedData)]
#[magnus(class = "VernierRs::Native::Session", free_immediately)]
pub struct Session {
    pub request: Request,
    /// None once the session is closed. After the hand-over, locked only with the GVL.
    client: Mutex<Option<Arc<Connection>>>,
    /// A forked child counts its own sessions.
    pid: u32,
}

pub fn thread_class() -> Option<VALUE> {
    SERVER.get().map(|&(_, class)| class)
}

pub fn note_fork() {
    SESSION_COUNT.store(0, SeqCst);
}

impl Session {
    pub fn set_server(ruby: &Ruby, server: Value, thread_class: RClass) {
        ruby.gc_register_mark_object(server);
        ruby.gc_register_mark_object(thread_class);
        SERVER.get_or_init(|| (server.into(), thread_class.as_raw()));
    }

    /// None if there are too many sessions. The client is then told so.
    pub(super) fn admit(request: Request, client: Connection) -> Option<Self> {
        let session = Self {
            request,
            client: Mutex::new(Some(client.into())),
            pid: std::process::id(),
        };
        if SESSION_COUNT.fetch_add(1, SeqCst) < MAX_SESSIONS {
            return Some(session);
        }
        session.refuse(&format!("{MAX_SESSIONS} clients are profiling it already"));
        None
    }

    /// Waits only for a client that has left earlier replies unread.
    pub(super) fn refuse(&self, reason: &str) {
        let client = lock(&self.client).clone();
        client.inspect(|client| client.refuse(reason));
    }

    /// Calls no Ruby method, so a postponed job may.
    pub(super) fn start_thread(self: Box<Self>, ruby: &Ruby) {
        // SAFETY: it is the caller's own thread, which has the GVL.
        let fiber = unsafe { Fiber::running_in(RubyThread::current(ruby)) };
        let (Some(class), Some(fiber)) = (thread_class(), fiber) else {
            return;
        };
        let client = lock(&self.client).clone();
        let session = Box::into_raw(self);
        // SAFETY: the GVL is held, so the thread can't run before it has its class, which is one
        // of `Thread`'s subclasses.
        let create = || unsafe {
            let thread = rb_sys::rb_thread_create(Some(serve), session.cast());
            rb_sys::rb_obj_reveal(rb_sys::rb_obj_hide(thread), class)
        };
        // SAFETY: a process listens only once the self-test has passed, and `protect` returns.
        let created = unsafe { fiber.without_storage(|| protect(create)) };
        if let Err(failure) = created {
            client.inspect(|client| client.refuse("it can't start a thread"));
            // SAFETY: no thread was created, so the box still has no other owner.
            drop((failure, unsafe { Box::from_raw(session) }));
        }
    }

    /// Talks to the client while other threads go on. An interrupt hangs up. None after `close`.
    pub fn talk<T: Send>(
        &self,
        ruby: &Ruby,
        work: impl FnOnce(&Connection) -> T + Send,
    ) -> Result<Option<T>, Error> {
        let client = lock(&self.client).clone();
        let talk = |client: Arc<Connection>| {
            nogvl::run_cancellably(ruby, || work(&client), &|| client.hang_up())
        };
        client.map(talk).transpose()
    }

    /// From now on, the client can hold the process up only briefly.
    pub fn hurry(&self) {
        lock(&self.client).as_ref().inspect(|client| client.hurry());
    }

    pub fn close(&self) {
        let Some(client) = lock(&self.client).take() else {
            return;
        };
        if self.pid == std::process::id() {
            SESSION_COUNT.fetch_sub(1, SeqCst);
            client.hang_up();
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.close();
    }
}

/// The body of a session's thread.
unsafe extern "C" fn serve(session: *mut c_void) -> VALUE {
    // SAFETY: this is a Ruby thread with the GVL, and the box is the one from `start_thread`.
    let (ruby, session) = unsafe {
        (
            Ruby::get_unchecked(),
            Box::from_raw(session.cast::<Session>()),
        )
    };
    if let Some(&(server, _)) = SERVER.get() {
        let session = ruby.obj_wrap(*session);
        // The thread ends here, whatever ended `serve`, a kill included.
        let _ = ruby
            .get_inner(server)
            .funcall::<_, _, Value>("serve", (session,));
        session.close();
    }
    wakeup::uncover_deadlock(&ruby);
    ruby.qnil().as_raw()
}
