//! Reads objects and frames without allocating one, raising or calling a method.
//!
//! Some settings of the VM make these functions crash without a current Ruby thread. So a thread
//! that isn't Ruby's may use them only in a hidden child.
//!
//! Every function needs its object alive, and nothing to move or change the object meanwhile.

use super::VALUE;
use super::frames::{is_frame, method_label};
use super::internals::imemo::{self, ImemoType};
use super::internals::objspace;
use super::object::text_of;
use rb_sys::ruby_value_type::*;
use rb_sys::{ID, RB_TYPE_P};
use vernier_rs_core::stack_table::C_FUNCTION_FILE;

/// Whether the VM may be asked for a symbol's name. Once a second Ractor has started, that takes a
/// lock, which only one of its own threads can.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Symbols {
    Named,
    Unnamed,
}

/// A frame's name, as a profile has it, and its path.
pub unsafe fn method(handle: VALUE, symbols: Symbols) -> (String, String) {
    // SAFETY: the handle is alive and in place. Each call returns a string that is there already,
    // except for a C method's path, which isn't asked for.
    unsafe {
        if !is_frame(handle) {
            return ("(unknown)".into(), String::new());
        }
        let is_entry = imemo::imemo_type_p(handle, ImemoType::Ment);
        let is_c = is_entry && imemo::cfunc_address(handle).is_some();
        let name = match is_c && symbols == Symbols::Unnamed {
            true => Some("(C method)".into()),
            false => text_of(rb_sys::rb_profile_frame_method_name(handle)),
        };
        let (owner, is_singleton) = is_entry
            .then(|| owner(handle))
            .flatten()
            .unwrap_or_default();
        let label = || text_of(rb_sys::rb_profile_frame_label(handle));
        let name = name.unwrap_or_default();
        let name = (method_label(&owner, &name, is_singleton).or_else(label)).unwrap_or(name);
        let path = match is_c {
            true => Some(C_FUNCTION_FILE.into()),
            false => text_of(rb_sys::rb_profile_frame_absolute_path(handle))
                .or_else(|| text_of(rb_sys::rb_profile_frame_path(handle))),
        };
        (name, path.unwrap_or_default())
    }
}

/// What `rb_profile_frame_classpath` gives for a method entry, and whether it is a singleton method.
unsafe fn owner(entry: VALUE) -> Option<(String, bool)> {
    // SAFETY: the entry is alive, and only a singleton class is asked for its object.
    unsafe {
        let class = Some(imemo::defined_class(entry)).filter(|&class| rb_sys::TEST(class))?;
        if RB_TYPE_P(class, RUBY_T_ICLASS) {
            return Some((
                module_name((*(class as *const rb_sys::RBasic)).klass),
                false,
            ));
        } else if !rb_sys::TEST(rb_sys::rb_profile_frame_singleton_method_p(entry)) {
            return Some((module_name(class), false));
        }
        let object = rb_sys::rb_class_attached_object(class);
        let name = is_module(object).then(|| module_name(object));
        Some((name.unwrap_or_else(|| instance_name(object)), true))
    }
}

unsafe fn is_module(object: VALUE) -> bool {
    // SAFETY: the object is alive and in place.
    unsafe { RB_TYPE_P(object, RUBY_T_CLASS) || RB_TYPE_P(object, RUBY_T_MODULE) }
}

unsafe fn module_name(module: VALUE) -> String {
    // SAFETY: the module is alive and in place.
    unsafe {
        let is_class = RB_TYPE_P(module, RUBY_T_CLASS);
        let anonymous = if is_class { "#<Class>" } else { "#<Module>" };
        text_of(rb_sys::rb_class_path_cached(module)).unwrap_or_else(|| anonymous.into())
    }
}

unsafe fn instance_name(object: VALUE) -> String {
    // SAFETY: the object is alive, and Ruby code has had it, so it has a class.
    unsafe { format!("#<{}>", module_name(rb_sys::rb_obj_class(object))) }
}

/// What `to_s` gives for plain data. Any other object is named by its class, and nil is None.
pub unsafe fn text(value: VALUE, symbols: Symbols) -> Option<String> {
    // SAFETY: the value is alive and in place, and each function gets the type that it is for.
    unsafe {
        Some(match rb_sys::RB_TYPE(value) {
            RUBY_T_NIL => return None,
            RUBY_T_STRING => return text_of(value),
            RUBY_T_SYMBOL if symbols == Symbols::Named => {
                return text_of(rb_sys::rb_sym2str(value));
            }
            RUBY_T_FIXNUM => rb_sys::FIX2LONG(value).to_string(),
            RUBY_T_FLOAT => format!("{:?}", rb_sys::rb_float_value(value)),
            RUBY_T_TRUE | RUBY_T_FALSE => rb_sys::TEST(value).to_string(),
            RUBY_T_CLASS | RUBY_T_MODULE => module_name(value),
            _ => instance_name(value),
        })
    }
}

/// An instance variable that is neither nil nor false. Those of any but a plain object are behind
/// the VM's lock, and aren't read.
pub unsafe fn variable(object: VALUE, name: ID) -> Option<VALUE> {
    // SAFETY: the object is alive and in place.
    let value =
        unsafe { RB_TYPE_P(object, RUBY_T_OBJECT).then(|| rb_sys::rb_ivar_get(object, name)) };
    value.filter(|&value| rb_sys::TEST(value))
}

/// None unless `array` is an Array with a true value at that index.
pub unsafe fn element(array: VALUE, index: usize) -> Option<VALUE> {
    // SAFETY: the object is alive and unchanging, and its type and the index are checked.
    unsafe {
        let has_it = RB_TYPE_P(array, RUBY_T_ARRAY) && (index as i64) < rb_sys::RARRAY_LEN(array);
        let value = has_it.then(|| rb_sys::RARRAY_AREF(array, index as isize));
        value.filter(|&value| rb_sys::TEST(value))
    }
}

/// A Hash's keys and values. Anything else has none.
pub unsafe fn entries(hash: VALUE) -> Vec<(VALUE, VALUE)> {
    // SAFETY: the object is alive and unchanging, and its type is checked.
    unsafe {
        match RB_TYPE_P(hash, RUBY_T_HASH) {
            true => objspace::hash_entries(hash),
            false => Vec::new(),
        }
    }
}
