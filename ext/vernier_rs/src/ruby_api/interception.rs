//! Puts the sampler aside around `trap` and `exec`.
//!
//! Either can leave `SIGPROF` with its default action, which kills, while a tick is on its way. The
//! stand-ins replace the methods where they are, so neither a prepended module nor an alias can
//! tell the difference.

use crate::sampler;
use magnus::rb_sys::{AsRawValue, FromRawValue, protect};
use magnus::value::{Opaque, ReprValue};
use magnus::{Error, Module, Object, RClass, RModule, Ruby, TryConvert, Value, function};
use std::sync::OnceLock;

static TRAP: OnceLock<Opaque<Value>> = OnceLock::new();
static EXEC: OnceLock<Opaque<Value>> = OnceLock::new();

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("intercept", function!(intercept, 4))
}

/// Replaces a module's private method, or a singleton class's public one. `builtin` is the `Method`
/// to call, whatever the receiver.
fn intercept(ruby: &Ruby, owner: Value, name: String, builtin: Value, is_private: bool) -> Result<(), Error> {
    let is_trap = name == "trap";
    ruby.gc_register_mark_object(builtin);
    (if is_trap { &TRAP } else { &EXEC }).get_or_init(|| builtin.into());
    let stand_in = if is_trap { function!(trap, -1) } else { function!(exec, -1) };
    if is_private {
        RModule::try_convert(owner)?.define_private_method(&name, stand_in)
    } else {
        RClass::try_convert(owner)?.define_method(name, stand_in)
    }
}

fn trap(ruby: &Ruby, arguments: &[Value]) -> Result<Value, Error> {
    call(ruby, &TRAP, arguments)
}

fn exec(ruby: &Ruby, arguments: &[Value]) -> Result<Value, Error> {
    call(ruby, &EXEC, arguments)
}

fn call(ruby: &Ruby, builtin: &OnceLock<Opaque<Value>>, arguments: &[Value]) -> Result<Value, Error> {
    let builtin = builtin.get().map_or(ruby.qnil().as_value(), |&method| ruby.get_inner(method));
    let block = if ruby.block_given() { ruby.block_proc()?.as_value() } else { ruby.qnil().as_value() };
    let (count, first) = (arguments.len() as i32, arguments.as_ptr().cast());
    // SAFETY: a `Value` is a `VALUE`, and the arguments outlive the call. Unlike `Method#call`, this
    // adds no frame to a backtrace.
    let invoke =
        || unsafe { rb_sys::rb_method_call_with_block(count, first, builtin.as_raw(), block.as_raw()) };
    // SAFETY: the method returned an object.
    sampler::step_aside(|| protect(invoke)).map(|value| unsafe { Value::from_raw(value) })
}
