//! All that differs between processors.
//!
//! Runs in a signal handler. Must not lock, allocate or panic.

use gimli::{Piece, Reader, ReaderOffset, Register, RegisterRule, UnwindTableRow, Value};
use std::sync::Arc;

pub use arch::*;

pub type Section = Arc<[u8]>;

/// Fixed-size storage, like framehop's `MustNotAllocateDuringUnwind`. That one has room for 192
/// registers a row, and a copy of such a row takes too much of an alternate signal stack.
pub struct SmallStorage;

impl<O: ReaderOffset> gimli::UnwindContextStorage<O> for SmallStorage {
    type Rules = [(Register, RegisterRule<O>); SAVED_REGISTERS];
    type Stack = [UnwindTableRow<O, Self>; 4];
}

impl<R: Reader> gimli::EvaluationStorage<R> for SmallStorage {
    type Stack = [Value; 8];
    type ExpressionStack = [(R, R); 1];
    type Result = [Piece<R>; 1];
}

impl framehop::AllocationPolicy for SmallStorage {
    type GimliUnwindContextStorage<O: ReaderOffset> = Self;
    type GimliEvaluationStorage<R: Reader> = Self;
}

#[cfg(target_arch = "x86_64")]
mod arch {
    use super::{Section, SmallStorage};
    use crate::native::platform::registry::Snapshot;
    use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};
    use std::arch::asm;

    pub type Cache = CacheX86_64<SmallStorage>;
    pub type Registers = UnwindRegsX86_64;
    pub type Unwinder = UnwinderX86_64<Section, SmallStorage>;

    pub const SAVED_REGISTERS: usize = 20;
    const SCANNED_SLOTS: u64 = 32;

    /// The program counter, and the registers that unwinding needs.
    pub fn interrupted(context: &libc::mcontext_t) -> (u64, Registers) {
        let [pc, sp, bp] = [libc::REG_RIP, libc::REG_RSP, libc::REG_RBP]
            .map(|at| context.gregs[at as usize] as u64);
        (pc, Registers::new(pc, sp, bp))
    }

    /// The same, of the function that this is inlined into.
    #[inline(always)]
    pub fn here() -> (u64, Registers) {
        let (pc, sp, bp);
        // SAFETY: the instructions only copy registers. None of the outputs can be one of those.
        unsafe {
            asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") pc, out("rcx") sp, out("rdx") bp, options(nomem, nostack, preserves_flags));
        }
        (pc, Registers::new(pc, sp, bp))
    }

    /// Steps out of generated code, and gives the return address.
    ///
    /// YJIT keeps no frame pointer, so this looks for the address. The stack is aligned to 16 bytes
    /// at a call, which rules out every other word. A saved register may point to the start of a
    /// function, which a return address doesn't.
    pub fn leave_jit(
        snapshot: &Snapshot,
        registers: &mut Registers,
        read: &mut impl FnMut(u64) -> Result<u64, ()>,
    ) -> Option<u64> {
        let interpreter = &snapshot.interpreter.library;
        for step in 0..SCANNED_SLOTS {
            let slot = (registers.sp() | 8).checked_add(step * 16)?;
            let word = read(slot).ok()?;
            if interpreter.code.contains(&word) && interpreter.function_start(word) != Some(word) {
                // Code that does keep a frame pointer saved its caller's next to the address.
                let has_frame = registers.bp() == slot - 8;
                let bp = if has_frame {
                    read(slot - 8).ok()?
                } else {
                    registers.bp()
                };
                *registers = Registers::new(word, slot.checked_add(8)?, bp);
                return Some(word);
            }
        }
        None
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use super::{Section, SmallStorage};
    use crate::native::platform::registry::Snapshot;
    use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};
    use std::arch::asm;

    pub type Cache = CacheAarch64<SmallStorage>;
    pub type Registers = UnwindRegsAarch64;
    pub type Unwinder = UnwinderAarch64<Section, SmallStorage>;

    pub const SAVED_REGISTERS: usize = 28;
    /// Pointer authentication signs a return address in the bits above these.
    const ADDRESS_BITS: PtrAuthMask = PtrAuthMask(u64::MAX >> 16);

    /// The program counter, and the registers that unwinding needs.
    pub fn interrupted(context: &libc::mcontext_t) -> (u64, Registers) {
        let (fp, lr) = (context.regs[29], context.regs[30]);
        (
            context.pc,
            Registers::new_with_ptr_auth_mask(ADDRESS_BITS, lr, context.sp, fp),
        )
    }

    /// The same, of the function that this is inlined into.
    #[inline(always)]
    pub fn here() -> (u64, Registers) {
        let (pc, sp, fp, lr);
        // SAFETY: the instructions only copy registers. None of the outputs can be one of those.
        unsafe {
            asm!("adr x0, .", "mov x1, sp", "mov x2, x29", "mov x3, x30",
                out("x0") pc, out("x1") sp, out("x2") fp, out("x3") lr,
                options(nomem, nostack, preserves_flags));
        }
        (
            pc,
            Registers::new_with_ptr_auth_mask(ADDRESS_BITS, lr, sp, fp),
        )
    }

    /// Steps out of generated code, which keeps a frame pointer, and gives the return address.
    pub fn leave_jit(
        _snapshot: &Snapshot,
        registers: &mut Registers,
        read: &mut impl FnMut(u64) -> Result<u64, ()>,
    ) -> Option<u64> {
        let record = registers.fp();
        let sp = record.checked_add(16).filter(|&sp| sp > registers.sp())?;
        let (fp, lr) = (read(record).ok()?, read(record + 8).ok()?);
        *registers = Registers::new_with_ptr_auth_mask(ADDRESS_BITS, lr, sp, fp);
        Some(registers.lr())
    }
}
