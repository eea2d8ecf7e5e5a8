//! Blocks that come straight from the kernel.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr;

/// The least that a block has. A stand-in's address is an odd multiple of it, as no page's is.
pub const ALIGNMENT: usize = 64;

pub fn is_mapped(block: *mut u8) -> bool {
    block.addr().is_multiple_of(2 * ALIGNMENT)
}

/// A block of zeros, or null.
pub fn take(size: usize) -> *mut u8 {
    let (access, kind) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
    );
    // SAFETY: a new anonymous mapping touches no memory that is in use.
    let pages = unsafe { libc::mmap(ptr::null_mut(), size, access, kind, -1, 0) };
    if pages == libc::MAP_FAILED {
        stand_in(size)
    } else {
        pages.cast()
    }
}

/// The same from `malloc`, for a process that has all the mappings that it may, as with very many fibers.
pub fn stand_in(size: usize) -> *mut u8 {
    // SAFETY: the layout isn't empty.
    let memory = around(size).map_or(ptr::null_mut(), |layout| unsafe {
        System.alloc_zeroed(layout)
    });
    if memory.is_null() {
        memory
    } else {
        memory.wrapping_add(ALIGNMENT)
    }
}

/// False if the kernel refuses, and the block is still there.
///
/// # Safety
///
/// The block must be one from here with this size, or whole pages of mapped ones, and no longer used.
pub unsafe fn give_back(block: *mut u8, size: usize) -> bool {
    // SAFETY: as the caller promised.
    unsafe {
        if is_mapped(block) {
            libc::munmap(block.cast(), size) == 0
        } else {
            around(size)
                .map(|layout| System.dealloc(block.sub(ALIGNMENT), layout))
                .is_some()
        }
    }
}

/// None if the block must be copied: a stand-in, or a mapping that advice has split.
///
/// # Safety
///
/// The block must be one from here, with this size.
pub unsafe fn resize(block: *mut u8, size: usize, wanted: usize) -> Option<*mut u8> {
    // SAFETY: as the caller promised.
    let remap = || unsafe { libc::mremap(block.cast(), size, wanted, libc::MREMAP_MAYMOVE) };
    is_mapped(block)
        .then(remap)
        .filter(|&moved| moved != libc::MAP_FAILED)
        .map(<*mut _>::cast)
}

fn around(size: usize) -> Option<Layout> {
    Layout::from_size_align(size.checked_add(ALIGNMENT)?, 2 * ALIGNMENT).ok()
}
