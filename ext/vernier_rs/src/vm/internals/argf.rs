//! `ARGF` (`io.c`).

use crate::vm::VALUE;
use crate::vm::object::typed_data;

/// The start of `struct argf`.
#[repr(C)]
struct Argf {
    _filename: VALUE,
    current_file: VALUE,
}

/// The object that `ARGF` is reading from. None if `object` is something else.
///
/// # Safety
///
/// `object` must be alive, and not being moved.
pub unsafe fn current_file(object: VALUE) -> Option<VALUE> {
    // SAFETY: the object is alive, and its type says that it has this data.
    unsafe { typed_data::<Argf>(object, c"ARGF").map(|argf| (*argf).current_file) }
}
