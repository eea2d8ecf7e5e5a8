//! Names walked frames, and says which must be pinned.

use super::{VALUE, gc};
use magnus::rb_sys::{FromRawValue, protect};
use magnus::{Error, Integer, RString, Ruby, Value, gc::Marker, value::ReprValue};
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};
use vernier_rs_core::stack_table::{
    Func, Handles, NATIVE_FILE, RawFrame, template_name, without_addresses,
};

/// A bit for each [`kind_of`] object that the VM gives as a frame.
static FRAME_KINDS: AtomicU16 = AtomicU16::new(0);

/// Call as the extension loads. The stack then has both kinds of frame: `require` is a method's,
/// and the file that called it is code outside any method.
pub fn learn_kinds(_ruby: &Ruby) {
    let mut handles = [0; 64];
    // SAFETY: the GVL is held, and the VM is told the buffer's size. It gives living objects, and
    // the rest of the buffer is zero.
    let kinds = unsafe {
        let (room, lines) = (handles.len() as i32, std::ptr::null_mut());
        rb_sys::rb_profile_frames(0, room, handles.as_mut_ptr(), lines);
        handles.map(|handle| kind_of(handle))
    };
    FRAME_KINDS.store(kinds.into_iter().fold(0, |all, kind| all | kind), Relaxed);
}

/// One bit for each kind of the VM's internal objects, which their first four flags tell apart. Zero
/// for any other word.
///
/// # Safety
///
/// As for [`is_frame`].
#[inline]
unsafe fn kind_of(word: VALUE) -> u16 {
    if word == 0 || !word.is_multiple_of(8) {
        return 0;
    }
    // SAFETY: an aligned word is readable, and every object begins with its flags.
    let flags = unsafe { (word as *const VALUE).read_volatile() };
    let is_internal = flags & rb_sys::RUBY_T_MASK as VALUE == rb_sys::RUBY_T_IMEMO as VALUE;
    u16::from(is_internal) << (flags >> rb_sys::ruby_fl_ushift::RUBY_FL_USHIFT as u32 & 0xf)
}

/// Whether `rb_profile_frame_*` take this handle. They abort on any other. Signal-safe.
///
/// # Safety
///
/// If `handle` is aligned and not null, it must be readable.
#[inline]
pub unsafe fn is_frame(handle: VALUE) -> bool {
    // SAFETY: the handle is readable if it is aligned.
    unsafe { kind_of(handle) & FRAME_KINDS.load(Relaxed) != 0 }
}

/// The frames of a table that this marking must pin. A minor collection neither frees nor moves old
/// ones.
pub fn to_pin(_while_marking: &Marker, handles: &mut Handles) -> Vec<VALUE> {
    if gc::is_minor() {
        // SAFETY: each came from a walk, and has been pinned in every collection since.
        handles.needed_unless(|handle| unsafe { gc::is_old(handle) })
    } else {
        handles.needed()
    }
}

/// Asks the VM about a frame. Allocates Ruby objects.
///
/// # Safety
///
/// `handle` must come from a walk, and have been kept alive and in place since.
pub unsafe fn describe(
    ruby: &Ruby,
    handle: VALUE,
    to_text: fn(&Ruby, RString) -> Result<String, Error>,
) -> Result<Func, Error> {
    if let Some(address) = RawFrame::address_in(handle) {
        return Ok(Func {
            name: format!("{address:#x}").into(),
            absolute_path: NATIVE_FILE.into(),
            ..Func::default()
        });
    }
    // SAFETY: a pinned object stays readable.
    if !unsafe { is_frame(handle) } {
        return Ok(Func {
            name: "(unknown)".into(),
            ..Func::default()
        });
    }
    let ask = |question: unsafe extern "C" fn(VALUE) -> VALUE| {
        // SAFETY: each of these functions takes a frame, and returns a Ruby object.
        protect(|| unsafe { question(handle) }).map(|answer| unsafe { Value::from_raw(answer) })
    };
    let text = |question| {
        RString::from_value(ask(question)?).map_or(Ok(String::new()), |text| to_text(ruby, text))
    };

    let (owner, method) = (
        text(rb_sys::rb_profile_frame_classpath)?,
        text(rb_sys::rb_profile_frame_method_name)?,
    );
    let is_singleton = ask(rb_sys::rb_profile_frame_singleton_method_p)?.to_bool();
    let name = match method_label(&owner, &method, is_singleton) {
        Some(name) => name,
        None => Some(text(rb_sys::rb_profile_frame_label)?)
            .filter(|label| !label.is_empty())
            .unwrap_or(method),
    };
    let first_line = Integer::from_value(ask(rb_sys::rb_profile_frame_first_lineno)?);
    Ok(Func {
        name: name.into(),
        path: text(rb_sys::rb_profile_frame_path)?.into(),
        absolute_path: text(rb_sys::rb_profile_frame_absolute_path)?.into(),
        first_line: first_line.and_then(|line| line.to_i32().ok()).unwrap_or(0),
    })
}

/// None for code that is in no method, whose owner or name is empty.
pub fn method_label(owner: &str, method: &str, is_singleton: bool) -> Option<String> {
    let joint = if is_singleton { '.' } else { '#' };
    let is_method = !owner.is_empty() && !method.is_empty();
    let label = || is_method.then(|| format!("{}{joint}{method}", without_addresses(owner)));
    template_name(owner, method)
        .map(String::from)
        .or_else(label)
}
