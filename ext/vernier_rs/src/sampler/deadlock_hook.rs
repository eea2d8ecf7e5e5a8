//! The GVL hook's part in a [deadlock check](super::deadlock).
//!
//! May run inside the scheduler's lock. Must not allocate Ruby objects or raise.

use crate::vm::{VALUE, ractor, thread};
use magnus::Ruby;
use rb_sys::{
    RUBY_INTERNAL_THREAD_EVENT_RESUMED as RESUMED,
    RUBY_INTERNAL_THREAD_EVENT_SUSPENDED as SUSPENDED,
};
use vernier_rs_core::record::{RelaxedBool, RelaxedU64};

/// None of the program's threads has run since `has_program_run` was last called.
pub static IS_STILL: RelaxedBool = RelaxedBool::new(false);

/// The thread that is about to sleep in `check`, or zero.
pub static CHECKING: RelaxedU64 = RelaxedU64::new(0);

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
