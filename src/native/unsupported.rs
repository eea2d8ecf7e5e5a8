//! Stand-ins for platforms that have no native stacks.
//!
//! [`unwind`] runs in a signal handler.

use super::{RubyFrame, Woven};
use std::ffi::c_void;

pub fn prepare(_in_interpreter: u64) -> Result<(), String> {
    let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
    Err(format!(
        "native stacks need Linux on x86_64 or aarch64 (this is {os} on {arch})"
    ))
}

pub fn refresh() {}

pub struct Scratch(());

impl Scratch {
    pub fn new() -> Box<Self> {
        Box::new(Self(()))
    }
}

/// # Safety
///
/// It asks nothing of its caller on this platform.
pub unsafe fn unwind(
    _scratch: &mut Scratch,
    _ucontext: *mut c_void,
    _read: &mut dyn FnMut(u64) -> Option<u64>,
    _out: &mut [u64],
) -> usize {
    0
}

#[derive(Default)]
pub struct Weaver(());

impl Weaver {
    pub fn new() -> Self {
        Self(())
    }

    pub fn weave(&mut self, ruby: &[RubyFrame], _native: &[u64]) -> Vec<Woven> {
        (0..ruby.len()).map(Woven::Ruby).collect()
    }
}
