//! Threads and their labels.

use crate::ruby_api::datum;
use crate::sampler;
use crate::vm::thread;
use magnus::r_hash::ForEach;
use magnus::rb_sys::{AsRawId, AsRawValue};
use magnus::value::{Id, ReprValue};
use magnus::{Error, Object, RHash, RModule, Ruby, StaticSymbol, Thread, Value, function};

const LONGEST_LABEL: usize = 256;

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("thread_inspector=", function!(thread::set_inspector, 1))?;
    native.define_singleton_method("sampling?", function!(sampler::is_active, 0))?;
    native.define_singleton_method("keep_labels", function!(keep_labels, 2))?;
    native.define_singleton_method("label_thread", function!(label_thread, 2))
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

/// A name or a value becomes its `to_s`, and a nil value is no label.
fn label_thread(ruby: &Ruby, thread: Thread, labels: Option<RHash>) -> Result<(), Error> {
    let text = |value| {
        Ok::<_, Error>(
            datum::describe(ruby, value)?
                .chars()
                .take(LONGEST_LABEL)
                .collect(),
        )
    };
    let mut set = Vec::new();
    if let Some(labels) = labels {
        labels.foreach(|name: Value, value: Option<Value>| {
            if let Some(value) = value {
                set.push((text(name)?, text(value)?));
            }
            Ok(ForEach::Continue)
        })?;
    }
    sampler::set_labels(thread.as_raw(), set);
    Ok(())
}
