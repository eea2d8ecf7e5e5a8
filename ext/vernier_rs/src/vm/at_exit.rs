//! Looks at Ruby's list of `at_exit` blocks. The list is private (`eval_jump.c`), but it is one of
//! the GC's roots.

use super::capabilities::Premise;
use super::internals::objspace;
use super::{gc, objspace_library};
use magnus::rb_sys::FromRawValue;
use magnus::{Error, RArray, Ruby, Value};

const CATEGORY: &str = "end_proc";

/// What has yet to run, in the order that it will. A C extension's entry may be any object.
pub fn pending(ruby: &Ruby) -> Result<RArray, Error> {
    if !Premise::KnownRuby.holds() {
        return objspace_library::roots(ruby, CATEGORY);
    }
    // The list keeps them alive, but a compaction could move them.
    let _no_collection = gc::Disabled::new(ruby);
    // SAFETY: the GC marks each of these words, so each is an object.
    let is_proc = |word| unsafe { rb_sys::rb_obj_is_proc(word) } == rb_sys::Qtrue as rb_sys::VALUE;
    let blocks = (objspace::roots(ruby).into_iter())
        .filter(|&(category, word)| category.to_bytes() == CATEGORY.as_bytes() && is_proc(word));
    // SAFETY: as above.
    Ok(ruby.ary_from_iter(blocks.map(|(_, word)| unsafe { Value::from_raw(word) })))
}
