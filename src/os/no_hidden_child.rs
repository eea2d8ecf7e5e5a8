//! Stands in for `hidden_child.rs`, where that doesn't build.

use std::io;
use std::process::ExitStatus;

pub enum HiddenChild {}

impl HiddenChild {
    /// # Safety
    ///
    /// Nothing is required, since the work never runs.
    pub unsafe fn spawn(_: impl FnMut() -> Vec<u8>, _: u32) -> io::Result<Self> {
        Err(io::Error::other("it needs Linux, on x86-64 or arm64"))
    }

    pub fn wait(&mut self, _: u16) -> io::Result<Option<(ExitStatus, Vec<u8>)>> {
        match *self {}
    }
}
