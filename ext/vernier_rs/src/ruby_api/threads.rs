//! The functions of `VernierRs::Native` through which Ruby tells the sampler about threads.

use super::datum;
use crate::sampler;
use crate::vm::thread::RubyThread;
use magnus::r_hash::ForEach;
use magnus::rb_sys::{AsRawId, AsRawValue};
use magnus::value::{Id, ReprValue};
use magnus::{Error, Object, RHash, RModule, Ruby, StaticSymbol, Thread, Value, function};

const LONGEST_LABEL: usize = 256;

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("thread_identifier=", function!(set_identifier, 1))?;
    native.define_singleton_method("adopt_thread", function!(adopt, 3))?;
    native.define_singleton_method("sampling?", function!(sampler::is_active, 0))?;
    native.define_singleton_method("keep_labels", function!(keep_labels, 2))?;
    native.define_singleton_method("label_thread", function!(label, 2))?;
    native.define_singleton_method("disown_thread", function!(disown, 1))
}

fn set_identifier(ruby: &Ruby, identifier: Value) {
    sampler::set_identifier(ruby, identifier);
}

fn adopt(ruby: &Ruby, thread: Thread, runnable: bool, native_id: Option<u64>) {
    // SAFETY: it comes from `Thread.list`, and is on this stack until the registry pins it.
    sampler::adopt(
        ruby,
        unsafe { RubyThread::from_raw(thread.as_raw()) },
        runnable,
        native_id,
    );
}

/// Sets a fiber-local variable, unless the thread is frozen. Returns whether the sampler is on.
fn keep_labels(ruby: &Ruby, key: StaticSymbol, labels: Value) -> bool {
    let thread = ruby.thread_current();
    if !thread.is_frozen() {
        // SAFETY: the GVL is held, and the call raises only for a frozen thread.
        unsafe {
            rb_sys::rb_thread_local_aset(thread.as_raw(), Id::from(key).as_raw(), labels.as_raw())
        };
    }
    sampler::is_active()
}

/// `labels` is a Hash or nil. A name or a value becomes its `to_s`, and a nil value is no label.
fn label(ruby: &Ruby, thread: Thread, labels: Option<RHash>) -> Result<(), Error> {
    let mut set = Vec::new();
    let text =
        |value| datum::describe(ruby, value).map(|text| text.chars().take(LONGEST_LABEL).collect());
    labels.map_or(Ok(()), |labels| {
        labels.foreach(|name: Value, value: Option<Value>| {
            set.extend(
                value
                    .map(|value| Ok::<_, Error>((text(name)?, text(value)?)))
                    .transpose()?,
            );
            Ok(ForEach::Continue)
        })
    })?;
    // SAFETY: it has started, and is on this stack.
    sampler::set_labels(unsafe { RubyThread::from_raw(thread.as_raw()) }, set);
    Ok(())
}

fn disown(ruby: &Ruby, thread: Thread) {
    // SAFETY: it comes from `Thread.list`, and is on this stack.
    sampler::disown(ruby, unsafe { RubyThread::from_raw(thread.as_raw()) });
}
