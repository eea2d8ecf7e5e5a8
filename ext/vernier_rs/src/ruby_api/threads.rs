//! The functions of `VernierRs::Native` through which Ruby tells the sampler about threads.

use crate::sampler;
use crate::vm::thread::RubyThread;
use magnus::rb_sys::AsRawValue;
use magnus::{Error, Object, RModule, Ruby, Thread, Value, function};

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("thread_identifier=", function!(set_identifier, 1))?;
    native.define_singleton_method("adopt_thread", function!(adopt, 2))?;
    native.define_singleton_method("disown_thread", function!(disown, 1))
}

fn set_identifier(ruby: &Ruby, identifier: Value) {
    sampler::set_identifier(ruby, identifier);
}

fn adopt(ruby: &Ruby, thread: Thread, runnable: bool) {
    // SAFETY: it comes from `Thread.list`, and is on this stack until the registry pins it.
    sampler::adopt(ruby, unsafe { RubyThread::from_raw(thread.as_raw()) }, runnable);
}

fn disown(ruby: &Ruby, thread: Thread) {
    // SAFETY: it comes from `Thread.list`, and is on this stack.
    sampler::disown(ruby, unsafe { RubyThread::from_raw(thread.as_raw()) });
}
