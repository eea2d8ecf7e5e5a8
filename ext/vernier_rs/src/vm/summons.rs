//! Has the main Ractor run a postponed job, for a thread that isn't Ruby's, and with no hook.
//!
//! A running thread is interrupted. If all are waiting, one is woken that will go back to its wait
//! and never know. Short of a deadlock, some thread is in a sleep or a blocking call.

use super::hooks::Job;
use super::internals::control_frame::ControlFrames;
use super::internals::mutex::may_wait_on_condition;
use super::internals::scheduler::{RbThread, Scheduler, SchedulerGuard, Sleeper, Status};
use super::restarting::restarts;
use magnus::Ruby;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;
use vernier_rs_core::os::signal::with_signals_blocked;

/// How many calls of [`with_scheduler`] are under way, and whether there may be any more.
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

/// Asks once, and waits for nothing. The thread may let go of the GVL first, so the caller asks
/// again until the job has run.
pub fn summon(job: &Job) -> Found {
    match with_scheduler(|scheduler, guard| summon_locked(job, scheduler, guard)) {
        Some(found) => found,
        None if IS_CLOSED.load(SeqCst) => Found::Closed,
        None => Found::Running,
    }
}

/// None if the scheduler's lock is taken, or the VM is being torn down.
fn with_scheduler<T>(work: impl FnOnce(&Scheduler, SchedulerGuard) -> T) -> Option<T> {
    CALLERS.fetch_add(1, SeqCst);
    let scheduler = Scheduler::get().filter(|_| !IS_CLOSED.load(SeqCst));
    // SAFETY: `close` waits for this call.
    let value = scheduler.and_then(|it| Some(work(it, unsafe { it.try_lock() }?)));
    CALLERS.fetch_sub(1, SeqCst);
    value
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

/// A wait on a condition variable would return if it had no limit, and so another status, or if an
/// interrupt were being held back.
///
/// # Safety
///
/// No thread may have the GVL, and no marking end meanwhile.
unsafe fn choose(scheduler: &Scheduler, guard: &SchedulerGuard) -> Option<Sleeper> {
    let may_read_objects = !scheduler.has_other_ractors();
    // SAFETY: as the caller promised. Without another Ractor, nothing moves objects either.
    unsafe {
        let is_fit = |thread: &RbThread| {
            thread.status() == Status::Stopped
                && thread.fiber().takes_jobs()
                && !(may_read_objects && thread.has_pending_interrupt())
        };
        let candidates = || scheduler.threads().filter(is_fit);
        let asleep = candidates().filter(|thread| !thread.is_in_blocking_region());
        let in_calls = candidates().filter(|&thread| may_read_objects && restarts(thread));
        (asleep.chain(in_calls)).find_map(|thread| thread.hold_in_wait(guard))
    }
}

/// For a thread of ours that is about to end. Ruby looks for a deadlock only as a thread begins a
/// wait, so one that began meanwhile would never be reported. Once the caller is gone, this has one
/// of them begin its wait again.
pub fn uncover_deadlock(_ruby: &Ruby) {
    let Some(own) = Scheduler::get().and_then(Scheduler::running) else {
        return;
    };
    let is_stuck = |thread: RbThread| thread == own || thread.status() == Status::StoppedForever;
    // SAFETY: the caller has the GVL, so no marking ends.
    if Scheduler::get().is_some_and(|it| unsafe { it.threads() }.all(is_stuck)) {
        let own = own.address();
        let attempts = move || {
            let is_done = |_| {
                thread::sleep(Duration::from_millis(5));
                with_scheduler(|it, guard| wake_if_deadlocked(it, guard, own)) == Some(true)
            };
            (0..1000).any(is_done)
        };
        let builder = thread::Builder::new().name("vernier_listen".into());
        let _ = with_signals_blocked(|| builder.spawn(attempts));
    }
}

/// False while the thread at that address has yet to end.
fn wake_if_deadlocked(scheduler: &Scheduler, guard: SchedulerGuard, ending: u64) -> bool {
    if let Some(running) = scheduler.running() {
        return running.address() != ending;
    }
    // SAFETY: no thread has the GVL, and there is no other Ractor, so nothing collects.
    unsafe {
        let is_stuck = |thread: RbThread| thread.status() == Status::StoppedForever;
        let is_on_condition = |thread: &RbThread| {
            let receiver = ControlFrames::of(thread.fiber()).and_then(|it| it.receivers().next());
            receiver.is_some_and(|receiver| may_wait_on_condition(receiver))
        };
        if !scheduler.has_other_ractors() && scheduler.threads().all(is_stuck) {
            // A wait on a condition variable returns, as it may at any time, so it is the last resort.
            let chosen = scheduler.threads().min_by_key(is_on_condition);
            if let Some(sleeper) = chosen.and_then(|thread| thread.hold_in_wait(&guard)) {
                sleeper.wake(guard);
            }
        }
    }
    true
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
