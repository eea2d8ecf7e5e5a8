//! Lets Ruby find a deadlock that the timed sleep of the gem's clock thread would hide.
//!
//! Ruby looks for a deadlock as a thread begins a sleep with no limit, and then fires SUSPENDED. The
//! clock thread begins such a sleep, and that event ends it, so no other thread is ever woken.
//!
//! The events come through the sampler's GVL hook, since a forked child can't safely add another.
//! [`on_event`] may run inside the scheduler's lock, and must not allocate Ruby objects or raise.

use super::{gvl_hook, is_active};
use crate::vm::thread::{self, RubyThread};
use crate::vm::{VALUE, ractor};
use magnus::rb_sys::protect;
use magnus::{Error, Ruby};
use rb_sys::{
    RUBY_INTERNAL_THREAD_EVENT_RESUMED as RESUMED,
    RUBY_INTERNAL_THREAD_EVENT_SUSPENDED as SUSPENDED,
};
use vernier_rs_core::record::{RelaxedBool, RelaxedU64};

/// None of the program's threads has run since [`has_program_run`] was last called.
static IS_STILL: RelaxedBool = RelaxedBool::new(false);

/// The thread that is about to sleep in [`check`], or zero.
static CHECKING: RelaxedU64 = RelaxedU64::new(0);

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

/// For each GVL event, whether the sampler is on or not.
///
/// # Safety
///
/// The arguments must be those of a GVL hook that is running.
#[inline]
pub unsafe fn on_event(event: u32, data: *const rb_sys::rb_internal_thread_event_data_t) {
    // SAFETY: the VM passes valid data to a hook.
    let subject: VALUE = unsafe { (*data).thread };
    if event == SUSPENDED && subject == CHECKING.get() {
        CHECKING.set(0);
        // SAFETY: this event runs on the thread that it is about, which still has the GVL. A sleep
        // with no limit fires it before taking the scheduler's lock, which a wake-up may want, and
        // looks for interrupts afterwards (`thread_sched_to_waiting_until_wakeup`).
        unsafe { rb_sys::rb_thread_wakeup_alive(subject) };
    } else if event == RESUMED && IS_STILL.get() {
        // SAFETY: this event runs on the Ruby thread that it is about, which has taken its GVL.
        let ruby = unsafe { Ruby::get_unchecked() };
        if ractor::is_main(&ruby) && !thread::is_own(&ruby, ruby.thread_current()) {
            IS_STILL.set(false);
        }
    }
}
