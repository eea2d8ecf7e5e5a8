//! The one way into the VM for a thread that isn't Ruby's.
//!
//! Such a thread has no GVL, so the VM could free a thread or a fiber under it, or be torn down. A
//! [`VmGuard`] holds off the teardown. A thread or a fiber is then borrowed from a [`SchedulerLock`]
//! or a [`RunningThread`]. Each keeps its threads from ending, and holds off the marking after which
//! the collector could free a fiber. Whoever has either must wait for nothing.

use super::hooks::Job;
use super::internals::fiber::Fiber;
use super::internals::scheduler::{self, SchedulerLock};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use vernier_rs_core::record::TargetGuard;
use vernier_rs_core::record::thread_state::ThreadState;

static GUARDS: AtomicUsize = AtomicUsize::new(0);
static MARKING_HOLDS: AtomicUsize = AtomicUsize::new(0);
static IS_CLOSED: AtomicBool = AtomicBool::new(false);

/// Keeps the VM from being torn down.
pub struct VmGuard(());

/// Keeps the garbage collector from finishing a marking.
pub struct MarkingHold<'vm>(&'vm VmGuard);

/// A thread that can neither let go of its GVL nor end.
pub struct RunningThread<'a>(MarkingHold<'a>, &'a ThreadState);

/// Proof that the fiber which `rb_postponed_job_trigger` writes to is alive.
pub struct MayTrigger<'a>(#[expect(dead_code, reason = "only its lifetime counts")] &'a VmGuard);

impl VmGuard {
    /// None once the VM is being torn down.
    pub fn acquire() -> Option<Self> {
        GUARDS.fetch_add(1, SeqCst);
        Some(Self(())).filter(|_| !IS_CLOSED.load(SeqCst))
    }

    pub fn hold_off_marking(&self) -> MarkingHold<'_> {
        MARKING_HOLDS.fetch_add(1, SeqCst);
        MarkingHold(self)
    }

    pub fn running<'a>(&'a self, target: &'a TargetGuard<ThreadState>) -> RunningThread<'a> {
        RunningThread(self.hold_off_marking(), target.thread)
    }
}

impl Drop for VmGuard {
    fn drop(&mut self) {
        GUARDS.fetch_sub(1, SeqCst);
    }
}

impl<'vm> MarkingHold<'vm> {
    pub fn vm(&self) -> &'vm VmGuard {
        self.0
    }
}

impl Drop for MarkingHold<'_> {
    fn drop(&mut self) {
        MARKING_HOLDS.fetch_sub(1, SeqCst);
    }
}

impl RunningThread<'_> {
    pub fn state(&self) -> &ThreadState {
        self.1
    }

    /// Has the thread run a job at its next safe point. Only the main Ractor's threads can be asked.
    pub fn request(&self, job: &Job) {
        let (vm, address) = (self.0.vm(), self.1.fibers.current.get());
        if !self.1.in_main_ractor.get() {
            return;
        }
        // Where the layouts are unknown, the trigger is assumed to write to the running fiber.
        if scheduler::running_ec(vm).is_some_and(|ec| ec != address) {
            SchedulerLock::try_new(vm).inspect(|lock| _ = request(lock, job));
            return;
        }
        job.trigger_from_outside(MayTrigger(vm));
        if address != 0 {
            // SAFETY: marking pins the fiber in a thread's state, and is held off.
            unsafe { Fiber::at(address) }.interrupt_for_jobs();
        }
    }
}

/// Triggers a job, and has the thread with the GVL, if any, run it at its next safe point. False if
/// the job can't be triggered until some thread has taken the GVL.
pub fn request(lock: &SchedulerLock, job: &Job) -> bool {
    let threads = lock.threads();
    let mut candidates = threads.running().into_iter().chain(threads.iter());
    // Any other fiber is that of a thread that has ended, and another Ractor may have freed it.
    let is_alive = |ec| ec == 0 || candidates.any(|thread| thread.fiber().address() == ec);
    let may_trigger = scheduler::running_ec(lock.vm()).is_some_and(is_alive);
    if may_trigger {
        job.trigger_from_outside(MayTrigger(lock.vm()));
        (threads.running()).inspect(|thread| thread.fiber().interrupt_for_jobs());
    }
    may_trigger
}

/// Call in each marking.
pub fn wait_for_marking_holds() {
    while MARKING_HOLDS.load(SeqCst) != 0 {
        thread::yield_now();
    }
}

/// Call before the VM is torn down.
pub fn close() {
    IS_CLOSED.store(true, SeqCst);
    while GUARDS.load(SeqCst) != 0 {
        thread::yield_now();
    }
}

/// Call in a forked child, which has none of the threads that held a guard.
pub fn note_fork() {
    GUARDS.store(0, SeqCst);
    MARKING_HOLDS.store(0, SeqCst);
}
