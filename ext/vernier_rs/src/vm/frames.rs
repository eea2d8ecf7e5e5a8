//! Tells what a walked frame is, and names it.

use super::{VALUE, gc};
use magnus::rb_sys::{FromRawValue, protect};
use magnus::{Error, Integer, RString, Ruby, Value, gc::Marker, value::ReprValue};
use vernier_rs_core::stack_table::{Func, Handles, NATIVE_FILE, RawFrame};

/// Kinds of internal object. CRuby's headers don't publish them; these are the same from 3.3 to 4.0.
#[derive(Clone, Copy)]
pub enum Internal {
    SpecialVariables = 2,
    MethodEntry = 6,
    Instructions = 7,
}

/// The address of the function behind a method, if it is written in C. It is for comparing, and never
/// called or read. Signal-safe.
///
/// # Safety
///
/// `entry` must be a method entry that is alive.
#[inline]
pub unsafe fn c_function(entry: VALUE) -> Option<u64> {
    const WRITTEN_IN_C: u64 = 1;
    // From 3.3 to 4.0, an entry's third word is its definition. That has its kind, and then the function.
    // SAFETY: both structs are longer than that.
    unsafe {
        let definition = (entry as *const *const u64).add(2).read();
        (!definition.is_null() && definition.read() & 0xf == WRITTEN_IN_C)
            .then(|| definition.add(1).read())
    }
}

/// Whether `handle` is an instruction sequence or a method entry. The VM aborts on anything else.
///
/// # Safety
///
/// As for [`is_a`].
#[inline]
pub unsafe fn is_frame(handle: VALUE) -> bool {
    // SAFETY: as the caller promised.
    unsafe { is_a(handle, Internal::MethodEntry) || is_a(handle, Internal::Instructions) }
}

/// # Safety
///
/// If `word` is aligned and not null, it must be readable.
#[inline]
pub unsafe fn is_a(word: VALUE, kind: Internal) -> bool {
    const SHIFT: u32 = rb_sys::ruby_fl_ushift::RUBY_FL_USHIFT as u32;
    const MASK: VALUE = rb_sys::RUBY_T_MASK as VALUE | 0xf << SHIFT;
    let wanted = rb_sys::RUBY_T_IMEMO as VALUE | (kind as VALUE) << SHIFT;
    // SAFETY: as the caller promised. Every object begins with its flags.
    word != 0
        && word.is_multiple_of(8)
        && unsafe { (word as *const VALUE).read_volatile() } & MASK == wanted
}

/// The frames of a table that this marking must pin. A minor collection neither frees nor moves old ones.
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
    let name = if let Some(name) = template_name(&owner, &method) {
        name.into()
    } else if !owner.is_empty() && !method.is_empty() {
        let is_singleton = ask(rb_sys::rb_profile_frame_singleton_method_p)?.to_bool();
        format!("{owner}{}{method}", if is_singleton { '.' } else { '#' })
    } else {
        Some(text(rb_sys::rb_profile_frame_label)?)
            .filter(|label| !label.is_empty())
            .unwrap_or(method)
    };
    let first_line = Integer::from_value(ask(rb_sys::rb_profile_frame_first_lineno)?);
    Ok(Func {
        name: name.into(),
        path: text(rb_sys::rb_profile_frame_path)?.into(),
        absolute_path: text(rb_sys::rb_profile_frame_absolute_path)?.into(),
        first_line: first_line.and_then(|line| line.to_i32().ok()).unwrap_or(0),
    })
}

/// Rails compiles a template to a method such as `_app_views_a_html_erb___183_890`, of a class with no
/// name. The numbers and the class's address differ in each process, and would keep their samples apart.
fn template_name<'a>(owner: &str, method: &'a str) -> Option<&'a str> {
    let (name, numbers) = method.rsplit_once("__")?;
    let is_number = |part: &str| part.parse::<u64>().is_ok();
    let has_numbers = numbers
        .split_once('_')
        .is_some_and(|(hash, id)| is_number(hash) && is_number(id));
    (owner.starts_with("#<") && name.starts_with('_') && has_numbers)
        .then(|| name.trim_end_matches('_'))
}
