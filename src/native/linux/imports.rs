//! Redirects the libraries' calls of a function, by changing the addresses that the loader gave
//! them.

use super::library::{Mapped, each_mapped};
use crate::native::Redirect;
use object::elf;
use std::ffi::{CStr, c_char};
use std::ops::ControlFlow;
use std::slice;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// The relocations that hold a function's address: for a call, for its value, and in data.
#[cfg(target_arch = "x86_64")]
const KINDS: [u32; 3] = [
    elf::R_X86_64_JUMP_SLOT,
    elf::R_X86_64_GLOB_DAT,
    elf::R_X86_64_64,
];
#[cfg(target_arch = "aarch64")]
const KINDS: [u32; 3] = [
    elf::R_AARCH64_JUMP_SLOT,
    elf::R_AARCH64_GLOB_DAT,
    elf::R_AARCH64_ABS64,
];

/// How many loads and unloads the process has had.
pub fn library_changes() -> u64 {
    let mut count = 0;
    each_mapped(|mapped| {
        count = mapped.changes.0 + mapped.changes.1;
        ControlFlow::Break(())
    });
    count
}

/// Waits for the `dlopen`s that other threads have begun. The loader lists a library before it has
/// relocated it, and `dladdr` takes the lock that it holds meanwhile.
pub fn await_loads() {
    let address = await_loads as *const () as usize;
    std::hint::black_box(crate::os::in_same_library(address, address));
}

/// Redirects every library but this one, and returns how many addresses that changed. None if the
/// loader has made more than `changes`, and so some library may have been left out.
///
/// # Safety
///
/// Each hook must do what its real function does, for as long as the process lives. [`await_loads`]
/// must have returned since `changes` was read, and no other thread may be in this function.
pub unsafe fn redirect(all: &[Redirect], changes: u64) -> Option<usize> {
    let (mut is_current, mut count) = (true, 0);
    each_mapped(|mapped| {
        is_current = mapped.changes.0 + mapped.changes.1 == changes;
        if !is_current {
            return ControlFlow::Break(());
        }
        if !mapped.holds(redirect as *const () as u64, 0) && !is_glibcs_loader(mapped) {
            // SAFETY: the loader has finished with the library, and keeps it in place.
            count += unsafe { redirect_in(mapped, all) };
        }
        ControlFlow::Continue(())
    });
    is_current.then_some(count)
}

/// That loader allocates thread-local storage. musl's is its libc too, and allocates by other means.
fn is_glibcs_loader(mapped: &Mapped) -> bool {
    // SAFETY: the call only reads the auxiliary vector.
    let base = unsafe { libc::getauxval(libc::AT_BASE) };
    cfg!(target_env = "gnu") && base != 0 && mapped.bias == base
}

/// A place where a library keeps a function's address.
struct Slot<'a> {
    address: u64,
    redirect: &'a Redirect,
    binding: Binding,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Binding {
    Real,
    Hook,
    /// The loader will bind the slot at its first call. Holds the address of the stub for that.
    Lazy(u64),
    /// The loader has bound the slot to another library's function.
    Elsewhere,
}

/// # Safety
///
/// As for [`slots`], and the hooks must be as for [`redirect`].
unsafe fn redirect_in(mapped: &Mapped, all: &[Redirect]) -> usize {
    // SAFETY: the library is relocated and in place.
    let slots = unsafe { slots(mapped, all) }.unwrap_or_default();
    // A library that was opened with `RTLD_DEEPBIND` may bind its other slots elsewhere too.
    let binds_as_usual = slots.iter().all(|slot| slot.binding != Binding::Elsewhere);
    let is_replaced = |slot: &&Slot| {
        let old = match slot.binding {
            Binding::Real => slot.redirect.real,
            Binding::Lazy(stub) if binds_as_usual => stub,
            _ => return false,
        };
        // SAFETY: the slot is an aligned word of the library's data, and the hook stands for the
        // function there.
        unsafe { replace(mapped, slot.address, old, slot.redirect.hook) }
    };
    slots.iter().filter(is_replaced).count()
}

/// # Safety
///
/// The library must have been relocated, and must stay in place.
unsafe fn slots<'a>(mapped: &Mapped, all: &'a [Redirect]) -> Option<Vec<Slot<'a>>> {
    #[repr(C)]
    struct Relocation {
        offset: u64,
        info: u64,
        addend: i64,
    }
    let section = mapped.range(mapped.segments(libc::PT_DYNAMIC).next()?);
    let count = (section.end - section.start) as usize / size_of::<[u64; 2]>();
    // SAFETY: the dynamic section is loaded, and is pairs of a tag and a value.
    let entries = unsafe { slice::from_raw_parts(section.start as *const [u64; 2], count) };
    let entries = || {
        entries
            .iter()
            .take_while(|entry| entry[0] != u64::from(elf::DT_NULL))
    };
    let value = |tag: u32| Some(entries().find(|entry| entry[0] == u64::from(tag))?[1]);
    // glibc has added the bias to these addresses, and musl hasn't.
    let table = |tag: u32| {
        let address = value(tag)?;
        let candidates = [address, address.wrapping_add(mapped.bias)];
        candidates
            .into_iter()
            .find(|&it| mapped.holds(it, libc::PF_R))
    };
    let (symbols, names) = (table(elf::DT_SYMTAB)?, table(elf::DT_STRTAB)?);
    let relocations = |(start, size)| {
        let count = value(size)? as usize / size_of::<Relocation>();
        // SAFETY: the loader has just as much read this table, which nothing writes to.
        Some(unsafe { slice::from_raw_parts(table(start)? as *const Relocation, count) })
    };
    let slot = |relocation: &Relocation| {
        let (index, kind) = ((relocation.info >> 32) as usize, relocation.info as u32);
        (KINDS.contains(&kind) && index != 0 && relocation.addend == 0).then_some(())?;
        // SAFETY: a relocation's index is in the symbol table, and a symbol's name in the strings.
        let (symbol, name) = unsafe {
            let symbol = &*(symbols as *const libc::Elf64_Sym).add(index);
            (
                symbol,
                CStr::from_ptr((names + u64::from(symbol.st_name)) as *const c_char),
            )
        };
        let redirect = all
            .iter()
            .find(|it| it.name.as_bytes() == name.to_bytes())?;
        let address = mapped.bias.wrapping_add(relocation.offset);
        // An executable that isn't position-independent may lend its own stub as the function.
        let is_stub = symbol.st_shndx == elf::SHN_UNDEF && mapped.holds(redirect.real, 0);
        let is_spared = is_stub || redirect.spared.iter().any(|&it| mapped.holds(it, 0));
        (!is_spared && address & 7 == 0 && mapped.holds(address, libc::PF_W)).then_some(())?;
        // SAFETY: the word is aligned and loaded, and others write it whole.
        let binding = match unsafe { AtomicU64::from_ptr(address as *mut u64) }.load(SeqCst) {
            now if now == redirect.real => Binding::Real,
            now if now == redirect.hook => Binding::Hook,
            now if kind == KINDS[0]
                && mapped.holds(now, libc::PF_X)
                && !defines(mapped, symbol, now) =>
            {
                Binding::Lazy(now)
            }
            // The program may store any function in its data.
            _ if kind == KINDS[2] => return None,
            _ => Binding::Elsewhere,
        };
        Some(Slot {
            address,
            redirect,
            binding,
        })
    };
    let tables = [
        (elf::DT_JMPREL, elf::DT_PLTRELSZ),
        (elf::DT_RELA, elf::DT_RELASZ),
    ];
    Some(
        tables
            .into_iter()
            .filter_map(relocations)
            .flatten()
            .filter_map(slot)
            .collect(),
    )
}

/// Whether `address` is the library's own definition of the symbol.
fn defines(mapped: &Mapped, symbol: &libc::Elf64_Sym, address: u64) -> bool {
    symbol.st_shndx != elf::SHN_UNDEF && mapped.bias.wrapping_add(symbol.st_value) == address
}

/// False if the word has changed, or the library itself has made it read-only.
///
/// # Safety
///
/// `address` must be an aligned word in the data of a library that has been relocated.
unsafe fn replace(mapped: &Mapped, address: u64, old: u64, new: u64) -> bool {
    let size = rustix::param::page_size();
    let page_of = |address: u64| address - address % size as u64;
    // The loader protects the pages of this segment once it has relocated them, but for the last.
    let is_relro = mapped.segments(libc::PT_GNU_RELRO).any(|header| {
        let start = mapped.range(header).start;
        (page_of(start)..page_of(start + header.p_memsz)).contains(&address)
    });
    // SAFETY: the word is written only while its page is writable. The page stays readable
    // throughout, and ends as it was.
    unsafe {
        let protect = |access| libc::mprotect(page_of(address) as _, size, access) == 0;
        let write = || {
            let word = AtomicU64::from_ptr(address as *mut u64);
            word.compare_exchange(old, new, SeqCst, SeqCst).is_ok()
        };
        if is_writable(address) {
            return write();
        }
        let is_open = is_relro && protect(libc::PROT_READ | libc::PROT_WRITE);
        let is_written = is_open && write();
        if is_open {
            protect(libc::PROT_READ);
        }
        is_written
    }
}

/// Has the kernel add zero to the word, which fails where a write would fault.
fn is_writable(address: u64) -> bool {
    let add_zero = libc::FUTEX_OP(libc::FUTEX_OP_ADD, 0, libc::FUTEX_OP_CMP_EQ, 0);
    let operation = libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the addition is atomic and changes nothing, and no thread waits on a function's address.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            address,
            operation,
            0,
            0u64,
            address,
            add_zero,
        ) >= 0
    }
}
