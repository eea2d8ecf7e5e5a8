//! Answers other processes' requests, which come in on threads that aren't Ruby's.
//!
//! Each request becomes a task in a queue, which a postponed job empties. The job reads a dump
//! itself. For anything else it starts a Ruby thread, which lasts as long as that client does. If
//! no job runs, a hidden child reads the dump from its copy of the process.

mod requests;
mod restarting;
mod session;
mod threads;
mod wakeup;

pub use session::Session;

use crate::vm::capabilities::Capability;
use crate::vm::hooks::Job;
use crate::vm::internals::objspace;
use crate::vm::internals::scheduler::ThreadList;
use crate::vm::peek::Symbols;
use crate::vm::{error, new_objects, ractor};
use crate::{pool, sampler};
use crossbeam_queue::ArrayQueue;
use magnus::{Error, Ruby};
use std::ffi::c_void;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{mem, thread};
use vernier_rs_core::os::hidden_child::HiddenChild;
use vernier_rs_core::panic::{contain, lock};
use vernier_rs_core::profile::Roots;
use vernier_rs_core::remote::{Command, Connection, Dump, Listener, Request};
use vernier_rs_core::{MILLISECOND, Nanos, os};
use wakeup::Found;

/// How long a job may take to come before a child reads the dump, or a session is refused.
const DUMP_TIMEOUT: Nanos = 250 * MILLISECOND;
const SESSION_TIMEOUT: Nanos = 5_000 * MILLISECOND;
const WAKEUP_INTERVAL: Duration = Duration::from_millis(1);
const CHILD_SECONDS: u32 = 5;

static JOB: Job = Job::new();

/// Locked only with the main Ractor's GVL.
static CURRENT: Mutex<Option<(Arc<Listener>, Arc<Tasks>)>> = Mutex::new(None);

/// A thread that began now would outlive the VM.
static IS_EXITING: AtomicBool = AtomicBool::new(false);

enum Work {
    Dump(SyncSender<Dump>),
    Session(Box<Session>),
}

/// Either the job takes the work out, or the client's thread does as it gives up.
type Task = Mutex<Option<Work>>;
type Tasks = ArrayQueue<Arc<Task>>;

pub fn start(ruby: &Ruby, folder: &Path, roots: Roots) -> Result<(), Error> {
    Capability::Listen.require(ruby, "read its threads")?;
    JOB.register(ruby, run_job)?;
    restarting::prepare(ruby);
    requests::prepare(ruby);
    pool::prepare(ruby);
    stop();
    let tasks = Arc::new(Tasks::new(32));
    let queue = tasks.clone();
    let listener = Listener::start(folder, roots, move |request, client| {
        answer(&queue, request, client);
    });
    *lock(&CURRENT) = Some((listener.map_err(|cause| error(ruby, cause))?, tasks));
    Ok(())
}

pub fn stop() {
    if let Some((listener, _)) = lock(&CURRENT).take() {
        listener.stop();
    }
}

pub fn refuse_sessions() {
    IS_EXITING.store(true, SeqCst);
}

/// Call in a forked child. The socket's name is the parent's, and the threads are gone.
pub fn note_fork() {
    mem::forget(CURRENT.try_lock().map(|mut current| current.take()).ok());
    session::note_fork();
}

/// Runs on the client's thread.
fn answer(tasks: &Tasks, request: Request, client: Connection) {
    match request.command {
        Command::Describe => _ = client.send("end", &[]),
        Command::Dump => match take_dump(tasks) {
            Ok(dump) => {
                _ = client
                    .send_dump(dump)
                    .and_then(|()| client.send("end", &[]))
            }
            Err(reason) => client.refuse(&reason),
        },
        Command::Record | Command::Window | Command::Heap => {
            let Some(session) = Session::admit(request, client) else {
                return;
            };
            let outcome = hand_over(tasks, Work::Session(session.into()), SESSION_TIMEOUT);
            if let Some((Work::Session(session), found)) = outcome {
                session.refuse(why_no_job(found));
            }
        }
    }
}

/// Returns the work if no job took it in time, with the outcome of the last wakeup.
fn hand_over(tasks: &Tasks, work: Work, timeout: Nanos) -> Option<(Work, Found)> {
    let is_dump = matches!(work, Work::Dump(_));
    let (task, deadline) = (Arc::new(Task::new(Some(work))), os::now() + timeout);
    while lock(&task).is_some() {
        // While no job runs, newer tasks push the oldest out.
        if Arc::strong_count(&task) == 1 {
            tasks.force_push(task.clone());
        }
        let found = wakeup::request(&JOB);
        let is_hopeless = found == Found::Closed || (is_dump && found == Found::Undisturbable);
        if is_hopeless || os::now() > deadline {
            return lock(&task).take().map(|work| (work, found));
        }
        thread::sleep(WAKEUP_INTERVAL);
    }
    None
}

fn why_no_job(found: Found) -> &'static str {
    match found {
        Found::Running => "one thread keeps the GVL, so nothing can start; `dump` shows which",
        Found::Undisturbable => {
            "all of its threads are in waits that waking would disturb; `dump` shows which"
        }
        Found::Closed => "it is exiting",
    }
}

fn take_dump(tasks: &Tasks) -> Result<Dump, String> {
    let (sender, receiver) = sync_channel(1);
    match hand_over(tasks, Work::Dump(sender), DUMP_TIMEOUT) {
        None => receiver.recv().map_err(|_| "the dump failed".into()),
        Some((_, Found::Closed)) => Err(why_no_job(Found::Closed).into()),
        Some((_, found)) => {
            if let Some(reason) = Capability::DumpWithoutGvl.why_off() {
                return Err(format!("no thread answered, and {reason}"));
            }
            let mut dump = read_in_child(Symbols::Named)
                .or_else(|_| read_in_child(Symbols::Unnamed))
                .map_err(|cause| {
                    format!("no thread answered, and a forked copy failed: {cause}")
                })?;
            dump.stuck_for = (found == Found::Running).then_some(DUMP_TIMEOUT as f64 / 1e9);
            sampler::add_times(&mut dump);
            Ok(dump)
        }
    }
}

/// The thread with the GVL may be at any instruction, so this can crash, and only the child does.
fn read_in_child(symbols: Symbols) -> Result<Dump, String> {
    // SAFETY: the list is used only in the child, where no other thread runs.
    let all = unsafe { ThreadList::without_lock() }.ok_or("the threads' layout is unknown")?;
    // SAFETY: no other thread runs in the child.
    let read = || unsafe { threads::read(all, all.running(), symbols) };
    // SAFETY: the work needs no file, and no thread.
    let child = unsafe {
        HiddenChild::spawn(
            || serde_json::to_vec(&read()).unwrap_or_default(),
            CHILD_SECONDS,
        )
    };
    let mut child = child.map_err(|cause| cause.to_string())?;
    let outcome = child.wait(CHILD_SECONDS as u16 * 1000);
    let (status, bytes) = (outcome.map_err(|cause| cause.to_string())?).ok_or("the copy hung")?;
    serde_json::from_slice(&bytes).map_err(|_| format!("the copy ended with {status}"))
}

/// Reads a dump on a thread of the main Ractor. Unless `is_running`, that thread is shown as
/// blocked.
pub fn dump(ruby: &Ruby, is_running: bool) -> Dump {
    // SAFETY: the caller has the GVL, and allocates no Ruby object while it reads.
    let Some(all) = (unsafe { ThreadList::without_lock() }) else {
        return Dump::default();
    };
    let running = all.running().filter(|_| is_running);
    // SAFETY: the caller has the GVL, at a safe point, and no other Ractor can collect without the
    // VM's lock.
    let read = || contain(|| unsafe { threads::read(all, running, Symbols::Named) });
    let mut dump = objspace::with_vm_lock(ruby, read).unwrap_or_else(|failure| Dump {
        notes: vec![failure.to_string()],
        ..Dump::default()
    });
    sampler::add_times(&mut dump);
    dump
}

/// Runs with the GVL. Must not call Ruby methods: the VM would swallow an interrupt raised in one.
unsafe extern "C" fn run_job(_: *mut c_void) {
    // SAFETY: a job runs on a Ruby thread that holds the GVL.
    let ruby = unsafe { Ruby::get_unchecked() };
    if !ractor::is_main(&ruby) || new_objects::is_stack_nearly_full(&ruby) {
        return;
    }
    let was_woken = wakeup::was_woken(&ruby);
    let Some(tasks) = lock(&CURRENT).as_ref().map(|(_, tasks)| tasks.clone()) else {
        return;
    };
    // A failure drops the work, which ends its client's wait.
    let _ = contain(|| {
        while let Some(task) = tasks.pop() {
            let work = lock(&task).take();
            match work {
                Some(Work::Dump(sender)) => _ = sender.try_send(dump(&ruby, !was_woken)),
                Some(Work::Session(session)) if IS_EXITING.load(SeqCst) => {
                    session.refuse(why_no_job(Found::Closed));
                }
                Some(Work::Session(session)) => session.start_thread(&ruby),
                None => {}
            }
        }
    });
}
