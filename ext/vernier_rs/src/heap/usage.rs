//! How much of the process's memory is Ruby's heap, for a retained profile's account of RSS.

use crate::vm::capabilities::Capability;
use crate::vm::internals::objspace;
use crate::vm::{gc, nogvl, object, objspace_library};
use magnus::{Error, Ruby};
use vernier_rs_core::os::resident::{self, Resident};
use vernier_rs_core::profile::{Claimed, MemoryAccount};

/// The size of one of the heap's pages, as `GC::INTERNAL_CONSTANTS` gives it.
const PAGE_SIZE: u64 = 64 << 10;

pub fn page_bytes(ruby: &Ruby) -> u64 {
    PAGE_SIZE * gc::statistic(ruby, "heap_allocated_pages")
}

/// With `measures`, asks every object for its size, which takes about as long as a collection. Lets
/// go of the GVL.
pub fn account(ruby: &Ruby, measures: bool) -> Result<Option<MemoryAccount>, Error> {
    if !Capability::MemoryAccount.is_on() {
        return Ok(None);
    }
    let mut claimed = Claimed::default();
    let slots = gc::live_slot_bytes(ruby)?;
    claimed.free_slots = page_bytes(ruby).saturating_sub(slots);
    claimed.objects = if measures { size_of_all(ruby)? } else { slots };
    nogvl::run(ruby, || {
        claimed.malloc_free = resident::malloc_free();
        let account = MemoryAccount::new(Resident::read()?, claimed);
        Some(MemoryAccount {
            has_only_slots: !measures,
            ..account
        })
    })
}

/// A thread's size is mostly a stack that it has never touched.
fn size_of_all(ruby: &Ruby) -> Result<u64, Error> {
    if !Capability::ObjectSizes.is_on() {
        return objspace_library::size_of_all(ruby);
    }
    let mut bytes = 0;
    // SAFETY: each object is alive, and a size function allocates no Ruby object.
    objspace::each_object(ruby, |object| unsafe {
        let is_dead = rb_sys::RB_TYPE_P(object, rb_sys::ruby_value_type::RUBY_T_ZOMBIE);
        if !is_dead && object::data_type_name(object) != Some(c"VM/thread") {
            bytes += objspace::memsize_of(object).unwrap_or(0);
        }
    });
    Ok(bytes)
}
