//! Unwinds from an ordinary call, with no signal and no fault guard.
//!
//! Runs inside `malloc`, on any thread. Must not lock, allocate, panic or use thread-locals.

use super::walk::Scratch;
use super::{cpu, registry};
use crate::native::Caller;
use framehop::{FrameAddress, Unwinder};
use nix::errno::Errno;
use std::ops::ControlFlow;

const MAX_STEPS: usize = 2000;
/// No system has smaller pages.
const PAGE: u64 = 4096;

/// The registers of a function that is still running.
pub struct CallSite(u64, cpu::Registers);

impl CallSite {
    #[inline(always)]
    pub fn here() -> Self {
        let (pc, registers) = cpu::here();
        Self(pc, registers)
    }
}

/// Shows `visit` the site's own function and then its callers, each by an address in it. The walk
/// ends at any failure. Changes `errno`.
///
/// # Safety
///
/// The function that made `site` must not have returned, and must be on the calling thread.
pub unsafe fn each_caller(
    scratch: &mut Scratch,
    site: &CallSite,
    mut visit: impl FnMut(u64, Caller) -> ControlFlow<()>,
) -> Option<()> {
    let guard = registry::ReadGuard::begin();
    let (snapshot, mut registers) = (guard.snapshot()?, site.1);
    let interpreter = &snapshot.interpreter.library;
    // Wrong unwind tables can lead anywhere, so only pages that follow on from the site's are read.
    let mut readable = registers.sp()..(registers.sp() + 1).next_multiple_of(PAGE);
    let mut read = |at: u64| {
        let is_near = at.saturating_sub(readable.end) < 256 * PAGE;
        while is_near && at >= readable.end && is_readable(readable.end) {
            readable.end += PAGE;
        }
        // SAFETY: the word is aligned, and in this thread's stack or a readable page just past it.
        let word = || unsafe { (at as *const u64).read_volatile() };
        (at & 7 == 0 && readable.contains(&at)).then(word).ok_or(())
    };
    let mut frame = FrameAddress::from_instruction_pointer(site.0);
    for _ in 0..MAX_STEPS {
        let address = frame.address_for_lookup();
        let caller = match snapshot.is_in_a_library(address) {
            true if interpreter.code.contains(&address) => {
                Caller::Interpreter(interpreter.function_start(address)?)
            }
            true => Caller::Library,
            false => Caller::Unknown,
        };
        if visit(address, caller).is_break() {
            break;
        }
        let next = match caller {
            Caller::Unknown => cpu::leave_jit(snapshot, &mut registers, &mut read),
            _ => (snapshot.unwinder)
                .unwind_frame(frame, &mut registers, &mut scratch.0, &mut read)
                .ok()?,
        };
        frame = FrameAddress::from_return_address(next?)?;
    }
    Some(())
}

/// The kernel copies a new signal mask before it looks at what to do with it.
fn is_readable(address: u64) -> bool {
    // SAFETY: -1 is no operation, so the call fails and changes nothing.
    let status = unsafe { libc::syscall(libc::SYS_rt_sigprocmask, -1i64, address, 0u64, 8u64) };
    status == -1 && Errno::last() == Errno::EINVAL
}
