//! Turns a lack of memory into an error, where Rust would abort the process.
//!
//! A collection whose size follows a profile or an input grows through [`Grow`] or the functions
//! here. If the system refuses, they unwind to the nearest [`crate::panic::contain`], so that code
//! between the two needs no error type of its own. Every other allocation is small, and falls back
//! on the [`EmergencyReserve`]. Growth fails for as long as that reserve can't be refilled.

mod pages;
mod reserve;

pub use pages::OwnPages;
pub use reserve::EmergencyReserve;

use std::collections::{HashMap, HashSet, TryReserveError, VecDeque};
use std::hash::{BuildHasher, Hash};
use std::io;

/// A thread's stack, and what the runtime allocates as it starts, which aborts if it fails.
pub const THREAD_MEMORY: usize = 4 << 20;

/// The payload of an unwind for lack of memory.
pub struct OutOfMemory;

/// A collection that can reserve without aborting.
pub trait Grow {
    /// How many more elements fit as it is.
    fn spare(&self) -> usize;

    fn try_grow(&mut self, additional: usize) -> Result<(), TryReserveError>;

    /// Reserves room for `additional` more elements, or unwinds with the elements unchanged.
    #[inline]
    fn make_room(&mut self, additional: usize) {
        if self.spare() < additional && self.try_grow(additional).is_err() {
            fail();
        }
        check();
    }
}

macro_rules! impl_grow {
    ($([$($parameters:tt)*] $collection:ty),*) => {$(
        impl<$($parameters)*> Grow for $collection {
            #[inline]
            fn spare(&self) -> usize {
                self.capacity() - self.len()
            }

            #[cold]
            fn try_grow(&mut self, additional: usize) -> Result<(), TryReserveError> {
                self.try_reserve(additional)
            }
        }
    )*};
}

impl_grow!(
    [] String,
    [T] Vec<T>,
    [T] VecDeque<T>,
    [K: Eq + Hash, V, S: BuildHasher] HashMap<K, V, S>,
    [T: Eq + Hash, S: BuildHasher] HashSet<T, S>
);

/// Unwinds if the emergency reserve has been drawn on, and can't be refilled. A loop that keeps
/// many small allocations calls this, unless it grows a collection too.
#[inline]
pub fn check() {
    if !reserve::is_full() && !reserve::refill() {
        fail();
    }
}

/// Unwinds unless `bytes` more could be allocated now. It goes before code that can't reserve, such
/// as another crate's, with an upper estimate of what that code needs.
pub fn require(bytes: usize) {
    check();
    if !reserve::is_available(bytes) {
        fail();
    }
}

#[inline]
pub fn push<T>(list: &mut Vec<T>, item: T) {
    list.make_room(1);
    list.push(item);
}

pub fn extend<T>(list: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    let items = items.into_iter();
    list.make_room(items.size_hint().0);
    items.for_each(|item| push(list, item));
}

pub fn collect<T>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut list = Vec::new();
    extend(&mut list, items);
    list
}

/// Like `vec![value; length]`.
pub fn filled<T: Clone>(value: T, length: usize) -> Vec<T> {
    let mut list = Vec::new();
    list.make_room(length);
    list.resize(length, value);
    list
}

/// Bytes that are written to memory.
#[derive(Default)]
pub struct Buffer(pub Vec<u8>);

impl io::Write for Buffer {
    /// Returns its error, since an encoder may write as it is dropped, when it must not unwind.
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.try_reserve(bytes.len())?;
        self.0.extend_from_slice(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Unlike `panic!`, this prints nothing.
#[cold]
fn fail() -> ! {
    std::panic::resume_unwind(Box::new(OutOfMemory))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::panic::{Failure, contain};

    /// More than any machine's address space.
    const TOO_MUCH: usize = 1 << 62;

    #[test]
    fn growth_that_is_refused_is_an_error_and_keeps_the_elements() {
        let mut list = collect(0..3u8);
        let outcome = contain(|| list.make_room(TOO_MUCH));
        assert_eq!(outcome, Err(Failure::OutOfMemory));
        assert_eq!(list, [0, 1, 2]);
    }

    #[test]
    fn a_requirement_is_refused_only_if_it_cannot_be_met() {
        assert_eq!(contain(|| require(64 << 20)), Ok(()));
        assert_eq!(contain(|| require(TOO_MUCH)), Err(Failure::OutOfMemory));
    }
}
