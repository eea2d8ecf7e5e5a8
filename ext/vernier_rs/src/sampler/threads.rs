//! Finds a Ruby thread's state, and makes the thread a signal target while it has the GVL.

use super::session::{SessionId, ThreadFilter};
use super::state::{TARGETS, is_active};
use super::{cpu_timers, parking, registry};
use crate::vm::VALUE;
use crate::vm::thread::RubyThread;
use magnus::Ruby;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::*};
use vernier_rs_core::os::{self, NativeThread};
use vernier_rs_core::record::thread_state::ThreadState;
use vernier_rs_core::remote::{Dump, ThreadStatus};

const CACHE_BITS: u32 = 12;

/// The states that were last looked up, by a hash of the thread's address.
///
/// `rb_internal_thread_specific_get` is no use: it reads the `Thread`, and a thread can become
/// ready while another compacts the heap. Reading the object then corrupts it.
static CACHE: [AtomicPtr<ThreadState>; 1 << CACHE_BITS] =
    [const { AtomicPtr::new(ptr::null_mut()) }; 1 << CACHE_BITS];

/// The state of a thread that is being sampled. May lock the registry.
#[inline]
pub fn state_of(thread: VALUE) -> Option<&'static ThreadState> {
    let entry = &CACHE[(thread.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - CACHE_BITS)) as usize];
    // SAFETY: an entry is null or a state, and states are never freed.
    let cached = unsafe { entry.load(Acquire).as_ref() };
    cached
        .filter(|state| state.object() == Some(thread))
        .or_else(|| {
            let state = registry::lock().state_of(thread)?;
            entry.store(ptr::from_ref(state).cast_mut(), Release);
            Some(state)
        })
}

/// The calling thread's state.
///
/// With an interrupt pending, Ruby fires SUSPENDED and resumes without a RESUMED event. So a thread
/// that is found waiting here is made a signal target again, and the time since counts as running.
#[inline]
pub fn current(ruby: &Ruby) -> Option<&'static ThreadState> {
    let state = state_of(RubyThread::current(ruby).value())?;
    if !state.holds_gvl.get() {
        state.set_ready(None);
        register_target(state);
    }
    Some(state)
}

/// The thread itself calls this, as it takes the GVL.
#[inline]
pub fn register_target(state: &'static ThreadState) {
    let handle = os::thread_handle();
    if state.native().handle != handle {
        state.set_native(NativeThread {
            handle,
            id: os::thread_id(),
        });
    }
    if cpu_timers::lacks_timer(state) {
        cpu_timers::start(&registry::lock(), state);
    }
    state.holds_gvl.set(true);
    state.set_target(TARGETS.register(state));
    parking::wake_if_idle();
}

#[inline]
pub fn unregister_target(state: &ThreadState) {
    if let Some(target) = state.target() {
        TARGETS.unregister(target);
        state.set_target(None);
    }
}

/// Reads the threads that a session records. `read` must not allocate a Ruby object.
pub fn with_thread_filter<T>(id: SessionId, read: impl FnOnce(&ThreadFilter) -> T) -> Option<T> {
    registry::lock()
        .session(id)?
        .thread_filter
        .as_ref()
        .map(read)
}

/// Adds a thread to a session whose filter has left it out so far.
pub fn include_thread(id: SessionId, thread: VALUE) {
    let mut registry = registry::lock();
    registry.drain();
    let state = registry.state_of(thread);
    if let Some(session) = registry.running.iter_mut().find(|session| session.id == id)
        && session
            .thread_filter
            .as_mut()
            .is_some_and(|filter| filter.insert(thread))
        && let Some(state) = state
    {
        session.open(state, false);
    }
}

/// Adds how long each thread has had its status, if the sampler is on. Any thread may call this.
pub fn add_times(dump: &mut Dump) {
    let (registry, now) = (registry::lock(), os::now());
    for thread in dump.threads.iter_mut().filter(|_| is_active()) {
        let since = |state: &ThreadState| match thread.status {
            ThreadStatus::GvlWait => state.ready().map(|(time, _)| time),
            ThreadStatus::Running => dump.stuck_for.map(|_| state.clocks().at),
            ThreadStatus::Gc => Some(state.gc_since.get()).filter(|&time| time != 0),
            // A thread that was woken for the dump no longer knows when its wait began.
            _ => (!state.holds_gvl.get()).then(|| state.clocks().at),
        };
        let since = registry.state_of(thread.id).and_then(since);
        thread.seconds = since.map(|time| now.saturating_sub(time) as f64 / 1e9);
    }
}
