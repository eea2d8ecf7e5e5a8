//! Bindings only: one file or folder for each class. `VernierRs::Native` is private, and has the
//! functions with which the gem's own Ruby works on those classes.

mod collector;
mod datum;
mod heap_tracker;
mod memory_tracker;
mod native;
mod result;
mod stack_table;

use crate::process::Root;
use crate::vm::{contain, error, nogvl};
use magnus::{Class, Error, Module, RClass, RModule, Ruby, TypedData};
use std::fmt::Display;
use vernier_rs_core::report::printable;

pub fn define(ruby: &Ruby) -> Result<(), Error> {
    let module = ruby.define_module("VernierRs")?;
    let native = module.define_module("Native")?;
    define_class::<Root>(ruby, native, "Root")?;
    stack_table::define(ruby, module)?;
    collector::define(ruby, module, native)?;
    result::define(ruby, module, native)?;
    heap_tracker::define(ruby, module)?;
    memory_tracker::define(ruby, module, native)?;
    native::define(native)
}

/// A binding of arity -1, made by magnus's `function` or `method`.
///
/// C code passes null for no arguments, as `fork` does to `_fork`, and magnus would make a slice of
/// that pointer.
macro_rules! variadic {
    ($bind:ident, $function:path) => {{
        unsafe extern "C" fn binding(argc: i32, argv: *const Value, receiver: Value) -> Value {
            let argv = if argc == 0 { [].as_ptr() } else { argv };
            let bound = $bind!($function, -1);
            // SAFETY: the arguments are Ruby's own, or an empty array in place of none.
            unsafe { bound(argc, argv, receiver) }
        }
        binding as unsafe extern "C" fn(i32, *const Value, Value) -> Value
    }};
}
use variadic;

/// Defines the class that wraps `T`, with no allocator.
///
/// magnus looks that class up on first use, by calling Ruby, and an interrupt there is `fatal`. So
/// the first use is here.
fn define_class<T: TypedData>(ruby: &Ruby, module: RModule, name: &str) -> Result<RClass, Error> {
    module
        .define_class(name, ruby.class_object())?
        .undef_default_alloc_func();
    Ok(T::class(ruby))
}

/// Runs `work` while other threads go on. Its error becomes a `VernierRs::Error` of one line.
fn without_gvl<T: Send, E: Display + Send>(
    ruby: &Ruby,
    work: impl FnOnce() -> Result<T, E> + Send,
) -> Result<T, Error> {
    contain(ruby, || {
        nogvl::run(ruby, work)?.map_err(|cause| error(ruby, printable(&cause.to_string())))
    })
}
