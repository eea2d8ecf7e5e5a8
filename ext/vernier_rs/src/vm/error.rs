//! Makes Ruby's exceptions.

use magnus::{Class, Error, ExceptionClass, Module, RModule, Ruby};
use std::fmt::Display;
use std::io;
use vernier_rs_core::panic::{self, Failure};

/// A `VernierRs::Error`.
pub fn error(ruby: &Ruby, message: impl Display) -> Error {
    exception(ruby, "Error", message)
}

pub fn out_of_memory(ruby: &Ruby) -> Error {
    exception(ruby, "OutOfMemoryError", Failure::OutOfMemory)
}

fn exception(ruby: &Ruby, class_name: &str, message: impl Display) -> Error {
    let module = ruby.class_object().const_get::<_, RModule>("VernierRs");
    let class = module.and_then(|module| module.const_get::<_, ExceptionClass>(class_name));
    let class = class.unwrap_or_else(|_| ruby.exception_runtime_error());
    Error::new(class, message.to_string())
}

/// An error from the system becomes its `Errno` exception.
pub fn io_error(ruby: &Ruby, cause: &io::Error) -> Error {
    match cause.raw_os_error() {
        Some(number) => {
            let exception = ruby.exception_system_call_error().new_instance((number,));
            exception.map_or_else(|failure| failure, Error::from)
        }
        None if cause.kind() == io::ErrorKind::OutOfMemory => out_of_memory(ruby),
        None => Error::new(ruby.exception_io_error(), cause.to_string()),
    }
}

/// Runs a method's body, and turns a panic or a lack of memory into a `VernierRs::Error`. Left to
/// magnus, either would raise `fatal`, which ends the program.
pub fn contain<T>(ruby: &Ruby, body: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    panic::contain(body).unwrap_or_else(|failure| match failure {
        Failure::OutOfMemory => Err(out_of_memory(ruby)),
        Failure::Bug(_) => Err(error(ruby, failure)),
    })
}
