//! Finds a Ruby thread's state, and takes on the threads that are older than the sampler.

use super::call_chain::CallChain;
use super::session::{SessionId, ThreadFilter};
use super::{
    TARGETS, claims, collector_thread, cpu_timers, fibers, gvl_hook, is_active, labels, registry,
};
use crate::vm::VALUE;
use crate::vm::internals::fiber::Fiber;
use crate::vm::internals::scheduler;
use crate::vm::thread::{RubyThread, Status};
use magnus::{Error, Ruby};
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::*};
use vernier_rs_core::os::{self, NativeThread};
use vernier_rs_core::profile::LabelSet;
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

#[inline]
pub fn ruby_thread(state: &ThreadState) -> Option<RubyThread> {
    // SAFETY: the registry pins the thread of every state that is in use.
    state
        .object()
        .map(|value| unsafe { RubyThread::from_raw(value) })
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

/// For the thread itself, as it takes the GVL.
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
    collector_thread::wake_if_idle();
}

#[inline]
pub fn unregister_target(state: &ThreadState) {
    if let Some(target) = state.target() {
        TARGETS.unregister(target);
        state.set_target(None);
    }
}

/// Takes on the main Ractor's threads, some of which may have had no GVL event yet. Runs Ruby code.
pub fn adopt_all(ruby: &Ruby) -> Result<(), Error> {
    RubyThread::each(ruby, |thread| {
        let Some(status) = thread.status(ruby)? else {
            return Ok(());
        };
        adopt(ruby, thread, &status);
        // It may have exited just before, and then no event will close its record.
        if thread.status(ruby)?.is_none()
            && let Some(state) = state_of(thread.value())
        {
            gvl_hook::exit(state);
        }
        Ok(())
    })
}

fn adopt(ruby: &Ruby, thread: RubyThread, status: &Status) {
    let mut registry = registry::lock();
    let state = registry.state_of(thread.value()).or_else(|| {
        let state = registry.add_old_thread(thread)?;
        // On its way back from IO, a thread's status changes only once it has the GVL.
        // SAFETY: the caller has this thread's GVL, so it doesn't run.
        let is_queued =
            unsafe { CallChain::of(state) }.is_some_and(|it| scheduler::is_queued(it.fiber));
        state.set_ready(registry.began.filter(|_| status.is_runnable || is_queued));
        Some(state)
    });
    let Some(state) = state else { return };
    note_main_ractor(ruby, state);
    if let Some(id) = status.native_id.filter(|_| state.native().id == 0) {
        state.set_native(NativeThread { handle: 0, id });
    }
}

/// For a thread that has been found to be in the caller's Ractor, which is the main one.
pub fn note_main_ractor(_ruby: &Ruby, state: &'static ThreadState) {
    state.in_main_ractor.set(true);
    // SAFETY: `ruby` shows that the caller has the GVL, outside a collection, so it is the thread
    // that holds it.
    unsafe {
        fibers::follow(state);
        if state.holds_gvl.get() {
            gvl_hook::take_over(state);
        } else {
            claims::look_for_pool(state);
        }
    }
}

/// Whether a scheduler may have suspended fibers before the sampler was turned on. It is true at
/// most once for each time, and the caller then gives every fiber to [`adopt_fiber`].
pub fn take_unknown_fibers(_ruby: &Ruby) -> bool {
    let mut registry = registry::lock();
    // SAFETY: marking pins the fibers in a thread's state.
    let has_scheduler = |fiber| fiber != 0 && unsafe { Fiber::at(fiber) }.scheduler().is_some();
    !std::mem::replace(&mut registry.has_looked_for_fibers, true)
        && registry
            .states()
            .any(|state| has_scheduler(state.fibers.current.get()))
}

/// For a non-blocking fiber of the main Ractor.
pub fn adopt_fiber(_ruby: &Ruby, fiber: Fiber, set: LabelSet) {
    let registry = registry::lock();
    let state = registry
        .state_of(fiber.thread())
        .filter(|state| state.fibers.current.get() != 0);
    if let Some((state, since)) = state.zip(registry.began) {
        let labels = labels::table().take(set, os::now());
        // SAFETY: `ruby` shows that the caller has the GVL, outside a collection.
        unsafe { fibers::adopt(state, fiber, since, labels) };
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

/// Has a session that leaves the thread out record it from now on.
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

/// While the sampler is on, it knows since when each thread has waited, or has had the GVL. Any
/// thread may ask.
pub fn add_times(dump: &mut Dump) {
    let (registry, now) = (registry::lock(), os::now());
    for thread in dump.threads.iter_mut().filter(|_| is_active()) {
        let since = |state: &ThreadState| match thread.status {
            ThreadStatus::GvlWait => state.ready().map(|(time, _)| time),
            ThreadStatus::Running => dump.stuck_for.map(|_| state.clocks().at),
            ThreadStatus::Gc => Some(state.gc_since.get()).filter(|&time| time != 0),
            // One that was woken for the dump has lost its time.
            _ => (!state.holds_gvl.get()).then(|| state.clocks().at),
        };
        let since = registry.state_of(thread.id).and_then(since);
        thread.seconds = since.map(|time| now.saturating_sub(time) as f64 / 1e9);
    }
}
