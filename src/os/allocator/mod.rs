//! An allocator that stays out of the program's `malloc`.
//!
//! Tables grow on whichever thread is running, and another frees them. In glibc's arenas they would lie
//! between the program's blocks and keep the free ones from going back, so the process would creep up in size.

mod pages;
mod small;

pub use small::watch_forks;

use std::alloc::{GlobalAlloc, Layout};
use std::ptr;

/// A block of this size gets pages of its own.
const LARGE: usize = 128 * 1024;

pub struct Allocator;

fn is_large(layout: Layout) -> bool {
    layout.size() >= LARGE && layout.align() <= pages::ALIGNMENT
}

// SAFETY: a block's layout decides who owns it, so it goes back to where it came from, and each owner
// gives the size and alignment that it is asked for.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if is_large(layout) {
            return pages::take(layout.size());
        }
        // SAFETY: a layout's alignment is a power of two.
        small::with(|heap| unsafe { heap.malloc(layout.size(), layout.align()) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if is_large(layout) {
            return pages::take(layout.size());
        }
        // SAFETY: the same.
        small::with(|heap| unsafe { heap.calloc(layout.size(), layout.align()) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block was given out for this layout, and is no longer used.
        unsafe {
            if is_large(layout) {
                pages::give_back(block, layout.size());
            } else {
                small::with(|heap| heap.free(block, layout.size(), layout.align()));
            }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the block was given out for this layout, and the new size is valid with its alignment.
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            if !is_large(layout) && !is_large(wanted) {
                return small::with(|heap| {
                    heap.realloc(block, layout.size(), layout.align(), size)
                });
            }
            if is_large(layout)
                && is_large(wanted)
                && let Some(moved) = pages::resize(block, layout.size(), size)
            {
                return moved;
            }
            let copy = self.alloc(wanted);
            if !copy.is_null() {
                ptr::copy_nonoverlapping(block, copy, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            copy
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::slice;

    #[test]
    fn a_block_keeps_its_contents_and_alignment_as_it_grows_and_shrinks() {
        for (align, is_stand_in) in [
            (1, false),
            (pages::ALIGNMENT, false),
            (pages::ALIGNMENT, true),
            (1 << 14, false),
        ] {
            let mut layout = Layout::from_size_align(LARGE + 1, align).unwrap();
            // SAFETY: each call is given the block's present layout, and only that many bytes are used.
            unsafe {
                let mut block = if is_stand_in {
                    pages::stand_in(layout.size())
                } else {
                    Allocator.alloc_zeroed(layout)
                };
                let mut filling = 0;
                for size in [
                    2 * LARGE,
                    100,
                    LARGE - 1,
                    LARGE,
                    6 << 20,
                    9 << 20,
                    LARGE + 7,
                    1,
                ] {
                    block = Allocator.realloc(block, layout, size);
                    assert!(block.addr().is_multiple_of(align));
                    let kept = slice::from_raw_parts(block, size.min(layout.size()));
                    assert!(
                        kept.iter().all(|&byte| byte == filling),
                        "{size} bytes, aligned to {align}"
                    );
                    filling += 1;
                    block.write_bytes(filling, size);
                    crate::os::prefer_huge_pages(slice::from_raw_parts_mut(block, size));
                    layout = Layout::from_size_align(size, align).unwrap();
                }
                Allocator.dealloc(block, layout);
            }
        }
    }

    #[test]
    fn a_child_can_allocate_although_another_thread_was_doing_so_at_the_fork() {
        watch_forks();
        let layout = Layout::new::<[u64; 9]>();
        // SAFETY: the block is given back with its layout.
        let allocate =
            || unsafe { Allocator.dealloc(std::hint::black_box(Allocator.alloc(layout)), layout) };
        // SAFETY: the child uses nothing but this allocator, and its alarm ends it if that hangs.
        let status_of_child = || unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                libc::alarm(20);
                allocate();
                libc::_exit(0);
            }
            libc::waitpid(child, &mut status, 0);
            status
        };
        std::thread::scope(|scope| {
            let forker = scope.spawn(|| {
                (0..100)
                    .map(|_| status_of_child())
                    .find(|&status| status != 0)
            });
            while !forker.is_finished() {
                allocate();
            }
            assert_eq!(forker.join().unwrap(), None);
        });
    }
}
