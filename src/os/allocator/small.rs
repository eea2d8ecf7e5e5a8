//! One heap for all the small blocks. Its lock is the last that anybody takes.

use super::pages;
use crate::panic::lock;
use dlmalloc::Dlmalloc;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::{Mutex, MutexGuard, Once};

/// How much the heap grows or shrinks by. It is whole pages on any machine.
const STEP: usize = 512 * 1024;

type Heap = Dlmalloc<Segments>;

static HEAP: Mutex<Heap> = Mutex::new({
    let mut heap = Dlmalloc::new_with_allocator(Segments);
    assert!(heap.set_granularity(STEP));
    heap
});

thread_local! {
    static HELD: Cell<Option<ManuallyDrop<MutexGuard<'static, Heap>>>> = const { Cell::new(None) };
}

#[inline]
pub fn with<T>(work: impl FnOnce(&mut Heap) -> T) -> T {
    work(&mut lock(&HEAP))
}

/// Holds the lock across each fork. Call it before adding a fork handler that allocates or takes a lock,
/// since those that were added later run outside it.
pub fn watch_forks() {
    extern "C" fn before() {
        HELD.set(Some(ManuallyDrop::new(lock(&HEAP))));
    }
    extern "C" fn after() {
        drop(HELD.take().map(ManuallyDrop::into_inner));
    }
    static WATCHING: Once = Once::new();
    // SAFETY: the callbacks don't unwind, and Ruby never unloads an extension.
    WATCHING
        .call_once(|| _ = unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) });
}

pub struct Segments;

// SAFETY: each segment is zeroed memory of its own. The heap joins only those that touch, and a stand-in
// touches none, so what it gives back is one stand-in or whole pages of mappings.
unsafe impl dlmalloc::Allocator for Segments {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        (pages::take(size), size, 0)
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        ptr::null_mut()
    }

    fn free_part(&self, segment: *mut u8, size: usize, kept: usize) -> bool {
        // SAFETY: the heap has done with the end of the segment, and cuts it by whole steps.
        pages::is_mapped(segment) && unsafe { pages::give_back(segment.add(kept), size - kept) }
    }

    fn free(&self, segment: *mut u8, size: usize) -> bool {
        // SAFETY: the heap has done with the segment.
        unsafe { pages::give_back(segment, size) }
    }

    fn can_release_part(&self, _: u32) -> bool {
        true
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        STEP
    }
}
