//! Reads which objects the garbage collector has found alive, from the bitmap of their page
//! (`struct heap_page` in `gc.c`, or since Ruby 3.4 in `gc/default/default.c`).

use super::objspace::slot_size;
use crate::vm::capabilities::Premise;
use crate::vm::{VALUE, fault_guard, gc};
use magnus::Ruby;
use magnus::rb_sys::AsRawValue;

const HEAP_PAGE_ALIGN: usize = 1 << 16;
const BASE_SLOT_SIZE: usize = 40;
const HEAP_PAGE_BITMAP_LIMIT: usize = (HEAP_PAGE_ALIGN / BASE_SLOT_SIZE).div_ceil(64);

#[repr(C)]
struct HeapPage {
    slot_size: u16,
    _counts_and_flags: [u16; 7],
    heap: usize,
    _free_next: usize,
    #[cfg(ruby_gte_3_4)]
    _body: usize,
    start: usize,
    _freelist: usize,
    _page_node: [usize; 2],
    _wb_unprotected_bits: [u64; HEAP_PAGE_BITMAP_LIMIT],
    mark_bits: [u64; HEAP_PAGE_BITMAP_LIMIT],
}

/// Tests the layout against what is known of some objects. Needs the GVL, outside a collection.
pub fn try_layout(ruby: &Ruby) {
    if Premise::PageLayout.holds() || !Premise::KnownRuby.holds() {
        return;
    }
    let _no_collection = gc::Disabled::new(ruby);
    let (mut fits, new) = (false, ruby.str_new("new").as_raw());
    // SAFETY: the objects are alive, and the guarded closure only reads. An old object keeps its
    // mark from one collection to the next.
    unsafe {
        let module = rb_sys::rb_mComparable;
        fault_guard::attempt_with_gvl(ruby, || {
            fits = [new, module].into_iter().all(|object| has_slot(object))
                && !is_marked(new)
                && (is_marked(module) || !gc::is_old(module));
        });
    }
    Premise::PageLayout.set(fits);
}

/// At the end of a collection's marking, whether the object will outlive its sweep.
///
/// # Safety
///
/// `object` must not have been swept, and the layout must fit.
#[inline]
pub unsafe fn is_marked(object: VALUE) -> bool {
    let index = object as usize % HEAP_PAGE_ALIGN / BASE_SLOT_SIZE;
    // SAFETY: the object hasn't been swept, so its page exists, and the page's layout fits.
    unsafe { (*page_of(object)).mark_bits[index / 64] >> (index % 64) & 1 == 1 }
}

/// The address of the `rb_heap_t` that has the slots of this object's size.
///
/// # Safety
///
/// `object` must be alive.
pub(super) unsafe fn heap_of(object: VALUE) -> usize {
    // SAFETY: the object is alive, and so is its page.
    unsafe { (*page_of(object)).heap }
}

unsafe fn has_slot(object: VALUE) -> bool {
    // SAFETY: the object is alive.
    let (page, size) = unsafe { (&*page_of(object), slot_size(object)) };
    let offset = (object as usize).wrapping_sub(page.start);
    usize::from(page.slot_size) == size && offset < HEAP_PAGE_ALIGN && offset.is_multiple_of(size)
}

#[inline]
unsafe fn page_of(object: VALUE) -> *const HeapPage {
    // SAFETY: the memory of each page begins with a pointer to it.
    unsafe { *((object as usize & !(HEAP_PAGE_ALIGN - 1)) as *const *const HeapPage) }
}
