//! Tells the main Ractor from the others, and keeps the VM's hooks safe from them.

use super::capabilities::{Capability, Premise};
use super::internals::objspace;
use super::{VALUE, error};
use magnus::value::ReprValue;
use magnus::{Error, Module, RClass, Ruby};

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::*};

static KEY: AtomicPtr<rb_sys::rb_ractor_local_key_struct> = AtomicPtr::new(ptr::null_mut());

pub const HOOKS_REFUSAL: &str =
    "allocations can't be watched while another Ractor runs, since that can crash this Ruby";

/// Whether an allocation hook is safe while another Ractor runs. With any such hook on, Ruby 3.4 lets
/// that Ractor collect before the new object is cleared: <https://github.com/ruby/ruby/pull/14596>.
/// Later Rubies need [`excluding_others`].
pub fn are_hooks_safe() -> bool {
    cfg!(ruby_lt_3_4) || (cfg!(ruby_gte_4_0) && Premise::KnownRuby.holds())
}

#[inline]
fn hooks_may_crash() -> bool {
    !Capability::AllocationsBesideRactors.is_on()
}

/// Whether any Ractor but the main one is alive. Runs Ruby code.
pub fn has_others(ruby: &Ruby) -> Result<bool, Error> {
    let class: RClass = ruby.class_object().const_get("Ractor")?;
    Ok(class.funcall::<_, _, usize>("count", ())? > 1)
}

/// Call before adding an allocation hook. Runs Ruby code.
pub fn check_before_hooking(ruby: &Ruby) -> Result<(), Error> {
    if hooks_may_crash() && has_others(ruby)? {
        Err(error(ruby, HOOKS_REFUSAL))
    } else {
        Ok(())
    }
}

/// Whether a second Ractor has ever started, on a Ruby where that matters to hooks. Runs no Ruby
/// code.
pub fn may_have_started() -> bool {
    hooks_may_crash() && objspace::rb_gc_multi_ractor_p()
}

/// A quick first test for [`forbids_hooks`], and unsafe as that is.
#[inline]
pub unsafe fn may_forbid_hooks(object: VALUE) -> bool {
    // SAFETY: the new object has its flags.
    hooks_may_crash()
        && unsafe { rb_sys::RB_BUILTIN_TYPE(object) } == rb_sys::ruby_value_type::RUBY_T_DATA
}

/// Whether the allocation hook must remove itself, because this object is a Ractor about to start.
///
/// # Safety
///
/// `object` must be the hook's new object, which has its flags and its class.
#[inline]
pub unsafe fn forbids_hooks(object: VALUE) -> bool {
    // SAFETY: a new object has its flags and its class. Comparing two classes neither allocates nor
    // raises.
    unsafe {
        let class = (*(object as *const rb_sys::RBasic)).klass;
        may_forbid_hooks(object)
            && class != 0
            && rb_sys::rb_class_inherited_p(class, rb_sys::rb_cRactor) == rb_sys::Qtrue as VALUE
    }
}

/// Runs `change`, which must not raise or panic, while no other Ractor is in an allocation hook.
///
/// Ruby 4.0 keeps the GC and object hooks in one list for all Ractors, and runs them under the VM's lock, but
/// changes the list without it. The public API can't take that lock. It needn't for the other hooks,
/// which run only while every other Ractor is stopped.
pub fn excluding_others<T>(ruby: &Ruby, change: impl FnOnce() -> T) -> T {
    if cfg!(ruby_gte_4_0) && Premise::KnownRuby.holds() {
        objspace::with_vm_lock(ruby, change)
    } else {
        change()
    }
}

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
