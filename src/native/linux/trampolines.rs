//! Calls that Rust can't write: on another stack, and on behalf of the caller.

use std::arch::{asm, naked_asm};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

/// Runs `work` with `stack` as its machine stack, so that it can't overflow the caller's.
///
/// # Safety
///
/// The stack must be deep enough for `work`, and for any signal handler that may run meanwhile.
pub unsafe fn on_stack(stack: &mut [MaybeUninit<u128>], mut work: &mut dyn FnMut()) {
    extern "C" fn call(work: &mut &mut dyn FnMut()) {
        work();
    }
    let top = stack.as_mut_ptr_range().end;
    // SAFETY: `top` is aligned to 16 bytes. The old stack pointer waits in a register that the
    // callee preserves, and `call` can't unwind.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov r12, rsp", "mov rsp, rsi", "call {call}", "mov rsp, r12",
            call = sym call, in("rdi") &raw mut work, in("rsi") top, out("r12") _, clobber_abi("C"));
        #[cfg(target_arch = "aarch64")]
        asm!("mov x20, sp", "mov sp, x1", "bl {call}", "mov sp, x20",
            call = sym call, in("x0") &raw mut work, in("x1") top, out("x20") _, clobber_abi("C"));
    }
}

static REAL_LOOKUP: AtomicU64 = AtomicU64::new(0);
static BEFORE_LOOKUP: AtomicUsize = AtomicUsize::new(0);

/// The address of a stand-in for `dlsym`, which calls `before` and then jumps to `real`. `dlsym`
/// answers by who calls it, and a jump keeps that as it was.
pub fn lookup_hook(real: u64, before: extern "C" fn()) -> u64 {
    REAL_LOOKUP.store(real, SeqCst);
    BEFORE_LOOKUP.store(before as usize, SeqCst);
    look_up as *const () as u64
}

/// Calls the callback, and returns where to jump.
extern "C" fn prepare_lookup() -> u64 {
    // SAFETY: `lookup_hook` stored such a function, before it gave out the hook's address.
    let before: extern "C" fn() = unsafe { std::mem::transmute(BEFORE_LOOKUP.load(SeqCst)) };
    before();
    REAL_LOOKUP.load(SeqCst)
}

// SAFETY: both arguments and the return address are saved, and the stack is aligned for the call.
#[unsafe(naked)]
extern "C" fn look_up() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!("push rdi", "push rsi", "push rsi", "call {0}", "pop rsi", "pop rsi", "pop rdi",
        "jmp rax", sym prepare_lookup);
    #[cfg(target_arch = "aarch64")]
    naked_asm!("stp x29, x30, [sp, #-32]!", "stp x0, x1, [sp, #16]", "bl {0}", "mov x16, x0",
        "ldp x0, x1, [sp, #16]", "ldp x29, x30, [sp], #32", "br x16", sym prepare_lookup);
}
