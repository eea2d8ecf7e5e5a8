//! Asks the garbage collector what it is doing, and pins objects.

use super::VALUE;
use magnus::r_hash::ForEach;
use magnus::rb_sys::AsRawValue;
use magnus::value::ReprValue;
use magnus::{Error, RHash, Ruby, Value, gc::Compactor, gc::Marker};
use std::cell::Cell;
use std::sync::OnceLock;
use vernier_rs_core::profile::GcInfo;

/// Static symbols, which are never collected, for [`GcInfo::KEYS`] and [`GcInfo::WORDS`].
static INFO_SYMBOLS: OnceLock<([VALUE; 3], [VALUE; GcInfo::WORDS.len()])> = OnceLock::new();

static MARKING: OnceLock<[VALUE; 2]> = OnceLock::new();
static MAJOR_BY: OnceLock<VALUE> = OnceLock::new();
static ALLOCATED_KEY: OnceLock<VALUE> = OnceLock::new();
static SWEEP_KEYS: OnceLock<[VALUE; 2]> = OnceLock::new();

/// Makes this module safe to call inside a collection: the VM's first answers create symbols.
pub fn prepare(ruby: &Ruby) {
    let symbol = |name: &str| ruby.sym_new(name).as_raw();
    INFO_SYMBOLS.get_or_init(|| (GcInfo::KEYS.map(symbol), GcInfo::WORDS.map(symbol)));
    MARKING.get_or_init(|| ["state", "marking"].map(symbol));
    SWEEP_KEYS.get_or_init(|| ["total_freed_objects", "heap_final_slots"].map(symbol));
    ALLOCATED_KEY.get_or_init(|| symbol("total_allocated_objects"));
    latest_info();
    swept_objects();
    // Last, since any mark function may ask once it is set.
    MAJOR_BY.get_or_init(|| symbol("major_by"));
}

/// Why the last collection ran. Needs the GVL, but doesn't allocate.
pub fn latest_info() -> GcInfo {
    let Some((keys, words)) = INFO_SYMBOLS.get() else {
        return GcInfo([None; 3]);
    };
    GcInfo(keys.map(|key| {
        // SAFETY: every supported Ruby knows these keys, so the call doesn't raise.
        let value = unsafe { rb_sys::rb_gc_latest_gc_info(key) };
        words
            .iter()
            .position(|&word| word == value)
            .map(|index| index as u8)
    }))
}

/// How many objects have been swept, those that await a finalizer included. Only a sweep changes
/// the count.
pub fn swept_objects() -> u64 {
    // SAFETY: every supported Ruby knows these keys, so the call neither raises nor allocates.
    SWEEP_KEYS
        .get()
        .into_iter()
        .flatten()
        .map(|&key| unsafe { rb_sys::rb_gc_stat(key) })
        .sum()
}

/// How many objects the process has allocated. Needs the GVL.
pub fn allocated_objects() -> u64 {
    // SAFETY: every supported Ruby knows this key, so the call neither raises nor allocates.
    ALLOCATED_KEY
        .get()
        .map_or(0, |&key| unsafe { rb_sys::rb_gc_stat(key) })
}

/// An entry of `GC.stat` that every supported Ruby has.
pub fn statistic(ruby: &Ruby, key: &str) -> u64 {
    // SAFETY: the GVL is held, and the call raises only for an unknown key.
    unsafe { rb_sys::rb_gc_stat(ruby.sym_new(key).as_raw()) }
}

/// The bytes of the slots that have an object, garbage included. Runs Ruby code.
pub fn live_slot_bytes(ruby: &Ruby) -> Result<u64, Error> {
    let pools: RHash = ruby.module_gc().funcall("stat_heap", ())?;
    let mut bytes = 0;
    pools.foreach(|_: Value, pool: RHash| {
        let entry = |key: &str| pool.fetch::<_, u64>(ruby.sym_new(key));
        bytes += entry("slot_size")?
            * entry("total_allocated_objects")?.saturating_sub(entry("total_freed_objects")?);
        Ok(ForEach::Continue)
    })?;
    Ok(bytes)
}

/// How many collections have begun. Signal-safe.
pub fn count() -> u64 {
    // SAFETY: the call only reads a counter of the VM.
    unsafe { rb_sys::rb_gc_count() }
}

/// Whether a collection has begun and is still marking. Signal-safe.
fn is_marking() -> bool {
    // SAFETY: every supported Ruby knows this key, and the call then only reads the collector's
    // mode.
    MARKING
        .get()
        .is_some_and(|&[state, marking]| unsafe { rb_sys::rb_gc_latest_gc_info(state) } == marking)
}

/// Whether the collector is at work, and is known to leave old objects alone.
pub fn is_minor() -> bool {
    // SAFETY: every supported Ruby knows this key, and the call then only reads the collector's
    // flags.
    let has_no_reason =
        |&key| unsafe { rb_sys::rb_gc_latest_gc_info(key) } == rb_sys::Qnil as VALUE;
    is_running() && MAJOR_BY.get().is_some_and(has_no_reason)
}

/// Whether only a major collection can free or move an object.
///
/// # Safety
///
/// `object` must be on the heap, and not have been swept.
pub unsafe fn is_old(object: VALUE) -> bool {
    // SAFETY: the object hasn't been swept, and every object begins with its flags.
    unsafe { *(object as *const VALUE) & rb_sys::ruby_fl_type::RUBY_FL_PROMOTED as VALUE != 0 }
}

/// How many collections have finished their marking. What was in use after one of them isn't freed
/// before the next. Signal-safe.
pub fn markings() -> u64 {
    count() - u64::from(is_marking())
}

/// While this lives, no collection begins unless Ruby code asks. Creating it finishes the one under
/// way.
pub struct Disabled<'a> {
    ruby: &'a Ruby,
    was_disabled: bool,
}

impl<'a> Disabled<'a> {
    pub fn new(ruby: &'a Ruby) -> Self {
        Self {
            ruby,
            was_disabled: ruby.gc_disable(),
        }
    }
}

impl Drop for Disabled<'_> {
    fn drop(&mut self) {
        if !self.was_disabled {
            self.ruby.gc_enable();
        }
    }
}

/// Clears the machine stack below the caller. The collector takes any word in a frame for a
/// reference, also one that an earlier call left there.
#[inline(never)]
pub fn wipe_machine_stack() {
    std::hint::black_box(&mut [0u64; 1024]);
}

/// Where an object is after this compaction.
///
/// # Safety
///
/// `address` must have been an object when the compaction began.
pub unsafe fn new_address(_while_compacting: &Compactor, address: VALUE) -> VALUE {
    // SAFETY: a compaction is under way, and the address was a living object's when it began.
    unsafe { rb_sys::rb_gc_location(address) }
}

/// Whether any thread is inside the collector. Signal-safe.
pub fn is_running() -> bool {
    // SAFETY: the call only reads a flag of the VM, which outlives the sampler.
    unsafe { rb_sys::rb_during_gc() != 0 }
}

/// False for most words that aren't an object's address, such as small numbers.
pub fn may_be_object(word: VALUE) -> bool {
    word > u16::MAX.into() && word.is_multiple_of(8)
}

/// Keeps objects alive and in place. A word that isn't an object is ignored.
///
/// The caller must hold no lock: `ObjectSpace.reachable_objects_from` allocates in the callback.
pub fn pin(_while_marking: &Marker, words: &[VALUE]) {
    for &word in words {
        // SAFETY: a `Marker` exists only in a mark function, and this call takes any word.
        unsafe { rb_sys::rb_gc_mark_maybe(word) };
    }
}

/// Remembers an answer about one object, for as long as its address can't be another's.
#[derive(Default)]
pub struct LastAnswer<T: Copy>(Cell<Option<((VALUE, u64), T)>>);

impl<T: Copy> LastAnswer<T> {
    pub fn about(&self, object: VALUE, ask: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let key = (object, markings());
        match self.0.get() {
            Some((known, answer)) if known == key => Ok(answer),
            _ => ask().inspect(|&answer| self.0.set(Some((key, answer)))),
        }
    }
}
