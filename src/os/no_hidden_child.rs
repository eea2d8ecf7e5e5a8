//! Stands in for `hidden_child.rs`, where there is no `clone`.

use std::io;
use std::marker::PhantomData;
use std::process::ExitStatus;

pub struct HiddenChild<'a>(std::convert::Infallible, PhantomData<&'a ()>);

/// # Safety
///
/// It runs nothing.
pub unsafe fn run<T>(
    _: impl FnMut() -> Vec<u8>,
    _: impl FnOnce(&mut HiddenChild) -> T,
) -> io::Result<T> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "it needs Linux"))
}

impl HiddenChild<'_> {
    pub fn wait(&mut self, _: u16) -> io::Result<Option<(ExitStatus, Vec<u8>)>> {
        match self.0 {}
    }
}
