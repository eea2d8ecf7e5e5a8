//! Runs Rust code while other Ruby threads go on.

use magnus::Ruby;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;

/// Runs `work`, which must not touch Ruby, without the GVL. It can't be interrupted, and nothing is
/// raised. If an interrupt is already pending, the VM keeps the GVL and so does `work`.
pub fn run<T: Send>(_ruby: &Ruby, work: impl FnOnce() -> T + Send) -> T {
    unsafe extern "C" fn call(once: *mut c_void) -> *mut c_void {
        // SAFETY: this is the `&mut dyn FnMut()` below, which outlives the call.
        unsafe { (*once.cast::<&mut dyn FnMut()>())() };
        ptr::null_mut()
    }
    let (mut work, mut outcome) = (Some(work), None);
    let mut once: &mut dyn FnMut() = &mut || {
        if let Some(work) = work.take() {
            outcome = Some(catch_unwind(AssertUnwindSafe(work)));
        }
    };
    // SAFETY: the GVL is held, `call` doesn't unwind, and this variant never raises.
    unsafe { rb_sys::rb_thread_call_without_gvl2(Some(call), (&raw mut once).cast(), None, ptr::null_mut()) };
    once();
    outcome.expect("the work has run").unwrap_or_else(|panic| resume_unwind(panic))
}
