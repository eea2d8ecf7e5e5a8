//! Has the main Ractor run a postponed job, for a thread that isn't Ruby's, and with no hook.
//!
//! A running thread is interrupted. If all are waiting, one is woken that will go back to its wait
//! and never know. Ruby reports a deadlock if all are in waits without a limit, so there is always
//! one in another kind. Only C code of an unknown gem's is left alone.

use super::hooks::Job;
use super::internals::control_frame::ControlFrames;
use super::internals::imemo;
use super::internals::scheduler::{RbThread, Scheduler, SchedulerGuard, Sleeper, Status};
use super::peek;
use magnus::Ruby;
use magnus::rb_sys::AsRawId;
use rb_sys::ID;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread;

/// The calls that begin again after `EINTR`: the start of a class's name, and some of its methods.
const RESTARTING: &[(&str, &[&str])] = &[
    ("IO.", &["select"]),
    (
        "IO#",
        &[
            "read",
            "readpartial",
            "gets",
            "readline",
            "each",
            "each_line",
            "getc",
        ],
    ),
    ("IO#", &["wait", "wait_readable", "wait_writable"]),
    ("IO::Event::Selector::", &["select"]),
    (
        "ARGF.class#",
        &["gets", "readline", "read", "each", "each_line"],
    ),
    ("Kernel", &["select", "system", "`"]),
    (
        "Process",
        &["wait", "wait2", "waitpid", "waitpid2", "waitall"],
    ),
    ("TCPServer#", &["accept"]),
    ("UNIXServer#", &["accept"]),
    ("Socket#", &["accept"]),
    ("BasicSocket#", &["recv"]),
    ("IPSocket#", &["recvfrom"]),
];

/// The same, with the methods as the VM has them. Its table of names is for its own threads.
static RESTARTING_IDS: OnceLock<Vec<(&str, ID)>> = OnceLock::new();

/// How many calls of [`summon`] are under way, and whether there may be any more.
static CALLERS: AtomicUsize = AtomicUsize::new(0);
static IS_CLOSED: AtomicBool = AtomicBool::new(false);
/// Marking waits while this is set. Only the holder of the scheduler's lock sets it.
static HOLDS_OFF_MARKING: AtomicBool = AtomicBool::new(false);
/// The address of the thread that was last woken for the job.
static WOKEN: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Found {
    /// A thread has the GVL, or is about to.
    Running,
    /// None has, and none may be woken. The first to wake by itself runs the job.
    Undisturbable,
    /// The VM is being torn down.
    Closed,
}

/// Call before the first [`summon`].
pub fn prepare(ruby: &Ruby) {
    let pairs = RESTARTING.iter().flat_map(|&(owner, methods)| {
        (methods.iter()).map(move |name| (owner, ruby.intern(name).as_raw()))
    });
    let pairs = pairs.collect();
    RESTARTING_IDS.get_or_init(|| pairs);
}

/// Asks once, and waits for nothing. The thread may let go of the GVL first, so the caller asks
/// again until the job has run.
pub fn summon(job: &Job) -> Found {
    CALLERS.fetch_add(1, SeqCst);
    let found = match Scheduler::get().filter(|_| !IS_CLOSED.load(SeqCst)) {
        // SAFETY: `close` waits for this call.
        Some(scheduler) => match unsafe { scheduler.try_lock() } {
            Some(guard) => summon_locked(job, scheduler, guard),
            None => Found::Running,
        },
        None => Found::Closed,
    };
    CALLERS.fetch_sub(1, SeqCst);
    found
}

fn summon_locked(job: &Job, scheduler: &Scheduler, guard: SchedulerGuard) -> Found {
    let running = scheduler.running();
    HOLDS_OFF_MARKING.store(true, SeqCst);
    // SAFETY: marking waits, so no thread or fiber is freed. Nothing here waits in turn.
    let sleeper = unsafe {
        let fibers = || scheduler.threads().map(RbThread::fiber);
        let last = scheduler.running_ec();
        // Otherwise it is that of a thread that has ended, and another Ractor may have freed it.
        let may_trigger = last == 0 || fibers().any(|fiber| fiber.address() == last);
        if may_trigger {
            job.trigger();
        }
        let sleeper = running
            .is_none()
            .then(|| choose(scheduler, &guard))
            .flatten();
        let sleeping = sleeper.as_ref().map(Sleeper::thread);
        match running.or(sleeping) {
            Some(thread) => thread.fiber().interrupt_for_jobs(),
            None => fibers().for_each(|fiber| fiber.interrupt_for_jobs()),
        }
        if let Some(thread) = sleeping.filter(|_| may_trigger) {
            WOKEN.store(thread.address(), SeqCst);
        }
        sleeper
    };
    HOLDS_OFF_MARKING.store(false, SeqCst);
    match sleeper {
        Some(sleeper) => sleeper.wake(guard),
        None if running.is_none() => return Found::Undisturbable,
        None => {}
    }
    Found::Running
}

/// A wait on a condition variable without a limit would return if it were woken. Like every other
/// wait without one, it has another status.
///
/// # Safety
///
/// No thread may have the GVL, and no marking end meanwhile.
unsafe fn choose(scheduler: &Scheduler, guard: &SchedulerGuard) -> Option<Sleeper> {
    let is_fit =
        |thread: &RbThread| thread.status() == Status::Stopped && thread.fiber().takes_jobs();
    // SAFETY: as the caller promised. Without another Ractor, nothing moves objects either.
    unsafe {
        let candidates = || scheduler.threads().filter(is_fit);
        let asleep = candidates().filter(|thread| !thread.is_in_blocking_region());
        let in_calls = candidates().filter(|&it| !scheduler.has_other_ractors() && restarts(it));
        (asleep.chain(in_calls)).find_map(|thread| thread.hold_in_wait(guard))
    }
}

/// # Safety
///
/// The thread must not run, and the GC not move objects, meanwhile.
unsafe fn restarts(thread: RbThread) -> bool {
    // SAFETY: as the caller promised, and a frame keeps its method entry alive.
    let method = unsafe {
        let entry = ControlFrames::of(thread.fiber()).and_then(|it| it.innermost_c_method());
        entry.and_then(|entry| Some((peek::prefix_of_method(entry)?, imemo::called_id(entry))))
    };
    method
        .zip(RESTARTING_IDS.get())
        .is_some_and(|((owner, id), known)| {
            (known.iter()).any(|&(start, other)| other == id && owner.starts_with(start))
        })
}

/// For the job: whether this thread was woken only to run it.
pub fn was_woken(thread: RbThread) -> bool {
    WOKEN.swap(0, SeqCst) == thread.address()
}

/// Call in each marking.
pub fn wait_for_summons() {
    while HOLDS_OFF_MARKING.load(SeqCst) {
        thread::yield_now();
    }
}

/// Call before the VM is torn down.
pub fn close() {
    IS_CLOSED.store(true, SeqCst);
    while CALLERS.load(SeqCst) != 0 {
        thread::yield_now();
    }
}

/// Call in a forked child, which has none of the callers.
pub fn note_fork() {
    CALLERS.store(0, SeqCst);
    HOLDS_OFF_MARKING.store(false, SeqCst);
    WOKEN.store(0, SeqCst);
}
