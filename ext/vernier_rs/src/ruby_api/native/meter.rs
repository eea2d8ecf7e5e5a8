//! `VernierRs::Native::Meter`, which measures one request.

use super::threads::{label_set, short_text};
use crate::request_record::{self, RequestRecord};
use crate::ruby_api::variadic;
use crate::sampler::requests;
use crate::vm::{VALUE, error};
use magnus::rb_sys::{AsRawValue, FromRawValue};
use magnus::{Error, Module, Object, RHash, RModule, Ruby, TryConvert, Value, function, method};
use std::sync::Arc;
use vernier_rs_core::profile::Request;

#[derive(magnus::DataTypeFunctions, magnus::TypedData)]
#[magnus(class = "VernierRs::Native::Meter", free_immediately)]
struct Meter(Arc<requests::Meter>);

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method(
        "request_struct",
        variadic!(function, request_record::define_struct),
    )?;
    let class = crate::ruby_api::define_class::<Meter>(&Ruby::get_with(native), native, "Meter")?;
    class.define_singleton_method("start", function!(start, 1))?;
    class.define_singleton_method("attend", function!(attend, 1))?;
    class.define_method("note_renaming", method!(note_renaming, 1))?;
    class.define_method("note_unfinished", method!(note_unfinished, 2))?;
    class.define_method("finish", method!(finish, 1))
}

fn start(ruby: &Ruby, outer: Option<&Meter>) -> Option<Meter> {
    requests::Meter::start(ruby, outer.map(|outer| &outer.0)).map(Meter)
}

fn attend(ruby: &Ruby, meter: Option<&Meter>) {
    requests::attend(ruby, meter.map(|meter| &meter.0));
}

fn note_renaming(ruby: &Ruby, this: &Meter, has_own_labels: bool) {
    this.0.note_renaming(ruby, has_own_labels);
}

fn finish(ruby: &Ruby, this: &Meter, record: Value) -> Result<(), Error> {
    let (name, known) = read(ruby, record)?;
    this.0.finish(ruby, &name, known)
}

fn note_unfinished(
    ruby: &Ruby,
    this: &Meter,
    record: Value,
    labels: Option<RHash>,
) -> Result<(), Error> {
    let (name, known) = read(ruby, record)?;
    this.0
        .note_unfinished(ruby, &name, label_set(ruby, labels)?, known)
}

/// The request's name, and what else only Ruby code knows of it.
fn read(ruby: &Ruby, record: Value) -> Result<(String, Request), Error> {
    // SAFETY: an argument is on the VM's stack, which pins it.
    let record = unsafe { RequestRecord::of(record.as_raw()) };
    let record = record.ok_or_else(|| error(ruby, "a meter needs a request's record"))?;
    // SAFETY: each member is an object, and is on the machine stack from when it is read.
    let value = |member: VALUE| unsafe { Value::from_raw(member) };
    let text = |member| {
        let value = Option::<Value>::try_convert(value(member))?;
        value.map(|value| short_text(ruby, value)).transpose()
    };
    let name = short_text(ruby, value(record.name()))?;
    let queued = Option::<f64>::try_convert(value(record.queued()))?;
    let known = Request {
        id: text(record.id())?,
        status: TryConvert::try_convert(value(record.status()))?,
        exception: text(record.exception())?,
        queued: queued.map(|seconds| (seconds * 1e9).round() as u64),
        queries: TryConvert::try_convert(value(record.queries()))?,
        action: text(record.action())?,
        format: text(record.format())?,
        trace_id: text(record.trace_id())?,
        backlog: TryConvert::try_convert(value(record.backlog()))?,
        all_busy: Option::try_convert(value(record.all_busy()))?.unwrap_or(0),
        ..Request::default()
    };
    Ok((known.name_with_format(name), known))
}
