//! Ruby's `objspace` library, which stands in for unpublished functions on a Ruby that isn't known.
//!
//! Asking the library runs Ruby code, and needs [`load`] to have been called.

use super::thread::RubyThread;
use super::{VALUE, error, ractor};
use magnus::rb_sys::{AsRawValue, FromRawValue, protect};
use magnus::value::{Opaque, ReprValue};
use magnus::{Error, Module, RArray, RHash, RModule, Ruby, TryConvert, Value};
use std::sync::OnceLock;
use vernier_rs_core::record::RelaxedU64;

/// The library's own `memsize_of`, as a `Method`. The VM's internal objects would crash a replacement
/// that the program writes in Ruby.
static MEMSIZE_OF: OnceLock<Opaque<Value>> = OnceLock::new();

/// The thread that is in [`roots`], or zero.
static LISTING: RelaxedU64 = RelaxedU64::new(0);

pub fn load(ruby: &Ruby) -> Result<(), Error> {
    ruby.require("objspace.so")?;
    // A module function has two copies, and programs wrap the other.
    let unbound: Value = module(ruby)?.funcall("instance_method", ("memsize_of",))?;
    let method: Value = unbound.funcall("bind", (module(ruby)?,))?;
    if method
        .funcall::<_, _, Value>("source_location", ())?
        .is_nil()
    {
        ruby.gc_register_mark_object(method);
        MEMSIZE_OF.get_or_init(|| method.into());
    }
    Ok(())
}

fn module(ruby: &Ruby) -> Result<RModule, Error> {
    ruby.class_object().const_get("ObjectSpace")
}

/// Keeps objects alive while Ruby code runs, in an Array that `ObjectSpace` doesn't show. It must
/// stay on the machine stack.
pub struct HiddenList(VALUE);

impl HiddenList {
    /// # Safety
    ///
    /// The objects must be alive and pinned during the call.
    pub unsafe fn new(_ruby: &Ruby, objects: &[VALUE]) -> Result<Self, Error> {
        // SAFETY: the GVL is held, and the Array gets only living objects.
        let list = protect(|| unsafe {
            let list = rb_sys::rb_ary_hidden_new(objects.len() as _);
            rb_sys::rb_ary_cat(list, objects.as_ptr(), objects.len() as _)
        });
        list.map(Self)
    }

    /// The size of the object at that index, as `ObjectSpace.memsize_of` gives it.
    pub fn size_at(&self, ruby: &Ruby, index: usize) -> Result<u64, Error> {
        let method = MEMSIZE_OF.get().ok_or_else(|| {
            error(
                ruby,
                "can't measure objects: the program has replaced ObjectSpace#memsize_of",
            )
        })?;
        let method = ruby.get_inner(*method).as_raw();
        // SAFETY: the GVL is held, the method is in C and takes any object, and it gives an Integer.
        u64::try_convert(unsafe {
            Value::from_raw(protect(|| {
                rb_sys::rb_method_call(1, &rb_sys::rb_ary_entry(self.0, index as _), method)
            })?)
        })
    }
}

/// A stale word on the machine stack may keep the Array, and must not keep the objects.
impl Drop for HiddenList {
    fn drop(&mut self) {
        // SAFETY: the list is on the stack of a thread that has the GVL, and isn't frozen.
        unsafe { rb_sys::rb_ary_clear(self.0) };
    }
}

/// The sizes of all objects but threads. None beside another Ractor, where asking can crash Ruby.
pub fn size_of_all(ruby: &Ruby) -> Result<Option<u64>, Error> {
    if ractor::has_others(ruby)? {
        return Ok(None);
    }
    let by_type: RHash = module(ruby)?.funcall("count_objects_size", ())?;
    if ractor::has_others(ruby)? {
        return Ok(None);
    }
    let threads: u64 = module(ruby)?.funcall("memsize_of_all", (ruby.class_thread(),))?;
    let all: u64 = by_type.fetch(ruby.sym_new("TOTAL"))?;
    Ok(Some(all.saturating_sub(threads)))
}

/// The collector's roots of that kind, in the order that it marks them. Empty beside another Ractor,
/// where asking can crash Ruby.
pub fn roots(ruby: &Ruby, category: &str) -> Result<RArray, Error> {
    if ractor::has_others(ruby)? {
        return Ok(ruby.ary_new());
    }
    LISTING.set(RubyThread::current(ruby).value());
    let all = module(ruby).and_then(|it| it.funcall("reachable_objects_from_root", ()));
    LISTING.set(0);
    let all: RHash = all?;
    // The Hash compares its keys by identity.
    let found: Option<RArray> = all.funcall::<_, _, RArray>("to_a", ())?.assoc(category)?;
    found.map_or_else(|| Ok(ruby.ary_new()), |pair| pair.entry(1))
}

/// Whether the thread's new objects are the library's: it wraps every internal root in one. Any hook
/// may ask.
pub fn is_listing(thread: RubyThread) -> bool {
    LISTING.get() == thread.value()
}
