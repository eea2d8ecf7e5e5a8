//! The classes that Ruby sees: one file each. Those under `Native` are private.

mod datum;
mod heap_tracker;
mod interception;
mod memory_tracker;
mod profile;
mod recorder;
mod stack_table;
mod system;
mod threads;

use crate::sampler::{self, Root};
use crate::vm::gc;
use magnus::{
    Class, Error, ExceptionClass, Module, Object, RClass, RModule, Ruby, TypedData, function,
};
use std::borrow::Cow;
use vernier_rs_core::panic::contain;

pub fn define(ruby: &Ruby) -> Result<(), Error> {
    let module = ruby.define_module("VernierRs")?;
    let native = module.define_module("Native")?;
    stack_table::define(ruby, module)?;
    recorder::define(ruby, native)?;
    profile::define(ruby, native)?;
    interception::define(native)?;
    native.define_singleton_method("note_exit", function!(sampler::note_exit, 0))?;
    native.define_singleton_method("wipe_machine_stack", function!(gc::wipe_machine_stack, 0))?;
    system::define(native)?;
    threads::define(native)?;
    heap_tracker::define(ruby, module)?;
    memory_tracker::define(ruby, module)?;

    define_wrapper::<Root>(ruby, native, "Root")?;
    ruby.gc_register_mark_object(ruby.obj_wrap(Root::INSTANCE));
    Ok(())
}

/// Defines the class that wraps `T`, with no allocator.
///
/// magnus finds that class on first use, by calling Ruby, and an interrupt there is `fatal`. So the
/// first use is here.
fn define_wrapper<T: TypedData>(ruby: &Ruby, module: RModule, name: &str) -> Result<RClass, Error> {
    module
        .define_class(name, ruby.class_object())?
        .undef_default_alloc_func();
    Ok(T::class(ruby))
}

/// A `VernierRs::Error`.
pub fn error(ruby: &Ruby, message: impl Into<Cow<'static, str>>) -> Error {
    let module = ruby.class_object().const_get::<_, RModule>("VernierRs");
    let class = module.and_then(|module| module.const_get::<_, ExceptionClass>("Error"));
    Error::new(
        class.unwrap_or_else(|_| ruby.exception_runtime_error()),
        message,
    )
}

/// Runs a method's body. Left to magnus, a panic would raise `fatal`, which ends the program.
fn rescuing_panics<T>(ruby: &Ruby, body: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    contain(body).unwrap_or_else(|message| Err(error(ruby, message.to_string())))
}
