//! The stand-ins for `malloc`, `mmap` and their kin.
//!
//! They run on any thread, under any lock of the program's, and until the process ends. They must
//! not lock, allocate, panic or use thread-locals.
//!
//! An allocation is noted after the real call, and a free before it, so that no other thread can
//! have the address meanwhile.

use super::sample::{forget_block, forget_mapping, note_block, note_mapping};
use libc::{c_char, c_int, off_t};
use vernier_rs_core::record::RelaxedU64;

pub struct Hook {
    pub name: &'static str,
    pub address: u64,
    /// The function that the hook stands for. Set before any library is given the hook.
    pub real: &'static RelaxedU64,
}

/// Each hook's body gets the real function under the first name.
macro_rules! hooks {
    ($real:ident; $(fn $name:ident($($argument:ident: $kind:ty),*) -> $result:ty $body:block)*) => {
        vec![$({
            static REAL: RelaxedU64 = RelaxedU64::new(0);
            // `operator new` throws through its hook, which has nothing to drop.
            unsafe extern "C-unwind" fn hook($($argument: $kind),*) -> $result {
                type Real = extern "C-unwind" fn($($kind),*) -> $result;
                // SAFETY: this is the function of the hook's name, which has the hook's signature.
                // It gets the caller's own arguments, so the call is as sound as the caller's was.
                let $real = unsafe { std::mem::transmute::<u64, Real>(REAL.get()) };
                $body
            }
            Hook { name: stringify!($name), address: hook as *const () as u64, real: &REAL }
        }),*]
    };
}

/// These matter only if the library that has `malloc` defines them. Any other definition, such as
/// libstdc++'s `operator new`, calls `malloc` itself.
pub fn of_allocator() -> Vec<Hook> {
    hooks! { real;
        fn malloc(size: u64) -> u64 { note_block(real(size), size) }
        fn calloc(count: u64, size: u64) -> u64 { note_block(real(count, size), count.wrapping_mul(size)) }
        fn realloc(block: u64, size: u64) -> u64 { note_block(real(forget_block(block), size), size) }
        fn free(block: u64) -> () { real(forget_block(block)) }
        fn free_sized(block: u64, size: u64) -> () { real(forget_block(block), size) }
        fn free_aligned_sized(block: u64, alignment: u64, size: u64) -> () {
            real(forget_block(block), alignment, size)
        }
        fn aligned_alloc(alignment: u64, size: u64) -> u64 { note_block(real(alignment, size), size) }
        fn memalign(alignment: u64, size: u64) -> u64 { note_block(real(alignment, size), size) }
        fn valloc(size: u64) -> u64 { note_block(real(size), size) }
        fn posix_memalign(place: *mut u64, alignment: u64, size: u64) -> c_int {
            let error = real(place, alignment, size);
            if error == 0 {
                // SAFETY: the real function has just stored the block's address there.
                note_block(unsafe { *place }, size);
            }
            error
        }
        // musl has no unwind tables, so a call of `malloc` from these wouldn't show who asked.
        fn strdup(text: *const c_char) -> u64 { note_copy(real(text)) }
        fn strndup(text: *const c_char, most: u64) -> u64 { note_copy(real(text, most)) }
        // A library whose lazy calls of malloc now reach this allocator must ask the same one.
        fn malloc_usable_size(block: u64) -> u64 { real(block) }

        // jemalloc's own.
        fn mallocx(size: u64, flags: c_int) -> u64 { note_block(real(size, flags), size) }
        fn rallocx(block: u64, size: u64, flags: c_int) -> u64 {
            note_block(real(forget_block(block), size, flags), size)
        }
        fn dallocx(block: u64, flags: c_int) -> () { real(forget_block(block), flags) }
        fn sdallocx(block: u64, size: u64, flags: c_int) -> () { real(forget_block(block), size, flags) }

        // C++'s `new` and `new[]`, plain and `nothrow`; its `delete` and `delete[]`, plain and sized.
        fn _Znwm(size: u64) -> u64 { note_block(real(size), size) }
        fn _Znam(size: u64) -> u64 { note_block(real(size), size) }
        fn _ZnwmRKSt9nothrow_t(size: u64, tag: u64) -> u64 { note_block(real(size, tag), size) }
        fn _ZnamRKSt9nothrow_t(size: u64, tag: u64) -> u64 { note_block(real(size, tag), size) }
        fn _ZdlPv(block: u64) -> () { real(forget_block(block)) }
        fn _ZdaPv(block: u64) -> () { real(forget_block(block)) }
        fn _ZdlPvm(block: u64, size: u64) -> () { real(forget_block(block), size) }
        fn _ZdaPvm(block: u64, size: u64) -> () { real(forget_block(block), size) }
    }
}

/// Returns `copy`, which is null or a new block with a C string.
#[inline(always)]
fn note_copy(copy: u64) -> u64 {
    // SAFETY: the real function has just made the string.
    let length = (copy != 0).then(|| unsafe { libc::strlen(copy as *const c_char) });
    length.map_or(0, |length| note_block(copy, length as u64 + 1))
}

pub fn of_mappings() -> Vec<Hook> {
    hooks! { real;
        fn mmap(hint: u64, size: u64, access: c_int, flags: c_int, file: c_int, offset: off_t) -> u64 {
            note_mapping(real(hint, size, access, flags, file, offset), size, flags & libc::MAP_ANON != 0)
        }
        fn mmap64(hint: u64, size: u64, access: c_int, flags: c_int, file: c_int, offset: off_t) -> u64 {
            note_mapping(real(hint, size, access, flags, file, offset), size, flags & libc::MAP_ANON != 0)
        }
        fn munmap(start: u64, size: u64) -> c_int {
            forget_mapping(start, size);
            real(start, size)
        }
        // The last argument is optional. Both CPUs pass it in a register, like the others.
        fn mremap(start: u64, old_size: u64, size: u64, flags: c_int, wanted: u64) -> u64 {
            forget_mapping(start, old_size);
            note_mapping(real(start, old_size, size, flags, wanted), size, true)
        }
    }
}
