//! Takes on the threads and fibers that are older than the sampler.

use super::call_chain::CallChain;
use super::threads::state_of;
use super::{fibers, gvl_hook, labels, lock_state, registry};
use crate::vm::internals::fiber::Fiber;
use crate::vm::internals::scheduler;
use crate::vm::thread::{RubyThread, Status};
use magnus::{Error, Ruby};
use vernier_rs_core::os::{self, NativeThread};
use vernier_rs_core::profile::LabelSet;
use vernier_rs_core::record::thread_state::ThreadState;

/// Takes on the main Ractor's threads, some of which may have had no GVL event yet. Runs Ruby code.
pub fn adopt_all(ruby: &Ruby) -> Result<(), Error> {
    RubyThread::each(ruby, |thread| {
        let Some(status) = thread.status(ruby)? else {
            return Ok(());
        };
        adopt(ruby, thread, &status);
        // The thread may have exited just before, and then no event will close its record.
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

/// Marks a thread as the main Ractor's. The caller must be in that Ractor.
pub fn note_main_ractor(_ruby: &Ruby, state: &'static ThreadState) {
    state.in_main_ractor.set(true);
    // SAFETY: `ruby` shows that the caller has the GVL, outside a collection. So a thread that
    // holds the GVL is the caller, and any other can't run.
    unsafe {
        fibers::follow(state);
        if state.holds_gvl.get() {
            gvl_hook::take_over(state);
        } else {
            lock_state::look_for_pool(state);
        }
    }
}

/// Whether a scheduler may have suspended fibers before the sampler was turned on. True at most
/// once per activation, and the caller then gives every fiber to [`adopt_fiber`].
pub fn take_unknown_fibers(_ruby: &Ruby) -> bool {
    let mut registry = registry::lock();
    // SAFETY: marking pins the fibers in a thread's state.
    let has_scheduler = |fiber| fiber != 0 && unsafe { Fiber::at(fiber) }.scheduler().is_some();
    !std::mem::replace(&mut registry.has_looked_for_fibers, true)
        && registry
            .states()
            .any(|state| has_scheduler(state.fibers.current.get()))
}

/// Takes on a non-blocking fiber of the main Ractor, with its labels.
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
