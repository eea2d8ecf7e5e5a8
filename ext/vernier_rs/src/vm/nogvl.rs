//! Runs Rust code while other Ruby threads go on.

use magnus::rb_sys::protect;
use magnus::{Error, Ruby};
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;
use vernier_rs_core::record::RelaxedBool;

static KEEPS_GVL: RelaxedBool = RelaxedBool::new(false);

/// While this is on, work runs with the GVL, so that no sleeping thread can wake and go on.
pub fn keep_gvl(is_on: bool) {
    KEEPS_GVL.set(is_on);
}

unsafe extern "C" fn call(once: *mut c_void) -> *mut c_void {
    // SAFETY: each caller here passes a `&mut dyn FnMut()` that outlives the call.
    unsafe { (*once.cast::<&mut dyn FnMut()>())() };
    ptr::null_mut()
}

/// Runs `work`, which must not touch Ruby, without the GVL. An interrupt can come before or after
/// it, but not in the middle.
pub fn run<T: Send>(ruby: &Ruby, work: impl FnOnce() -> T + Send) -> Result<T, Error> {
    match KEEPS_GVL.get() {
        true => Ok(work()),
        false => run_unblocked_by(ruby, work, None),
    }
}

/// Like [`run`], but an interrupt calls `cancel`, on any thread. `cancel` must soon end the work,
/// and must not wait or panic.
pub fn run_cancellably<T: Send>(
    ruby: &Ruby,
    work: impl FnOnce() -> T + Send,
    cancel: &(dyn Fn() + Sync),
) -> Result<T, Error> {
    run_unblocked_by(ruby, work, Some(cancel))
}

fn run_unblocked_by<T: Send>(
    _ruby: &Ruby,
    work: impl FnOnce() -> T + Send,
    cancel: Option<&(dyn Fn() + Sync)>,
) -> Result<T, Error> {
    unsafe extern "C" fn unblock(cancel: *mut c_void) {
        // SAFETY: this is the argument above, and Ruby calls this only while the work runs.
        unsafe { (*cancel.cast::<Option<&(dyn Fn() + Sync)>>()).inspect(|cancel| cancel()) };
    }
    let (mut work, mut outcome) = (Some(work), None);
    let mut once: &mut dyn FnMut() = &mut || {
        if let Some(work) = work.take() {
            outcome = Some(catch_unwind(AssertUnwindSafe(work)));
        }
    };
    protect(|| {
        // SAFETY: the GVL is held, and `call` doesn't unwind.
        unsafe {
            rb_sys::rb_thread_call_without_gvl(
                Some(call),
                (&raw mut once).cast(),
                cancel.and(Some(unblock)),
                (&raw const cancel).cast_mut().cast(),
            )
        };
        rb_sys::Qnil.into()
    })?;
    Ok(outcome
        .expect("the work has run")
        .unwrap_or_else(|panic| resume_unwind(panic)))
}

/// Drops a value without the GVL. The drop must not panic. No interrupt is handled, so an exception
/// that is on its way stays as it is. If an interrupt is pending, the GVL is kept.
pub fn discard(_ruby: &Ruby, value: impl Send) {
    if KEEPS_GVL.get() {
        return;
    }
    let mut value = Some(value);
    let mut once: &mut dyn FnMut() = &mut || value = None;
    // SAFETY: the GVL is held, and `call` doesn't unwind.
    unsafe {
        rb_sys::rb_thread_call_without_gvl2(
            Some(call),
            (&raw mut once).cast(),
            None,
            ptr::null_mut(),
        )
    };
}

/// Sleeps where no interrupt, `Thread#wakeup` or fiber scheduler can cut in.
pub fn park(ruby: &Ruby, milliseconds: u64) -> Result<(), Error> {
    let duration = std::time::Duration::from_millis(milliseconds);
    run(ruby, || std::thread::sleep(duration))
}
