//! Keeps a timer on each thread's CPU clock, while the schedule or native frames need them.
//!
//! An ordinary signal could fail a system call with `EINTR`, but a CPU timer's never lands in one.
//! [`index_in`] and [`thread_at`] run in the signal handler: they must not allocate, lock or panic.

use libc::siginfo_t;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::*};
use std::sync::{LazyLock, Mutex, MutexGuard};
use vernier_rs_core::os::{cpu_timer::CpuTimer, signal};
use vernier_rs_core::panic::lock;
use vernier_rs_core::record::thread_state::ThreadState;
use vernier_rs_core::record::{RelaxedBool, RelaxedU64};

const MAX_TIMERS: usize = 4096;
/// A timer's signal carries this, plus its index in [`THREADS`].
const FIRST_VALUE: u64 = u64::from_be_bytes(*b"timers\0\0");

/// The thread that each timer was started for, or null.
static THREADS: [AtomicPtr<ThreadState>; MAX_TIMERS] =
    [const { AtomicPtr::new(ptr::null_mut()) }; MAX_TIMERS];

/// By the id of their native thread. Taken under the signal driver's or the registry's mutex, so
/// never held across a fork.
static TIMERS: LazyLock<Mutex<FxHashMap<u64, Timer>>> = LazyLock::new(Mutex::default);

// These two change only under the lock on `TIMERS`.
static ARE_ON: RelaxedBool = RelaxedBool::new(false);
/// Rises when threads may have lost their timers.
static GENERATION: RelaxedU64 = RelaxedU64::new(1);

struct Timer {
    _running: CpuTimer,
    index: usize,
}

impl Timer {
    fn start(thread: &'static ThreadState) -> Option<Self> {
        let index = (THREADS.iter()).position(|entry| entry.load(Relaxed).is_null())?;
        let _running = CpuTimer::start(thread.native().id, FIRST_VALUE + index as u64).ok()?;
        THREADS[index].store(ptr::from_ref(thread).cast_mut(), Release);
        Some(Self { _running, index })
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        THREADS[self.index].store(ptr::null_mut(), Release);
    }
}

/// Which timer this signal is from, if it is from one.
pub fn index_in(info: &siginfo_t) -> Option<usize> {
    let index = signal::timer_value(info)?.wrapping_sub(FIRST_VALUE) as usize;
    (index < MAX_TIMERS).then_some(index)
}

pub fn thread_at(index: usize) -> Option<&'static ThreadState> {
    // SAFETY: an entry is null or a state, and states are never freed.
    unsafe { THREADS[index].load(Acquire).as_ref() }
}

/// Lets timers be started, or removes them all. `are_wanted` is called under the lock, so that an
/// older answer can't replace a newer one.
pub fn allow(are_wanted: impl FnOnce() -> bool) {
    let mut timers = lock(&TIMERS);
    ARE_ON.set(are_wanted());
    if !ARE_ON.get() {
        timers.clear();
        GENERATION.increment();
    }
}

pub fn are_on() -> bool {
    ARE_ON.get()
}

/// Whether the thread is due a call of [`start`].
#[inline]
pub fn lacks_timer(thread: &ThreadState) -> bool {
    ARE_ON.get() && thread.timer_generation.get() != GENERATION.get()
}

/// A thread that the system refuses a timer is sampled at safe points.
#[cold]
pub fn start(_registry: &MutexGuard<impl Sized>, thread: &'static ThreadState) {
    let mut timers = lock(&TIMERS);
    if lacks_timer(thread) && thread.object().is_some() && thread.native().id != 0 {
        thread.timer_generation.set(GENERATION.get());
        if let Entry::Vacant(place) = timers.entry(thread.native().id)
            && let Some(timer) = Timer::start(thread)
        {
            place.insert(timer);
        }
    }
}

/// Removes the timer of a thread that has exited.
pub fn remove(thread: &ThreadState) {
    let mut timers = lock(&TIMERS);
    if timers.remove(&thread.native().id).is_some() && !thread.has_own_clock() {
        // Other threads may run on the same native thread.
        GENERATION.increment();
    }
}
