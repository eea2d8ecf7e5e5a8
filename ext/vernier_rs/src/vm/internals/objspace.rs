//! Goes through the heap and takes the VM's locks, with [`unpublished`] functions. Each function
//! here is only for a known Ruby, unless it says what it does on another.

use super::scheduler::ThreadList;
use super::unpublished::{self, known};
use crate::vm::VALUE;
use magnus::Ruby;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;

/// What `ObjectSpace.memsize_of` gives. None unless the Ruby is known.
///
/// # Safety
///
/// The object must be alive and fully built. The caller must hold its Ractor's GVL, and no lock: an
/// extension's size function may do anything.
#[inline]
pub unsafe fn memsize_of(object: VALUE) -> Option<u64> {
    // SAFETY: the object is alive and fully built, and the caller holds its GVL and no lock.
    Some(unsafe { (unpublished::get()?.rb_obj_memsize_of)(object) } as u64)
}

/// # Safety
///
/// The object must be alive.
#[inline]
pub unsafe fn slot_size(object: VALUE) -> usize {
    // SAFETY: the object is alive, and so is its page.
    unsafe { (known().rb_gc_obj_slot_size)(object) }
}

/// Whether a second Ractor has ever started. Only Ruby 3.4 tells; any other says false.
pub fn rb_gc_multi_ractor_p() -> bool {
    unpublished::get().is_some_and(|it| it.rb_gc_multi_ractor_p.is_some_and(|ask| ask()))
}

/// Runs `work`, which must not raise or panic, as if inside `RB_VM_LOCK_ENTER`. That isn't
/// exported, but listing an object's references takes the same lock.
pub fn with_vm_lock<T>(_ruby: &Ruby, work: impl FnOnce() -> T) -> T {
    unsafe extern "C" fn visit(_: VALUE, once: *mut c_void) {
        // SAFETY: this is the `&mut dyn FnMut()` below, which outlives the call.
        unsafe { (*once.cast::<&mut dyn FnMut()>())() };
    }
    // SAFETY: the GVL is held, this isn't inside a collection, and the module is always alive.
    let list = |once| unsafe {
        (known().rb_objspace_reachable_objects_from)(rb_sys::rb_mComparable, visit, once)
    };
    as_callback(work, list).expect("a module refers to its name")
}

/// Runs `work`, which must not raise or panic, with the VM's lock and its scheduler's, and with
/// every other Ractor stopped. Only Ruby 4.0 exports this; any other just runs `work`.
pub fn rb_vm_lock_with_barrier<T>(_ruby: &Ruby, work: impl FnOnce() -> T) -> T {
    unsafe extern "C" fn call(work: *mut c_void) -> VALUE {
        // SAFETY: this is the `&mut dyn FnMut()` below, which outlives the call.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
        rb_sys::Qnil.into()
    }
    let Some(function) = known().rb_vm_lock_with_barrier else {
        return work();
    };
    // SAFETY: the GVL is held.
    as_callback(work, |work| _ = unsafe { function(call, work) }).expect("it calls back")
}

/// Gives `caller` a pointer to a `&mut dyn FnMut()` that runs `work` the first time it is called.
fn as_callback<T>(work: impl FnOnce() -> T, caller: impl FnOnce(*mut c_void)) -> Option<T> {
    let (mut work, mut outcome) = (Some(work), None);
    let mut once: &mut dyn FnMut() = &mut || {
        if let Some(work) = work.take() {
            outcome = Some(work());
        }
    };
    caller((&raw mut once).cast());
    outcome
}

/// Finishes any collection that is under way, and then calls `visit` with the slots of each page of
/// the heap, and their size. `visit` must not allocate a Ruby object, raise or panic.
///
/// Visits nothing and returns false if another Ractor may be alive. The VM copies its list of pages
/// with no lock, and a page that is added meanwhile overruns the copy.
pub fn each_page<F: FnMut(Range<VALUE>, usize)>(_ruby: &Ruby, mut visit: F) -> bool {
    unsafe extern "C" fn call<F: FnMut(Range<VALUE>, usize)>(
        start: *mut c_void,
        end: *mut c_void,
        stride: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: this is the `F` below, which outlives the call.
        unsafe { (*visit.cast::<F>())(start as VALUE..end as VALUE, stride) };
        0
    }
    // SAFETY: the GVL is held throughout, so no Ractor can start, and this isn't inside a collection.
    unsafe {
        let is_alone = ThreadList::without_lock().is_some_and(|list| !list.has_other_ractors());
        if is_alone {
            (known().rb_objspace_each_objects)(call::<F>, (&raw mut visit).cast());
        }
        is_alone
    }
}

/// Like [`each_page`], with every living object, hidden ones too.
pub fn each_object(ruby: &Ruby, mut visit: impl FnMut(VALUE)) -> bool {
    // SAFETY: a slot begins with its flags, which are zero if it is free.
    let is_living = |&slot: &VALUE| unsafe { *(slot as *const VALUE) != 0 };
    each_page(ruby, |slots, size| {
        slots.step_by(size).filter(is_living).for_each(&mut visit)
    })
}

/// Calls `visit`, which must not panic, with each object that this one marks.
///
/// # Safety
///
/// The object must be alive, and the caller hold the GVL, outside a collection.
#[inline]
pub unsafe fn each_reference<F: FnMut(VALUE)>(object: VALUE, mut visit: F) {
    unsafe extern "C" fn call<F: FnMut(VALUE)>(child: VALUE, visit: *mut c_void) {
        // SAFETY: this is the `F` below, which outlives the call.
        unsafe { (*visit.cast::<F>())(child) };
    }
    // SAFETY: the object is alive, and the GVL is held, outside a collection.
    unsafe {
        (known().rb_objspace_reachable_objects_from)(object, call::<F>, (&raw mut visit).cast())
    };
}

/// The GC's roots, each with the VM's name for its kind. The VM keeps the listing's callback where
/// every Ractor's marking looks for it, so this takes the VM's lock.
pub fn roots(ruby: &Ruby) -> Vec<(&'static CStr, VALUE)> {
    unsafe extern "C" fn visit(category: *const c_char, object: VALUE, found: *mut c_void) {
        // SAFETY: the category is null or a literal of the VM's, and `found` is the Vec below.
        unsafe {
            let category = if category.is_null() {
                c""
            } else {
                CStr::from_ptr(category)
            };
            (*found.cast::<Vec<(&CStr, VALUE)>>()).push((category, object));
        }
    }
    let mut found = Vec::new();
    // SAFETY: no Ractor is inside a collection, and `visit` calls nothing in the VM.
    with_vm_lock(ruby, || unsafe {
        (known().rb_objspace_reachable_objects_from_root)(visit, (&raw mut found).cast())
    });
    found
}

/// A Hash's keys and values. Unlike `rb_hash_foreach`, it needs no current thread.
///
/// # Safety
///
/// `hash` must be a Hash that is alive, and that nothing changes or moves meanwhile.
pub unsafe fn hash_entries(hash: VALUE) -> Vec<(VALUE, VALUE)> {
    unsafe extern "C" fn visit(key: VALUE, value: VALUE, found: *mut c_void) -> c_int {
        // SAFETY: this is the Vec below.
        unsafe { (*found.cast::<Vec<(VALUE, VALUE)>>()).push((key, value)) };
        rb_sys::st_retval::ST_CONTINUE as c_int
    }
    let mut found = Vec::new();
    // SAFETY: the Hash is alive and unchanging, and `visit` calls nothing in the VM.
    unsafe { (known().rb_hash_stlike_foreach)(hash, visit, (&raw mut found).cast()) };
    found
}
