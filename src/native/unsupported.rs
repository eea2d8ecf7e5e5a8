//! Stand-ins for platforms that have no native stacks.
//!
//! [`unwind`] runs in a signal handler.

use super::{Caller, Redirect, RubyFrame, Woven};
use crate::stack_table::Func;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

pub fn prepare(_in_interpreter: u64) -> Result<(), String> {
    let (os, arch) = (std::env::consts::OS, std::env::consts::ARCH);
    Err(format!(
        "native stacks need Linux on x86_64 or aarch64 (this is {os} on {arch})"
    ))
}

pub fn refresh() {}

pub fn await_loads() {}

pub fn library_changes() -> u64 {
    0
}

pub fn code_of_library(_address: u64) -> Range<u64> {
    0..0
}

pub fn lookup_hook(real: u64, _before: extern "C" fn()) -> u64 {
    real
}

/// # Safety
///
/// It asks nothing of its caller on this platform.
pub unsafe fn redirect(_all: &[Redirect], _changes: u64) -> Option<usize> {
    Some(0)
}

/// # Safety
///
/// It asks nothing of its caller on this platform.
pub unsafe fn on_stack(_stack: &mut [MaybeUninit<u128>], work: &mut dyn FnMut()) {
    work();
}

pub struct CallSite(());

impl CallSite {
    pub fn here() -> Self {
        Self(())
    }
}

/// # Safety
///
/// It asks nothing of its caller on this platform.
pub unsafe fn each_caller(
    _scratch: &mut Scratch,
    _site: &CallSite,
    _visit: impl FnMut(u64, Caller) -> ControlFlow<()>,
) -> Option<()> {
    None
}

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

    pub fn name_allocating(&mut self, _addresses: &[u64]) -> Vec<(Arc<Func>, i32)> {
        Vec::new()
    }

    pub fn weave(&mut self, ruby: &[RubyFrame], _native: &[u64]) -> Vec<Woven> {
        (0..ruby.len()).map(Woven::Ruby).collect()
    }
}
