//! Turns a signal's context into addresses.
//!
//! Runs in a signal handler, on a small alternate stack. Must not lock, allocate, panic or touch
//! thread-local storage.

use super::{cpu, registry};
use crate::native::BOUNDARY;
use framehop::{FrameAddress, Unwinder};
use std::ffi::c_void;

const MAX_STEPS: usize = 2000;
/// A function may keep data this far below the stack pointer.
const RED_ZONE: u64 = 128;
const MAX_STACK_BYTES: u64 = 8 << 20;
/// If the interpreter's loop has no symbol, its frames past this depth are taken for the loop.
const FALLBACK_DEPTH: usize = 32;

/// The unwinder's cache. Each handler that may run at the same time needs its own.
pub struct Scratch(pub(super) cpu::Cache);

impl Scratch {
    pub fn new() -> Box<Self> {
        Box::new(Self(cpu::Cache::new_in()))
    }
}

/// Writes the interrupted stack to `out`, leaf first, and returns its length. Signal-safe.
///
/// A caller's address is that of the last byte of its call. Frames that run Ruby code become a
/// [`BOUNDARY`], and after the first of those the interpreter's other frames are left out. `read`
/// loads a word of the stack, or fails. Any failure ends the walk with what it has.
///
/// # Safety
///
/// `ucontext` must be null or point to a `ucontext_t`, as a handler's third argument does.
pub unsafe fn unwind(
    scratch: &mut Scratch,
    ucontext: *mut c_void,
    read: &mut dyn FnMut(u64) -> Option<u64>,
    out: &mut [u64],
) -> usize {
    let guard = registry::ReadGuard::begin();
    let Some(snapshot) = guard.snapshot().filter(|_| !ucontext.is_null()) else {
        return 0;
    };
    // SAFETY: `ucontext` isn't null, so by the caller's promise it points to a `ucontext_t`.
    let (pc, mut registers) =
        cpu::interrupted(unsafe { &(*ucontext.cast::<libc::ucontext_t>()).uc_mcontext });
    let stack =
        registers.sp().saturating_sub(RED_ZONE)..registers.sp().saturating_add(MAX_STACK_BYTES);
    // framehop subtracts from the stack pointer without checking.
    if stack.start == 0 {
        return 0;
    }
    let mut read = |at: u64| {
        if at & 7 == 0 && stack.contains(&at) {
            read(at).ok_or(())
        } else {
            Err(())
        }
    };

    let interpreter = &snapshot.interpreter;
    let mut frame = FrameAddress::from_instruction_pointer(pc);
    let (mut length, mut in_leaf, mut after_boundary) = (0, true, false);
    for step in 0..MAX_STEPS {
        let Some(slot) = out.get_mut(length) else {
            break;
        };
        let address = frame.address_for_lookup();
        let is_jit = !snapshot.is_in_a_library(address);
        let is_own = interpreter.library.code.contains(&address);
        let may_be_loop = || match interpreter.loops.as_slice() {
            [] => step >= FALLBACK_DEPTH || !in_leaf,
            loops => loops.iter().any(|range| range.contains(&address)),
        };
        if is_jit || (is_own && may_be_loop()) {
            *slot = BOUNDARY;
            length += usize::from(!after_boundary);
            (in_leaf, after_boundary) = (false, true);
        } else if in_leaf || !is_own {
            *slot = address;
            length += 1;
            after_boundary = false;
        }

        let caller = if is_jit {
            cpu::leave_jit(snapshot, &mut registers, &mut read)
        } else {
            snapshot
                .unwinder
                .unwind_frame(frame, &mut registers, &mut scratch.0, &mut read)
                .ok()
                .flatten()
        };
        let Some(caller) = caller.and_then(FrameAddress::from_return_address) else {
            break;
        };
        frame = caller;
    }
    length
}
