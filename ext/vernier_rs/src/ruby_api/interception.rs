//! Puts the sampler aside around `trap` and `exec`, and tells autorun when the process is about to go.
//!
//! The first two can leave `SIGPROF` with its default action, which kills, while a tick is on its way. The
//! stand-ins replace the methods where they are, so neither a prepended module nor an alias can
//! tell the difference.

use crate::sampler;
use crate::vm::ractor;
use magnus::rb_sys::{AsRawValue, FromRawValue, protect};
use magnus::value::{Opaque, ReprValue};
use magnus::{Error, Module, Object, RClass, RModule, Ruby, TryConvert, Value, function};
use std::sync::OnceLock;

type Kept = OnceLock<Opaque<Value>>;

static TRAP: Kept = OnceLock::new();
static EXEC: Kept = OnceLock::new();
static EXIT: Kept = OnceLock::new();
static DAEMON: Kept = OnceLock::new();

/// Has `leaving`, for before a call that skips `at_exit`, and `staying`, for if that call comes back.
static OBSERVER: Kept = OnceLock::new();

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("exit_observer=", function!(observe, 1))?;
    native.define_singleton_method("intercept", function!(intercept, 4))
}

fn observe(ruby: &Ruby, observer: Value) {
    ractor::note_main(ruby);
    keep(ruby, &OBSERVER, observer);
}

fn keep(ruby: &Ruby, place: &Kept, value: Value) {
    ruby.gc_register_mark_object(value);
    place.get_or_init(|| value.into());
}

/// Replaces a module's private method, or a singleton class's public one. `builtin` is the `Method`
/// to call, whatever the receiver.
fn intercept(
    ruby: &Ruby,
    owner: Value,
    name: String,
    builtin: Value,
    is_private: bool,
) -> Result<(), Error> {
    let (place, stand_in) = match &*name {
        "trap" => (&TRAP, function!(trap, -1)),
        "exec" => (&EXEC, function!(exec, -1)),
        "daemon" => (&DAEMON, function!(daemon, -1)),
        _ => (&EXIT, function!(exit, -1)),
    };
    keep(ruby, place, builtin);
    if is_private {
        RModule::try_convert(owner)?.define_private_method(&name, stand_in)
    } else {
        RClass::try_convert(owner)?.define_method(name, stand_in)
    }
}

fn trap(ruby: &Ruby, arguments: &[Value]) -> Result<Value, Error> {
    sampler::step_aside(|| call(ruby, &TRAP, arguments))
}

fn exec(ruby: &Ruby, arguments: &[Value]) -> Result<Value, Error> {
    observed(ruby, || {
        sampler::step_aside(|| call(ruby, &EXEC, arguments))
    })
}

fn exit(ruby: &Ruby, arguments: &[Value]) -> Result<Value, Error> {
    observed(ruby, || call(ruby, &EXIT, arguments))
}

fn daemon(ruby: &Ruby, arguments: &[Value]) -> Result<Value, Error> {
    observed(ruby, || call(ruby, &DAEMON, arguments))
}

fn observed(ruby: &Ruby, leave: impl FnOnce() -> Result<Value, Error>) -> Result<Value, Error> {
    let Some(observer) = OBSERVER.get().filter(|_| ractor::is_main(ruby)) else {
        return leave();
    };
    let observer = ruby.get_inner(*observer);
    let was_running: Value = observer.funcall("leaving", ())?;
    let outcome = leave();
    observer
        .funcall::<_, _, Value>("staying", (was_running,))
        .and(outcome)
}

fn call(ruby: &Ruby, builtin: &Kept, arguments: &[Value]) -> Result<Value, Error> {
    let builtin = builtin
        .get()
        .map_or(ruby.qnil().as_value(), |&method| ruby.get_inner(method));
    let block = if ruby.block_given() {
        ruby.block_proc()?.as_value()
    } else {
        ruby.qnil().as_value()
    };
    let (count, first) = (arguments.len() as i32, arguments.as_ptr().cast());
    // SAFETY: a `Value` is a `VALUE`, and the arguments outlive the call. Unlike `Method#call`, this
    // adds no frame to a backtrace.
    let invoke = || unsafe {
        rb_sys::rb_method_call_with_block(count, first, builtin.as_raw(), block.as_raw())
    };
    // SAFETY: the method returned an object.
    protect(invoke).map(|value| unsafe { Value::from_raw(value) })
}
