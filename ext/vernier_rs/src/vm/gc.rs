//! Asks the garbage collector what it is doing, and pins objects.

use super::VALUE;
use magnus::r_hash::ForEach;
use magnus::rb_sys::AsRawValue;
use magnus::value::ReprValue;
use magnus::{Error, RHash, Ruby, TryConvert, Value, gc::Compactor, gc::Marker};
use std::cell::Cell;
use std::sync::OnceLock;
use vernier_rs_core::profile::GcInfo;

/// The keys of `GC.stat` and `GC.latest_gc_info` that are read where nothing may raise or allocate.
/// They are static symbols, which are never collected. A key that this collector lacks is None.
struct Keys {
    info: [Option<VALUE>; GcInfo::KEYS.len()],
    /// [`GcInfo::WORDS`], which are values.
    words: [VALUE; GcInfo::WORDS.len()],
    state: Option<VALUE>,
    marking: VALUE,
    major_by: Option<VALUE>,
    allocated: Option<VALUE>,
    major_count: Option<VALUE>,
    swept: [Option<VALUE>; 2],
}

static KEYS: OnceLock<Keys> = OnceLock::new();

/// Call as the extension loads: the VM's first answers create symbols, which no collection may.
/// Returns whether this collector has the keys by which objects are tracked.
pub fn find_keys(ruby: &Ruby) -> Result<bool, Error> {
    let symbol = |name: &str| ruby.sym_new(name).as_raw();
    let key_in = |hash: RHash, name| hash.get(ruby.sym_new(name)).map(|_| symbol(name));
    let info: RHash = ruby.module_gc().funcall("latest_gc_info", ())?;
    let stat = ruby.gc_all_stats();
    let keys = KEYS.get_or_init(|| Keys {
        info: GcInfo::KEYS.map(|name| key_in(info, name)),
        words: GcInfo::WORDS.map(symbol),
        state: key_in(info, "state"),
        marking: symbol("marking"),
        major_by: key_in(info, "major_by"),
        allocated: key_in(stat, "total_allocated_objects"),
        major_count: key_in(stat, "major_gc_count"),
        swept: ["total_freed_objects", "heap_final_slots"].map(|name| key_in(stat, name)),
    });
    Ok(keys.state.is_some() && keys.swept.iter().all(Option::is_some))
}

/// False for MMTk and any other modular collector.
pub fn is_default(ruby: &Ruby) -> Result<bool, Error> {
    let config = ruby.module_gc().check_funcall::<_, _, RHash>("config", ());
    let name = |config: RHash| config.lookup::<_, Option<String>>(ruby.sym_new("implementation"));
    let name = config.transpose()?.map(name).transpose()?.flatten();
    Ok(name.is_none_or(|name| name == "default"))
}

/// Doesn't allocate. Signal-safe.
fn info(key: Option<VALUE>) -> Option<VALUE> {
    // SAFETY: this collector has the key, so the call only reads the collector's flags.
    key.map(|key| unsafe { rb_sys::rb_gc_latest_gc_info(key) })
}

/// Zero for a key that this collector lacks.
fn stat(key: Option<VALUE>) -> u64 {
    // SAFETY: this collector has the key, so the call neither raises nor allocates.
    key.map_or(0, |key| unsafe { rb_sys::rb_gc_stat(key) })
}

/// Why the last collection ran. Needs the GVL, but doesn't allocate.
pub fn latest_info() -> GcInfo {
    GcInfo(KEYS.get().map_or([None; 3], |keys| {
        keys.info.map(|key| {
            let value = info(key)?;
            let index = keys.words.iter().position(|&word| word == value)?;
            Some(index as u8)
        })
    }))
}

/// How many objects have been swept, those that await a finalizer included. Only a sweep changes
/// the count.
pub fn swept_objects() -> u64 {
    KEYS.get().map_or(0, |it| it.swept.map(stat).iter().sum())
}

/// How many objects the process has allocated. Needs the GVL.
pub fn allocated_objects() -> u64 {
    stat(KEYS.get().and_then(|keys| keys.allocated))
}

/// How many major collections have begun. An old object that is in use now isn't freed or moved
/// before the next. None during a marking, when that isn't so. Needs the GVL.
pub fn major_count() -> Option<u64> {
    let key = KEYS.get()?.major_count.filter(|_| !is_marking())?;
    Some(stat(Some(key)))
}

/// An entry of `GC.stat`, or zero if this collector lacks it. Allocates.
pub fn statistic(ruby: &Ruby, key: &str) -> u64 {
    number_in(ruby, ruby.gc_all_stats(), key)
}

fn number_in(ruby: &Ruby, hash: RHash, key: &str) -> u64 {
    let value = hash.get(ruby.sym_new(key));
    value.map_or(0, |value| u64::try_convert(value).unwrap_or(0))
}

/// The bytes of the slots that have an object, garbage included. Runs Ruby code.
pub fn live_slot_bytes(ruby: &Ruby) -> Result<u64, Error> {
    let pools: RHash = ruby.module_gc().funcall("stat_heap", ())?;
    let mut bytes = 0;
    pools.foreach(|_: Value, pool: RHash| {
        let entry = |key: &str| number_in(ruby, pool, key);
        bytes += entry("slot_size")
            * entry("total_allocated_objects").saturating_sub(entry("total_freed_objects"));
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
    KEYS.get()
        .is_some_and(|keys| info(keys.state) == Some(keys.marking))
}

/// Whether the collector is at work, and is known to leave old objects alone.
pub fn is_minor() -> bool {
    is_running() && info(KEYS.get().and_then(|keys| keys.major_by)) == Some(rb_sys::Qnil.into())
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
