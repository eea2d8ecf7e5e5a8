//! Keeps a bug in the profiler from ending the program that it watches.

use crate::memory::OutOfMemory;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Why some work was cut short.
#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    OutOfMemory,
    /// A panic, with its message.
    Bug(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::OutOfMemory => write!(out, "out of memory"),
            Self::Bug(message) => write!(out, "internal error in vernier_rs: {message}"),
        }
    }
}

/// Runs `work`, and turns a panic or a lack of [memory](crate::memory) into an error.
pub fn contain<T>(work: impl FnOnce() -> T) -> Result<T, Failure> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        if payload.is::<OutOfMemory>() {
            return Failure::OutOfMemory;
        }
        let literal = payload.downcast_ref::<&str>().copied();
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        Failure::Bug(literal.or(formatted).unwrap_or("panic").to_owned())
    })
}

/// Locks `mutex` even if an earlier holder panicked: that panic is reported where it was caught.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_its_message_and_leaves_the_mutex_usable() {
        let mutex = Mutex::new(7);
        let outcome = contain(|| {
            let held = lock(&mutex);
            panic!("bad {held}")
        });
        assert_eq!(outcome, Err::<(), _>(Failure::Bug("bad 7".into())));
        assert_eq!(*lock(&mutex), 7);
    }
}
