//! Ruby threads, and a word of our own on each.

use super::VALUE;
use magnus::rb_sys::{AsRawValue, FromRawValue, protect};
use magnus::{Ruby, Value};
use std::ffi::c_void;
use std::sync::OnceLock;

static KEY: OnceLock<rb_sys::rb_internal_thread_specific_key_t> = OnceLock::new();

/// Reserves our word. False if it can't be had: the VM refuses while several Ractors are alive.
pub fn reserve_storage(_ruby: &Ruby) -> bool {
    // SAFETY: the GVL is held, and `protect` catches the refusal.
    let create = || VALUE::from(KEY.set(unsafe { rb_sys::rb_internal_thread_specific_key_create() }).is_ok());
    KEY.get().is_some() || protect(create).is_ok()
}

/// A `Thread` that is alive and won't move.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RubyThread(VALUE);

impl RubyThread {
    /// # Safety
    ///
    /// `value` must be a started `Thread`, which is living or pinned for as long as this is used.
    pub unsafe fn from_raw(value: VALUE) -> Self {
        Self(value)
    }

    pub fn current(ruby: &Ruby) -> Self {
        Self(ruby.thread_current().as_raw())
    }

    pub fn value(self) -> VALUE {
        self.0
    }

    pub fn object(self, _ruby: &Ruby) -> Value {
        // SAFETY: the thread is alive, by this type's contract.
        unsafe { Value::from_raw(self.0) }
    }

    /// Our word, null at first. Needs no GVL.
    #[inline]
    pub fn stored(self) -> *mut c_void {
        // SAFETY: the thread is alive, and has storage once any key exists.
        KEY.get().map_or(std::ptr::null_mut(), |&key| unsafe {
            rb_sys::rb_internal_thread_specific_get(self.0, key)
        })
    }

    pub fn store(self, word: *mut c_void) {
        if let Some(&key) = KEY.get() {
            // SAFETY: as in `stored`.
            unsafe { rb_sys::rb_internal_thread_specific_set(self.0, key, word) };
        }
    }
}
