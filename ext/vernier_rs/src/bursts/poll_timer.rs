//! Has a postponed job run at a given time, or as soon after as any Ruby code runs.
//!
//! The timer's thread isn't Ruby's, takes no signals and never needs the GVL. The fiber that it
//! interrupts may not reach a safe point, so each thread or fiber that takes over asks once more.

use crate::vm::foreign::{self, VmGuard};
use crate::vm::hooks::{EventHook, GvlHook, Job};
use crate::vm::internals::scheduler::{SchedulerLock, ThreadList};
use crate::vm::{VALUE, error, ractor};
use magnus::{Error, Ruby};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, JoinHandle};
use vernier_rs_core::os::{self, Parker, signal};
use vernier_rs_core::{Nanos, panic::lock};

const NEVER: Nanos = Nanos::MAX;
/// The pause between two tries of the scheduler's lock.
const RETRY_AFTER: Nanos = 50_000;

/// Locked only by a Ruby thread, which doesn't let go of its GVL meanwhile.
static THREAD: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);
static PARKER: Parker = Parker::new();
static JOB: OnceLock<&Job> = OnceLock::new();
static RESUMED: GvlHook = GvlHook::new(on_resume, rb_sys::RUBY_INTERNAL_THREAD_EVENT_RESUMED);
static FIBER_SWITCH: EventHook = EventHook {
    callback: on_fiber_switch,
    events: rb_sys::RUBY_EVENT_FIBER_SWITCH,
};

static DEADLINE: AtomicU64 = AtomicU64::new(NEVER);
/// The timer may fire from this time on, if it is awake.
static EARLIEST: AtomicU64 = AtomicU64::new(NEVER);
/// When the thread will wake by itself.
static WAKES_AT: AtomicU64 = AtomicU64::new(NEVER);
/// When the job was asked for, until it runs.
static FIRED_AT: AtomicU64 = AtomicU64::new(NEVER);
static IS_STOPPING: AtomicBool = AtomicBool::new(false);
static SAW_OTHER_RACTOR: AtomicBool = AtomicBool::new(false);

/// The job must be registered, and is always the same one. The scheduler's layout must be known.
pub fn start(ruby: &Ruby, job: &'static Job) -> Result<(), Error> {
    JOB.get_or_init(|| job);
    RESUMED.add(ruby)?;
    FIBER_SWITCH.add(ruby)?;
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
        PARKER.unpark();
        let _ = thread.join();
    }
    clear();
}

/// Asks for the job after that long, or somewhat sooner.
pub fn set(now: Nanos, delay: Nanos) {
    EARLIEST.store(now + delay / 2, SeqCst);
    DEADLINE.store(now + delay, SeqCst);
    if WAKES_AT.load(SeqCst) > now + delay {
        PARKER.unpark();
    }
}

/// Asks for the job at the caller's next safe point. Any hook may call it.
pub fn fire_now(ruby: &Ruby) {
    FIRED_AT.fetch_min(os::now(), SeqCst);
    ask_again(ruby);
}

/// Disarms the timer, and returns when the job was asked for. The job calls this.
pub fn clear() -> Option<Nanos> {
    DEADLINE.store(NEVER, SeqCst);
    Some(FIRED_AT.swap(NEVER, SeqCst)).filter(|&time| time != NEVER)
}

/// Whether another Ractor is alive, or has run while the timer did.
pub fn saw_other_ractor(_ruby: &Ruby) -> bool {
    // SAFETY: the caller is a Ruby thread, and only the VM's count of Ractors is read.
    let is_alive = unsafe { ThreadList::without_lock() }.is_some_and(ThreadList::has_other_ractors);
    SAW_OTHER_RACTOR.fetch_or(is_alive, SeqCst) || is_alive
}

/// Call in a forked child, which has no such thread.
pub fn note_fork() {
    std::mem::forget(THREAD.try_lock().map(|mut thread| thread.take()).ok());
    RESUMED.note_fork();
    clear();
}

/// Waking this thread costs the program far more than the job does. Delays mostly shrink in steps as
/// a burst nears, so after each firing the thread sleeps for a guess at the next.
fn run() {
    os::become_timer_thread();
    let mut guess = NEVER;
    while !IS_STOPPING.load(SeqCst) {
        let (deadline, now) = (DEADLINE.load(SeqCst), os::now());
        let earliest = EARLIEST.load(SeqCst).min(deadline);
        if deadline == NEVER || earliest > now {
            sleep_until(deadline.min(std::mem::replace(&mut guess, NEVER)), now);
        } else if DEADLINE
            .compare_exchange(deadline, NEVER, SeqCst, SeqCst)
            .is_ok()
        {
            FIRED_AT.fetch_min(now, SeqCst);
            if interrupt_running_thread() {
                guess = now + (deadline - earliest) * 4 / 3;
            } else {
                EARLIEST.store(now + RETRY_AFTER, SeqCst);
                DEADLINE.fetch_min(now + RETRY_AFTER, SeqCst);
            }
        }
    }
}

fn sleep_until(time: Nanos, now: Nanos) {
    WAKES_AT.store(time, SeqCst);
    // Either this sees a new deadline, or `set` sees the store above.
    if DEADLINE.load(SeqCst) >= time {
        PARKER.park((time != NEVER).then(|| time.saturating_sub(now)));
    }
}

/// False if the scheduler's lock was taken.
fn interrupt_running_thread() -> bool {
    let Some((vm, job)) = VmGuard::acquire().zip(JOB.get()) else {
        return true;
    };
    let lock = SchedulerLock::try_new(&vm);
    lock.inspect(|lock| _ = foreign::request(lock, job))
        .is_some()
}

unsafe extern "C" fn on_resume(
    _: u32,
    _: *const rb_sys::rb_internal_thread_event_data_t,
    _: *mut c_void,
) {
    // SAFETY: this event runs on a Ruby thread that has just taken its GVL.
    let ruby = unsafe { Ruby::get_unchecked() };
    if !ractor::is_main(&ruby) {
        return SAW_OTHER_RACTOR.store(true, SeqCst);
    }
    ask_again(&ruby);
}

unsafe extern "C" fn on_fiber_switch(_: VALUE, _: *mut rb_sys::rb_trace_arg_t) {
    // SAFETY: a hook runs on a Ruby thread that holds the GVL.
    ask_again(&unsafe { Ruby::get_unchecked() });
}

fn ask_again(ruby: &Ruby) {
    if FIRED_AT.load(SeqCst) != NEVER {
        JOB.get().inspect(|job| job.trigger(ruby));
    }
}
