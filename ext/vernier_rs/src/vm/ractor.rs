//! Tells the main Ractor from the others.

use magnus::Ruby;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::*};

static KEY: AtomicPtr<rb_sys::rb_ractor_local_key_struct> = AtomicPtr::new(ptr::null_mut());

/// Call from the main Ractor.
pub fn note_main(_ruby: &Ruby) {
    if KEY.load(Acquire).is_null() {
        // SAFETY: the GVL is held. With no type, the VM neither marks nor frees the pointer.
        unsafe {
            let key = rb_sys::rb_ractor_local_storage_ptr_newkey(ptr::null());
            rb_sys::rb_ractor_local_storage_ptr_set(key, ptr::dangling_mut());
            KEY.store(key, Release);
        }
    }
}

/// Doesn't allocate, so any hook that has the GVL may ask.
pub fn is_main(_ruby: &Ruby) -> bool {
    let key = KEY.load(Acquire);
    // SAFETY: the key is the VM's, and this is a Ruby thread.
    !key.is_null() && !unsafe { rb_sys::rb_ractor_local_storage_ptr(key) }.is_null()
}
