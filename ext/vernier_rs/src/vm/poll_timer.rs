//! Has a postponed job run at a given time, or as soon after as any Ruby code runs.
//!
//! Its thread isn't Ruby's, takes no signals and never needs the GVL. It interrupts the fiber that
//! ran last, which may never run again. So each thread or fiber that takes over asks once more.

use super::hooks::{EventHook, GvlHook, Job};
use super::internals::fiber::Fiber;
use super::internals::self_test::KNOWS_FIBERS;
use super::thread::RubyThread;
use super::{VALUE, error, ractor};
use magnus::{Error, Ruby};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use vernier_rs_core::os::{self, signal};
use vernier_rs_core::{Nanos, panic::lock};

const NEVER: Nanos = Nanos::MAX;

/// It is locked only by a Ruby thread, which doesn't let go of its GVL meanwhile.
static THREAD: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);
static JOB: OnceLock<&Job> = OnceLock::new();
static RESUMED: GvlHook = GvlHook::new(on_resume, rb_sys::RUBY_INTERNAL_THREAD_EVENT_RESUMED);
static FIBER_SWITCH: EventHook = EventHook {
    callback: on_fiber_switch,
    events: rb_sys::RUBY_EVENT_FIBER_SWITCH,
};

static DEADLINE: AtomicU64 = AtomicU64::new(NEVER);
/// When the job was asked for, until it runs.
static FIRED_AT: AtomicU64 = AtomicU64::new(NEVER);
/// The main Ractor's thread that last took the GVL, by [`Fiber::thread_address`], or zero.
static LAST_TO_RUN: AtomicU64 = AtomicU64::new(0);
static IS_FIRING: AtomicBool = AtomicBool::new(false);
static IS_STOPPING: AtomicBool = AtomicBool::new(false);
static SAW_OTHER_RACTOR: AtomicBool = AtomicBool::new(false);

/// The job must be registered, and is always the same one.
pub fn start(ruby: &Ruby, job: &'static Job) -> Result<(), Error> {
    JOB.get_or_init(|| job);
    RESUMED.add(ruby)?;
    FIBER_SWITCH.add(ruby)?;
    note_running(ruby);
    if lock(&THREAD).is_none() {
        IS_STOPPING.store(false, SeqCst);
        let builder = thread::Builder::new().name("vernier_rs".into());
        let thread = signal::with_signals_blocked(|| builder.spawn(run))
            .map_err(|cause| error(ruby, format!("can't start the thread for bursts: {cause}")))?;
        *lock(&THREAD) = Some(thread);
    }
    Ok(())
}

pub fn stop(ruby: &Ruby) {
    halt();
    RESUMED.remove(ruby);
    FIBER_SWITCH.remove(ruby);
}

/// Ends the thread. Call before the VM is torn down.
pub fn halt() {
    let thread = lock(&THREAD).take();
    if let Some(thread) = thread {
        IS_STOPPING.store(true, SeqCst);
        thread.thread().unpark();
        let _ = thread.join();
    }
    clear();
}

pub fn set(deadline: Nanos) {
    DEADLINE.store(deadline, SeqCst);
    if let Some(thread) = &*lock(&THREAD) {
        thread.thread().unpark();
    }
}

/// Asks for the job at the caller's next safe point. Any hook may call it.
pub fn fire_now(ruby: &Ruby) {
    FIRED_AT.fetch_min(os::now(), SeqCst);
    ask_again(ruby);
}

/// For the job. Returns when it was asked for.
pub fn clear() -> Option<Nanos> {
    DEADLINE.store(NEVER, SeqCst);
    Some(FIRED_AT.swap(NEVER, SeqCst)).filter(|&time| time != NEVER)
}

/// Whether a thread of any Ractor but the main one has run while the timer did.
pub fn saw_other_ractor() -> bool {
    SAW_OTHER_RACTOR.load(SeqCst)
}

/// Call in each marking. The fiber that the timer is interrupting may have ended since.
pub fn wait_for_interrupt() {
    while IS_FIRING.load(SeqCst) {
        thread::yield_now();
    }
}

/// Call in a forked child, which has no such thread.
pub fn note_fork() {
    std::mem::forget(THREAD.try_lock().map(|mut thread| thread.take()).ok());
    IS_FIRING.store(false, SeqCst);
    RESUMED.note_fork();
    clear();
}

fn run() {
    os::become_timer_thread();
    while !IS_STOPPING.load(SeqCst) {
        let (deadline, now) = (DEADLINE.load(SeqCst), os::now());
        if deadline == NEVER {
            thread::park();
        } else if deadline > now {
            thread::park_timeout(Duration::from_nanos(deadline - now));
        } else if DEADLINE
            .compare_exchange(deadline, NEVER, SeqCst, SeqCst)
            .is_ok()
        {
            IS_FIRING.store(true, SeqCst);
            FIRED_AT.store(now, SeqCst);
            // SAFETY: a thread or a fiber is freed only after a marking, which waits for
            // `IS_FIRING`. In a lone Ractor, it is the last thread to run that marks.
            unsafe {
                JOB.get().inspect(|job| job.trigger());
                if let address @ 1.. = LAST_TO_RUN.load(SeqCst) {
                    Fiber::running_at(address).interrupt_for_jobs();
                }
            }
            IS_FIRING.store(false, SeqCst);
        }
    }
}

unsafe extern "C" fn on_resume(
    _: u32,
    _: *const rb_sys::rb_internal_thread_event_data_t,
    _: *mut c_void,
) {
    // SAFETY: this event runs on a Ruby thread that has just taken its GVL.
    let ruby = unsafe { Ruby::get_unchecked() };
    if !ractor::is_main(&ruby) {
        SAW_OTHER_RACTOR.store(true, SeqCst);
        return LAST_TO_RUN.store(0, SeqCst);
    }
    note_running(&ruby);
    ask_again(&ruby);
}

unsafe extern "C" fn on_fiber_switch(_: VALUE, _: *mut rb_sys::rb_trace_arg_t) {
    // SAFETY: a hook runs on a Ruby thread that holds the GVL.
    ask_again(&unsafe { Ruby::get_unchecked() });
}

fn ask_again(_ruby: &Ruby) {
    if FIRED_AT.load(SeqCst) != NEVER {
        // SAFETY: this is a Ruby thread.
        JOB.get().inspect(|job| unsafe { job.trigger() });
    }
}

fn note_running(ruby: &Ruby) {
    if KNOWS_FIBERS.get() && !saw_other_ractor() {
        // SAFETY: it is the caller's own thread, and no other Ractor is collecting.
        let fiber = unsafe { Fiber::running_in(RubyThread::current(ruby)) };
        LAST_TO_RUN.store(fiber.map_or(0, Fiber::thread_address), SeqCst);
    }
}
