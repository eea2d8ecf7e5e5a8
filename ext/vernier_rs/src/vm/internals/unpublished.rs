//! Functions that CRuby exports for its own extensions, such as `objspace`, and declares in no
//! public header. They are looked up by name, so the library loads on a Ruby that lacks them.

use crate::vm::VALUE;
use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;
use vernier_rs_core::os::function;

macro_rules! functions {
    (
        required { $($name:ident: $type:ty;)+ }
        optional { $($rare_name:ident: $rare_type:ty;)+ }
    ) => {
        pub struct Functions {
            $(pub $name: $type,)+
            $(pub $rare_name: Option<$rare_type>,)+
        }

        impl Functions {
            /// # Safety
            ///
            /// This must be a Ruby whose functions have those types.
            unsafe fn find() -> Option<Self> {
                // SAFETY: the caller has checked the Ruby's version.
                unsafe {
                    Some(Self {
                        $($name: function(stringify!($name))?,)+
                        $($rare_name: function(stringify!($rare_name)),)+
                    })
                }
            }
        }
    };
}

type Data = *mut c_void;

functions! {
    required {
        rb_obj_memsize_of: unsafe extern "C" fn(VALUE) -> usize;
        rb_gc_obj_slot_size: unsafe extern "C" fn(VALUE) -> usize;
        rb_hash_stlike_foreach: unsafe extern "C" fn(
            VALUE,
            unsafe extern "C" fn(VALUE, VALUE, Data) -> c_int,
            Data,
        ) -> c_int;
        rb_objspace_each_objects:
            unsafe extern "C" fn(unsafe extern "C" fn(Data, Data, usize, Data) -> c_int, Data);
        rb_objspace_reachable_objects_from:
            unsafe extern "C" fn(VALUE, unsafe extern "C" fn(VALUE, Data), Data);
        rb_objspace_reachable_objects_from_root:
            unsafe extern "C" fn(unsafe extern "C" fn(*const c_char, VALUE, Data), Data);
        ruby_thread_has_gvl_p: extern "C" fn() -> c_int;
    }
    // Only Ruby 3.4 exports the first, and only 4.0 the second.
    optional {
        rb_gc_multi_ractor_p: extern "C" fn() -> bool;
        rb_vm_lock_with_barrier:
            unsafe extern "C" fn(unsafe extern "C" fn(Data) -> VALUE, Data) -> VALUE;
    }
}

static FUNCTIONS: OnceLock<Functions> = OnceLock::new();

/// False if a required function is missing, and then none is used.
///
/// # Safety
///
/// This must be a Ruby whose functions have the types above.
pub(super) unsafe fn find() -> bool {
    // SAFETY: the caller has checked the Ruby's version.
    unsafe { Functions::find() }.is_some_and(|found| FUNCTIONS.set(found).is_ok())
}

/// None unless the Ruby is known. Signal-safe.
#[inline]
pub fn get() -> Option<&'static Functions> {
    FUNCTIONS.get()
}

/// For code that runs only on a known Ruby.
#[inline]
pub(super) fn known() -> &'static Functions {
    get().expect("a capability guards this call")
}
