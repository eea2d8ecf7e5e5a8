//! Gets the main Ractor to run a postponed job, from a thread that isn't Ruby's, with no hook.
//!
//! A running thread is interrupted. If all are waiting, a thread is woken whose wait is known to go
//! on unchanged.

use super::restarting::restarts;
use crate::vm::foreign::{self, VmGuard};
use crate::vm::hooks::Job;
use crate::vm::internals::control_frame::ControlFrames;
use crate::vm::internals::mutex::may_wait_on_condition;
use crate::vm::internals::scheduler::{RbThread, SchedulerLock, Sleeper, Status, ThreadList};
use magnus::Ruby;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;
use vernier_rs_core::os::signal::with_signals_blocked;

/// The address of the thread that was last woken for the job.
static WOKEN: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Found {
    /// A thread has the GVL, or is about to.
    Running,
    /// No thread has the GVL, and none may be woken. The first to wake by itself runs the job.
    Undisturbable,
    /// The VM is being torn down.
    Closed,
}

/// Asks once, and waits for nothing. The thread may let go of the GVL first, so the caller asks
/// again until the job has run.
pub fn request(job: &Job) -> Found {
    let Some(vm) = VmGuard::acquire() else {
        return Found::Closed;
    };
    let Some(lock) = SchedulerLock::try_new(&vm) else {
        return Found::Running;
    };
    let is_triggered = foreign::request(&lock, job);
    if lock.threads().running().is_some() {
        return Found::Running;
    }
    // SAFETY: no thread has the GVL.
    let Some(sleeper) = (unsafe { choose(&lock) }) else {
        (lock.threads().iter()).for_each(|thread| thread.fiber().interrupt_for_jobs());
        return Found::Undisturbable;
    };
    sleeper.thread().fiber().interrupt_for_jobs();
    if is_triggered {
        WOKEN.store(sleeper.thread().address(), SeqCst);
    }
    sleeper.wake(lock);
    Found::Running
}

/// Picks a thread whose wait will go on after a wakeup. That rules out a sleep with no limit and a
/// thread with a pending interrupt: in both, a wait on a condition variable would return.
///
/// # Safety
///
/// No thread may have the GVL.
unsafe fn choose<'vm>(lock: &SchedulerLock<'vm>) -> Option<Sleeper<'vm>> {
    let may_read_objects = !lock.threads().has_other_ractors();
    // SAFETY: no thread of this Ractor runs, and without another Ractor nothing moves objects.
    unsafe {
        let candidates = lock.threads().iter().filter(|thread| {
            thread.status() == Status::Stopped
                && thread.fiber().takes_jobs()
                && !(may_read_objects && thread.has_pending_interrupt())
        });
        let asleep = (candidates.clone()).filter(|thread| !thread.is_in_blocking_region());
        let in_calls = candidates.filter(|&thread| may_read_objects && restarts(thread));
        (asleep.chain(in_calls)).find_map(|thread| lock.hold_in_wait(thread))
    }
}

/// For a thread of ours that is about to end. Ruby looks for a deadlock only as a thread begins a
/// wait, so a deadlock that began meanwhile would never be reported. Once the caller is gone, this
/// has a deadlocked thread begin its wait again.
pub fn uncover_deadlock(_ruby: &Ruby) {
    // SAFETY: the caller has the GVL, and nothing here allocates a Ruby object.
    let threads = unsafe { ThreadList::without_lock() };
    let Some((threads, own)) = threads.and_then(|all| Some((all, all.running()?))) else {
        return;
    };
    if (threads.iter()).all(|thread| thread == own || thread.status() == Status::StoppedForever) {
        let own = own.address();
        let attempts = move || {
            (0..1000).any(|_| {
                thread::sleep(Duration::from_millis(5));
                VmGuard::acquire().is_none_or(|vm| {
                    SchedulerLock::try_new(&vm).is_some_and(|lock| wake_if_deadlocked(lock, own))
                })
            })
        };
        let builder = thread::Builder::new().name("vernier_listen".into());
        let _ = with_signals_blocked(|| builder.spawn(attempts));
    }
}

/// False while the thread at that address has yet to end.
fn wake_if_deadlocked(lock: SchedulerLock, ending: u64) -> bool {
    let threads = lock.threads();
    if let Some(running) = threads.running() {
        return running.address() != ending;
    }
    let is_stuck = |thread: RbThread| thread.status() == Status::StoppedForever;
    if !threads.has_other_ractors() && threads.iter().all(is_stuck) {
        // SAFETY: no thread has the GVL, and there is no other Ractor, so nothing runs or collects.
        let is_on_condition = |thread: &RbThread| unsafe {
            let receiver = ControlFrames::of(thread.fiber()).and_then(|it| it.receivers().next());
            receiver.is_some_and(|receiver| may_wait_on_condition(receiver))
        };
        // Waking a wait on a condition variable ends it spuriously, so that is the last resort.
        let chosen = threads.iter().min_by_key(is_on_condition);
        if let Some(sleeper) = chosen.and_then(|thread| lock.hold_in_wait(thread)) {
            sleeper.wake(lock);
        }
    }
    true
}

/// Whether the calling thread was woken only to run the job. The job calls this.
pub fn was_woken(_ruby: &Ruby) -> bool {
    // SAFETY: the caller has the GVL, and nothing here allocates a Ruby object.
    let own = unsafe { ThreadList::without_lock() }.and_then(ThreadList::running);
    own.map(RbThread::address) == Some(WOKEN.swap(0, SeqCst))
}
