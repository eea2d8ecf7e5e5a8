//! Asks about any object on the heap, even one that Ruby code can't see.

use super::VALUE;
use super::internals::objspace::memsize_of;
use super::text::to_text;
use magnus::rb_sys::{AsRawValue, FromRawValue, protect};
use magnus::{Error, RClass, RString, Ruby, TryConvert, Value};
use rb_sys::ruby_value_type::{RUBY_T_ICLASS, RUBY_T_IMEMO, RUBY_T_NODE, RUBY_T_ZOMBIE};
use std::ffi::CStr;
use std::sync::Arc;

/// An object's class, past any singleton class, and its size as `ObjectSpace.memsize_of` gives it.
/// The class of one of the VM's own objects is zero, which is `false`. The size is zero unless the
/// Ruby is known.
///
/// # Safety
///
/// The object must be alive and fully built. The caller must hold its Ractor's GVL, and no lock: an
/// extension's size function may do anything.
pub unsafe fn measure(object: VALUE) -> (VALUE, u64) {
    // SAFETY: the object is alive and fully built, and the caller holds its GVL and no lock.
    unsafe { (class_of(object), memsize_of(object).unwrap_or(0)) }
}

/// The class of [`measure`].
///
/// # Safety
///
/// The object must be alive and fully built.
#[inline]
pub unsafe fn class_of(object: VALUE) -> VALUE {
    // SAFETY: the object is alive and built. Only these types keep something else in the class
    // field.
    unsafe {
        let is_internal = matches!(
            rb_sys::RB_TYPE(object),
            RUBY_T_IMEMO | RUBY_T_ICLASS | RUBY_T_NODE | RUBY_T_ZOMBIE
        ) || (*(object as *const rb_sys::RBasic)).klass == 0;
        if is_internal {
            0
        } else {
            rb_sys::rb_obj_class(object)
        }
    }
}

/// The name of a class from [`measure`].
pub fn class_name(ruby: &Ruby, class: Value) -> Result<Arc<str>, Error> {
    let Some(class) = RClass::from_value(class) else {
        return Ok("(internal)".into());
    };
    // SAFETY: the GVL is held and the argument is a class. The call returns an object.
    let path = protect(|| unsafe { rb_sys::rb_class_path(class.as_raw()) })
        .map(|path| unsafe { Value::from_raw(path) })?;
    Ok(to_text(ruby, RString::try_convert(path)?)?.into())
}

/// The data of `object`, if its type has that name. Signal-safe.
///
/// # Safety
///
/// `object` must be alive, and not being moved.
#[inline]
pub unsafe fn typed_data<T>(object: VALUE, name: &CStr) -> Option<*const T> {
    // SAFETY: the object is alive and in place, and only typed data has a name.
    unsafe {
        data_type_name(object).filter(|&own| own == name)?;
        Some(rb_sys::RTYPEDDATA_GET_DATA(object).cast_const().cast::<T>())
            .filter(|data| !data.is_null())
    }
}

/// The name of an object's C type, if it has one. As unsafe as [`typed_data`].
#[inline]
pub unsafe fn data_type_name(object: VALUE) -> Option<&'static CStr> {
    // SAFETY: the object is alive, and each step reads only what the one before found it to have.
    unsafe {
        let is_typed = rb_sys::RB_TYPE_P(object, rb_sys::ruby_value_type::RUBY_T_DATA)
            && rb_sys::RTYPEDDATA_P(object);
        let name = is_typed.then(|| (*rb_sys::RTYPEDDATA_TYPE(object)).wrap_struct_name);
        name.filter(|name| !name.is_null())
            .map(|name| CStr::from_ptr(name))
    }
}

/// A String's text, without calling Ruby. None for anything else.
///
/// # Safety
///
/// `string` must be alive.
pub unsafe fn text_of(string: VALUE) -> Option<String> {
    // SAFETY: the string is alive, and nothing calls Ruby while its bytes are borrowed.
    unsafe {
        Some(
            String::from_utf8_lossy(RString::from_value(Value::from_raw(string))?.as_slice())
                .into(),
        )
    }
}
