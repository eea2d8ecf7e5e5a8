//! Names walked frames, and says which must be pinned.

use super::internals::imemo::is_frame;
use super::{VALUE, gc};
use magnus::rb_sys::{FromRawValue, protect};
use magnus::{Error, Integer, RString, Ruby, Value, gc::Marker, value::ReprValue};
use vernier_rs_core::stack_table::{
    Func, Handles, NATIVE_FILE, RawFrame, template_name, without_addresses,
};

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
