//! Lets Ruby find a deadlock that the timed sleep of the gem's clock thread would hide.
//!
//! Ruby looks for a deadlock as a thread begins a sleep with no limit, and then fires SUSPENDED. The
//! clock thread begins such a sleep, and that event ends it, so no other thread is ever woken.
//!
//! The events come through the sampler's GVL hook, since a forked child can't safely add another.

use super::deadlock_hook::{CHECKING, IS_STILL};
use super::gvl_hook;
use super::state::is_active;
use crate::vm::thread::RubyThread;
use magnus::rb_sys::protect;
use magnus::{Error, Ruby};

/// Whether any of the program's threads in the main Ractor has run since the last call. The first
/// call, and the first after [`stop_watching`], says yes.
pub fn has_program_run(ruby: &Ruby) -> Result<bool, Error> {
    gvl_hook::HOOK.add(ruby)?;
    let was_still = IS_STILL.get();
    IS_STILL.set(true);
    Ok(!was_still)
}

pub fn stop_watching(ruby: &Ruby) {
    IS_STILL.set(false);
    if !is_active() {
        gvl_hook::HOOK.remove(ruby);
    }
}

/// Has Ruby raise its own error in the main thread if every other thread is deadlocked, and returns
/// at once either way. Call between [`has_program_run`] and [`stop_watching`].
pub fn check(ruby: &Ruby) -> Result<(), Error> {
    // A pending job may stop the sampler and so remove the hook, which alone ends the sleep.
    ruby.thread_check_ints()?;
    gvl_hook::HOOK.add(ruby)?;
    CHECKING.set(RubyThread::current(ruby).value());
    let slept = protect(|| {
        // SAFETY: the GVL is held.
        unsafe { rb_sys::rb_thread_sleep_deadly() };
        rb_sys::Qnil.into()
    });
    CHECKING.set(0);
    slept.map(drop)
}
