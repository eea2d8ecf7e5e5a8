//! Keeps a bug in the profiler from ending the program that it watches.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Runs `work`, and turns a panic into its message.
pub fn contain<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|payload| {
        let literal = payload.downcast_ref::<&str>().copied();
        let formatted = payload.downcast_ref::<String>().map(String::as_str);
        literal.or(formatted).unwrap_or("panic").to_owned()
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
        assert_eq!(outcome, Err::<(), _>("bad 7".to_owned()));
        assert_eq!(*lock(&mutex), 7);
    }
}
