//! How much of the process's memory is Ruby's heap, for a retained profile's account of RSS.

use crate::vm::capabilities::Capability;
use crate::vm::internals::objspace;
use crate::vm::{gc, nogvl, object, objspace_library};
use magnus::{Error, Ruby};
use vernier_rs_core::os::resident::{self, Resident, Sharing};
use vernier_rs_core::os::unshared::HEAP_PAGE;
use vernier_rs_core::profile::{Claimed, MemoryAccount};

pub fn page_bytes(ruby: &Ruby) -> u64 {
    HEAP_PAGE * gc::statistic(ruby, "heap_allocated_pages")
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
    let measured = if measures { size_of_all(ruby)? } else { None };
    claimed.objects = measured.unwrap_or(slots);
    claimed.beyond_slots = measured.map(|bytes| bytes.saturating_sub(slots));
    nogvl::run(ruby, || {
        claimed.malloc = resident::malloc_usage();
        let account = MemoryAccount::new(Resident::read()?, claimed);
        Some(MemoryAccount {
            has_only_slots: measured.is_none(),
            is_beside_ractor: measures && measured.is_none(),
            sharing: Sharing::read(),
            ..account
        })
    })
}

fn size_of_all(ruby: &Ruby) -> Result<Option<u64>, Error> {
    match Capability::ObjectSizes.is_on() {
        true => Ok(sum_sizes(ruby, true)),
        false => objspace_library::size_of_all(ruby),
    }
}

/// Sums the sizes of all objects, garbage included, and calls no Ruby method. The Ruby must be
/// known. A thread's size is mostly a stack that it has never touched, so threads are left out.
/// None beside another Ractor.
pub fn sum_sizes(ruby: &Ruby, with_slots: bool) -> Option<u64> {
    let mut bytes = 0;
    // SAFETY: no object has been swept, and a size function allocates no Ruby object.
    let has_walked = objspace::each_object(ruby, |object| unsafe {
        let is_dead = rb_sys::RB_TYPE_P(object, rb_sys::ruby_value_type::RUBY_T_ZOMBIE);
        if !is_dead && object::data_type_name(object) != Some(c"VM/thread") {
            let slot = if with_slots {
                0
            } else {
                objspace::slot_size(object) as u64
            };
            bytes += objspace::memsize_of(object)
                .unwrap_or(0)
                .saturating_sub(slot);
        }
    });
    has_walked.then_some(bytes)
}
