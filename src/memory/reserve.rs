//! Address space that is set aside for the allocations which can't fail.
//!
//! The reserve is mapped and never touched, so it counts against `RLIMIT_AS` and `RLIMIT_DATA` but
//! not towards RSS. Nothing here locks, so a fork may come at any time.

use nix::sys::mman::{MapFlags, ProtFlags, mmap_anonymous, munmap};
use std::alloc::{GlobalAlloc, Layout};
use std::ffi::c_void;
use std::num::NonZeroUsize;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicIsize, AtomicPtr, Ordering::Relaxed};

const CHUNK_SIZE: usize = 1 << 20;
const CHUNK_COUNT: usize = 8;

/// A larger allocation is one that can fail, and would only empty the reserve.
const LARGEST_RESCUED: usize = 4 * CHUNK_SIZE;

/// Each is null or a mapping of [`CHUNK_SIZE`] bytes.
static CHUNKS: [AtomicPtr<c_void>; CHUNK_COUNT] =
    [const { AtomicPtr::new(ptr::null_mut()) }; CHUNK_COUNT];
static MISSING: AtomicIsize = AtomicIsize::new(CHUNK_COUNT as isize);

#[inline]
pub fn is_full() -> bool {
    MISSING.load(Relaxed) <= 0
}

/// False if the system refuses.
#[cold]
pub fn refill() -> bool {
    for chunk in CHUNKS.iter().filter(|chunk| chunk.load(Relaxed).is_null()) {
        let Some(mapping) = map(CHUNK_SIZE) else {
            return false;
        };
        match chunk.compare_exchange(ptr::null_mut(), mapping.as_ptr(), Relaxed, Relaxed) {
            Ok(_) => _ = MISSING.fetch_sub(1, Relaxed),
            // SAFETY: another thread filled the place first, so nothing refers to this mapping.
            Err(_) => unsafe { unmap(mapping, CHUNK_SIZE) },
        }
    }
    true
}

/// Whether the process's limits allow this many more bytes. The reserve covers a small amount.
pub fn is_available(bytes: usize) -> bool {
    // SAFETY: nothing else refers to the new mapping.
    let probe = || map(bytes).map(|mapping| unsafe { unmap(mapping, bytes) });
    bytes <= CHUNK_SIZE || probe().is_some()
}

/// Gives one chunk back to the system. False if there is none left.
#[cold]
fn release_chunk() -> bool {
    let take = |chunk: &AtomicPtr<c_void>| NonNull::new(chunk.swap(ptr::null_mut(), Relaxed));
    let Some(mapping) = CHUNKS.iter().find_map(take) else {
        return false;
    };
    MISSING.fetch_add(1, Relaxed);
    // SAFETY: the swap took the only reference to the mapping.
    unsafe { unmap(mapping, CHUNK_SIZE) };
    true
}

fn map(bytes: usize) -> Option<NonNull<c_void>> {
    let access = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
    let flags = MapFlags::MAP_PRIVATE | MapFlags::MAP_NORESERVE;
    // SAFETY: a new anonymous mapping touches no memory that is in use.
    unsafe { mmap_anonymous(None, NonZeroUsize::new(bytes)?, access, flags) }.ok()
}

/// # Safety
///
/// `mapping` must come from [`map`] with this size, and never be used again.
unsafe fn unmap(mapping: NonNull<c_void>, bytes: usize) {
    // SAFETY: as the caller promised.
    let _ = unsafe { munmap(mapping, bytes) };
}

/// An allocator that releases the reserve, a chunk at a time, when the system refuses it memory.
pub struct EmergencyReserve<A>(pub A);

#[inline]
fn retrying(size: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
    loop {
        let block = allocate();
        if !block.is_null() || size > LARGEST_RESCUED || !release_chunk() {
            return block;
        }
    }
}

// SAFETY: every block comes from the inner allocator and goes back to it. A call that failed has
// changed nothing, so it may be made again.
unsafe impl<A: GlobalAlloc> GlobalAlloc for EmergencyReserve<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        retrying(layout.size(), || unsafe { self.0.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        retrying(layout.size(), || unsafe { self.0.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        retrying(size, || unsafe { self.0.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are passed on.
        unsafe { self.0.dealloc(block, layout) }
    }
}
