//! Looks at Ruby's list of `at_exit` blocks.

use super::gc;
use super::internals::objspace;
use magnus::rb_sys::FromRawValue;
use magnus::{RArray, Ruby, Value};

/// The blocks that have yet to run, in the order that they will.
pub fn pending_blocks(ruby: &Ruby) -> RArray {
    // The list keeps them alive, but a compaction could move them.
    let _no_collection = gc::Disabled::new(ruby);
    // SAFETY: the GC marks each of these words, so each is an object.
    let is_proc =
        |&word: &_| unsafe { rb_sys::rb_obj_is_proc(word) } == rb_sys::Qtrue as rb_sys::VALUE;
    let blocks = objspace::end_procs(ruby).into_iter().filter(is_proc);
    // SAFETY: as above.
    ruby.ary_from_iter(blocks.map(|word| unsafe { Value::from_raw(word) }))
}
