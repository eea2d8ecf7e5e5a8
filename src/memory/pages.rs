//! Keeps large blocks out of the program's `malloc`.
//!
//! `malloc` would keep each thread's peak, and glibc's would also map fewer of the program's own
//! blocks once it had freed a large one of ours.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::c_void;
use std::ptr;

const LARGE: usize = 128 << 10;
/// No system has smaller pages.
const PAGE_ALIGNMENT: usize = 4096;

/// An allocator that gives each large block a mapping of its own, and the rest to the inner one.
pub struct OwnPages<A>(pub A);

#[inline]
fn is_mapped(size: usize, layout: Layout) -> bool {
    size >= LARGE && layout.align() <= PAGE_ALIGNMENT
}

fn or_null(mapping: *mut c_void) -> *mut u8 {
    match mapping {
        libc::MAP_FAILED => ptr::null_mut(),
        _ => mapping.cast(),
    }
}

fn map(size: usize) -> *mut u8 {
    let (access, flags) = (
        libc::PROT_READ | libc::PROT_WRITE,
        libc::MAP_PRIVATE | libc::MAP_ANON,
    );
    // SAFETY: a new anonymous mapping touches no memory that is in use.
    or_null(unsafe { libc::mmap(ptr::null_mut(), size, access, flags, -1, 0) })
}

// SAFETY: a block's layout decides where it comes from, and the caller gives the same layout back.
// A mapping is zeroed, and aligned to a page.
unsafe impl<A: GlobalAlloc> GlobalAlloc for OwnPages<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match is_mapped(layout.size(), layout) {
            true => map(layout.size()),
            // SAFETY: the layout's size isn't zero, as `GlobalAlloc` requires of the caller.
            false => unsafe { self.0.alloc(layout) },
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        match is_mapped(layout.size(), layout) {
            true => map(layout.size()),
            // SAFETY: the layout's size isn't zero, as `GlobalAlloc` requires of the caller.
            false => unsafe { self.0.alloc_zeroed(layout) },
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller owns the block, which has this layout, and `size` is valid for its
        // alignment. Each arm gives the block back to where it came from.
        unsafe {
            match [layout.size(), size].map(|size| is_mapped(size, layout)) {
                [false, false] => self.0.realloc(block, layout, size),
                #[cfg(target_os = "linux")]
                [true, true] => or_null(libc::mremap(
                    block.cast(),
                    layout.size(),
                    size,
                    libc::MREMAP_MAYMOVE,
                )),
                _ => {
                    let new = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
                    if !new.is_null() {
                        ptr::copy_nonoverlapping(block, new, size.min(layout.size()));
                        self.dealloc(block, layout);
                    }
                    new
                }
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller owns the block, and its layout says where it came from.
        unsafe {
            match is_mapped(layout.size(), layout) {
                true => _ = libc::munmap(block.cast(), layout.size()),
                false => self.0.dealloc(block, layout),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::alloc::System;

    #[test]
    fn a_block_keeps_its_bytes_as_it_crosses_the_threshold() {
        let (pages, layout) = (OwnPages(System), |size| Layout::array::<u8>(size).unwrap());
        let sizes = [100, 200, LARGE, 9 * LARGE + 1, LARGE + 1, LARGE - 1, 100];
        // SAFETY: the block is used within its size, and each call has its last layout.
        unsafe {
            let mut block = pages.alloc(layout(100));
            block.write_bytes(7, 100);
            for pair in sizes.windows(2) {
                block = pages.realloc(block, layout(pair[0]), pair[1]);
                assert_eq!(block.add(pair[0].min(pair[1]) - 1).read(), 7);
                block.write_bytes(7, pair[1]);
            }
            pages.dealloc(block, layout(100));
        }
    }
}
