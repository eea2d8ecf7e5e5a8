//! Threads, fibers and their labels.

use crate::ruby_api::datum;
use crate::sampler::{self, deadlock};
use crate::vm::capabilities::Capability;
use crate::vm::internals::fiber::Fiber;
use crate::vm::{contain, thread};
use magnus::r_hash::ForEach;
use magnus::rb_sys::{AsRawId, AsRawValue, FromRawValue};
use magnus::value::{Id, ReprValue};
use magnus::{Error, Object, RHash, RModule, RString, Ruby, StaticSymbol, Thread, Value, function};
use vernier_rs_core::profile::{LabelSet, SpanIds};

const LONGEST_LABEL: usize = 256;

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("thread_inspector=", function!(thread::set_inspector, 1))?;
    native.define_singleton_method("own_thread_class=", function!(thread::set_own_class, 1))?;
    native.define_singleton_method("program_has_run?", function!(deadlock::has_program_run, 0))?;
    native.define_singleton_method(
        "stop_watching_program",
        function!(deadlock::stop_watching, 0),
    )?;
    native.define_singleton_method("check_for_deadlock", function!(deadlock::check, 0))?;
    native.define_singleton_method("sampling?", function!(sampler::is_active, 0))?;
    native.define_singleton_method("disown_start", function!(sampler::disown_start, 0))?;
    native.define_singleton_method("keep_labels", function!(keep_labels, 2))?;
    native.define_singleton_method(
        "take_unknown_fibers",
        function!(sampler::take_unknown_fibers, 0),
    )?;
    native.define_singleton_method("fiber_local", function!(fiber_local, 2))?;
    native.define_singleton_method("adopt_fiber", function!(adopt_fiber, 2))?;
    native.define_singleton_method("link_thread", function!(link_thread, 3))?;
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

fn label_thread(ruby: &Ruby, thread: Thread, labels: Option<RHash>) -> Result<(), Error> {
    sampler::set_labels(ruby, thread.as_raw(), label_set(ruby, labels)?);
    Ok(())
}

/// The ids are OpenTelemetry's, of 16 bytes and 8. With any others, the thread has no span.
fn link_thread(thread: Thread, trace: Option<RString>, span: Option<RString>) {
    fn bytes<const N: usize>(id: Option<RString>) -> Option<[u8; N]> {
        let id = id?;
        // SAFETY: the bytes are copied before any Ruby code can run.
        unsafe { id.as_slice() }.try_into().ok()
    }
    let ids = bytes(trace).zip(bytes(span)).map(|(trace, span)| SpanIds {
        trace: u128::from_be_bytes(trace),
        span: u64::from_be_bytes(span),
    });
    sampler::set_span(thread.as_raw(), ids);
}

/// What `Thread#[]` would give in that fiber.
fn fiber_local(fiber: magnus::Fiber, key: StaticSymbol) -> Option<Value> {
    // SAFETY: the GVL is held, and the look-up reads only a thread's `ec`, and gives an object.
    unsafe {
        let look_up = |thread| rb_sys::rb_thread_local_aref(thread, Id::from(key).as_raw());
        Some(Value::from_raw(living(fiber)?.as_thread(look_up)))
    }
}

fn adopt_fiber(ruby: &Ruby, fiber: magnus::Fiber, labels: Option<RHash>) -> Result<(), Error> {
    let set = label_set(ruby, labels)?;
    contain(ruby, || {
        if let Some(fiber) = living(fiber) {
            sampler::adopt_fiber(ruby, fiber, set);
        }
        Ok(())
    })
}

/// The result is good while the argument is on the VM's stack.
fn living<'a>(fiber: magnus::Fiber) -> Option<Fiber<'a>> {
    // SAFETY: the argument keeps the fiber alive, and the layouts are known.
    let fiber = Capability::FiberWaits
        .is_on()
        .then(|| unsafe { Fiber::of(fiber.as_raw()) })?;
    fiber.filter(|fiber| !fiber.has_ended())
}

/// A name or a value becomes its `to_s`, and a nil value is no label.
pub fn label_set(ruby: &Ruby, labels: Option<RHash>) -> Result<LabelSet, Error> {
    let text = |value| short_text(ruby, value);
    let mut set = Vec::new();
    if let Some(labels) = labels {
        labels.foreach(|name: Value, value: Option<Value>| {
            if let Some(value) = value {
                set.push((text(name)?, text(value)?));
            }
            Ok(ForEach::Continue)
        })?;
    }
    Ok(set)
}

pub(super) fn short_text(ruby: &Ruby, value: Value) -> Result<String, Error> {
    let mut text = datum::describe(ruby, value)?;
    if text.len() > LONGEST_LABEL {
        text = text.chars().take(LONGEST_LABEL).collect();
    }
    Ok(text)
}
