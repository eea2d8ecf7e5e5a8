//! The collector's table of finalizers (`rb_objspace_t` in `gc/default/default.c`). Since Ruby 3.4,
//! `rb_objspace_reachable_objects_from_root` leaves it out.

use super::marks;
use crate::vm::capabilities::Premise;
use crate::vm::{VALUE, fault_guard};
use magnus::Ruby;
use magnus::rb_sys::AsRawValue;
use rb_sys::{st_data_t, st_table};
use std::ffi::c_int;

/// Strings of these capacities are embedded in slots of the last two sizes, 320 and 640 bytes.
const LARGEST_EMBEDDED: [usize; 2] = [250, 500];

/// What follows `heaps` in `rb_objspace_t`.
#[repr(C)]
struct AfterHeaps {
    _empty_pages_count: usize,
    _empty_pages: usize,
    _atomic_flags: usize,
    _mark_stack: [usize; 5],
    _marked_slots: usize,
    _heap_pages: [usize; 8],
    finalizer_table: *mut st_table,
}

/// The table lasts as long as the VM. Null on Ruby 3.3, whose roots include the finalizers.
#[derive(Clone, Copy)]
pub struct FinalizerTable(*mut st_table);

impl FinalizerTable {
    /// None unless the Ruby is known, and what is read fits the layout. For the main Ractor.
    pub fn find(ruby: &Ruby) -> Option<Self> {
        let found = Premise::KnownRuby.holds().then(|| Self::probe(ruby))?;
        Premise::FinalizerLayout.set(found.is_some());
        found
    }

    fn probe(ruby: &Ruby) -> Option<Self> {
        if cfg!(ruby_lt_3_4) {
            return Some(Self(std::ptr::null_mut()));
        }
        let strings = LARGEST_EMBEDDED.map(|capacity| ruby.str_buf_new(capacity).as_raw());
        let mut found = None;
        // SAFETY: the Strings are alive, the guarded closure only reads, and the sample table is
        // this function's own.
        unsafe {
            let sample = rb_sys::rb_st_init_numtable();
            fault_guard::attempt_with_gvl(ruby, || {
                let [previous, last] = strings.map(|string| marks::heap_of(string));
                let end = last.wrapping_add(last.wrapping_sub(previous));
                let table = (*(end as *const AfterHeaps)).finalizer_table;
                if !table.is_null() && (*table).type_ == (*sample).type_ {
                    found = Some(Self(table));
                }
            });
            rb_sys::rb_st_free_table(sample);
        }
        found
    }

    /// For each object that has finalizers, the hidden Array of them.
    pub fn lists(self, _ruby: &Ruby) -> Vec<VALUE> {
        unsafe extern "C" fn visit(_: st_data_t, list: st_data_t, found: st_data_t) -> c_int {
            // SAFETY: this is the Vec below.
            unsafe { (*(found as *mut Vec<VALUE>)).push(list) };
            rb_sys::st_retval::ST_CONTINUE as c_int
        }
        let mut found = Vec::new();
        if !self.0.is_null() {
            // SAFETY: the table is the VM's, the GVL is held, and `visit` calls nothing in the VM.
            unsafe { rb_sys::rb_st_foreach(self.0, Some(visit), (&raw mut found) as st_data_t) };
        }
        found
    }
}
