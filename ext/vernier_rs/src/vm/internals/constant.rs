//! A module's own table of constants (`constant.h`). Unlike `Module#constants`, it has the private
//! ones, and unlike `const_get`, it neither autoloads nor warns.

use crate::vm::VALUE;
use rb_sys::{ID, st_data_t};
use std::ffi::c_int;

/// The start of `rb_const_entry_t`.
#[repr(C)]
struct RbConstEntry {
    _flag_and_line: [c_int; 2],
    value: VALUE,
}

/// The name and value of each of a module's constants. Leaks the VM's table of them.
///
/// # Safety
///
/// `module` must be a class or a module, and the caller hold the GVL.
pub unsafe fn constants(module: VALUE) -> Vec<(ID, VALUE)> {
    unsafe extern "C" fn visit(name: st_data_t, entry: st_data_t, found: st_data_t) -> c_int {
        // SAFETY: the table's values are entries, and `found` is the Vec below.
        unsafe {
            (*(found as *mut Vec<(ID, VALUE)>))
                .push((name, (*(entry as *const RbConstEntry)).value))
        };
        rb_sys::st_retval::ST_CONTINUE as c_int
    }
    let mut found = Vec::new();
    // SAFETY: this is a class or a module, the GVL is held, and `visit` changes no table.
    unsafe {
        let table = rb_sys::rb_mod_const_at(module, std::ptr::null_mut());
        rb_sys::rb_st_foreach(table.cast(), Some(visit), (&raw mut found) as st_data_t);
    }
    found
}
