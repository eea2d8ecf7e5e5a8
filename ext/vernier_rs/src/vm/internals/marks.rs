//! Asks the garbage collector which objects it has found alive.
//!
//! Ruby 4.0 has no `rb_obj_gc_flags`. Its `rb_gc_object_metadata` also looks up the object's id,
//! which for a dead object leaves an entry in a cache of the VM's. So there, nothing is asked.

use crate::vm::VALUE;
use magnus::Ruby;
use magnus::rb_sys::AsRawId;
use rb_sys::ID;
use std::sync::OnceLock;

/// Fills in the names of the collector's flags that an object has, and returns how many.
type FlagsOf = unsafe extern "C" fn(VALUE, *mut ID, usize) -> usize;

#[cfg(ruby_lt_4_0)]
unsafe extern "C" {
    fn rb_obj_gc_flags(object: VALUE, flags: *mut ID, room: usize) -> usize;
}

#[cfg(ruby_lt_4_0)]
const FLAGS_OF: Option<FlagsOf> = Some(rb_obj_gc_flags);
#[cfg(ruby_gte_4_0)]
const FLAGS_OF: Option<FlagsOf> = None;

pub const CAN_BE_READ: bool = FLAGS_OF.is_some();

static MARKED: OnceLock<ID> = OnceLock::new();

/// Makes this module safe to call inside a collection: the VM's first answer creates symbols.
pub fn prepare(ruby: &Ruby) {
    MARKED.get_or_init(|| ruby.intern("marked").as_raw());
    // SAFETY: the module is always alive.
    unsafe { is_marked(rb_sys::rb_mComparable) };
}

/// At the end of a collection's marking, whether the object will outlive its sweep.
///
/// # Safety
///
/// `object` must not have been swept.
pub unsafe fn is_marked(object: VALUE) -> bool {
    let mut flags = [0; 8];
    // SAFETY: as the caller promised, and the VM is told how much room there is. It only reads
    // bits.
    let count = FLAGS_OF.map_or(0, |ask| unsafe {
        ask(object, flags.as_mut_ptr(), flags.len())
    });
    flags
        .iter()
        .take(count)
        .any(|flag| Some(flag) == MARKED.get())
}
