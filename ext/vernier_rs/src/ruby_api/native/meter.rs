//! `VernierRs::Native::Meter`, which measures one request.

use super::threads::short_text;
use crate::sampler::requests;
use magnus::{Error, Module, Object, RModule, Ruby, Value, function, method};
use std::sync::Arc;
use vernier_rs_core::profile::Request;

#[derive(magnus::DataTypeFunctions, magnus::TypedData)]
#[magnus(class = "VernierRs::Native::Meter", free_immediately)]
struct Meter(Arc<requests::Meter>);

/// Its id, its status, its exception, its nanoseconds in a queue, and its queries.
type Facts = (
    Option<Value>,
    Option<u16>,
    Option<Value>,
    Option<u64>,
    Option<u64>,
);

pub fn define(native: RModule) -> Result<(), Error> {
    let class = crate::ruby_api::define_class::<Meter>(&Ruby::get_with(native), native, "Meter")?;
    class.define_singleton_method("start", function!(start, 1))?;
    class.define_singleton_method("attend", function!(attend, 1))?;
    class.define_method("note_renaming", method!(note_renaming, 0))?;
    class.define_method("finish", method!(finish, 2))
}

fn start(ruby: &Ruby, outer: Option<&Meter>) -> Option<Meter> {
    requests::Meter::start(ruby, outer.map(|outer| &outer.0)).map(Meter)
}

fn attend(ruby: &Ruby, meter: Option<&Meter>) {
    requests::attend(ruby, meter.map(|meter| &meter.0));
}

fn note_renaming(this: &Meter) {
    this.0.note_renaming();
}

fn finish(ruby: &Ruby, this: &Meter, name: Value, facts: Facts) -> Result<(), Error> {
    let (id, status, exception, queued, queries) = facts;
    let text = |value: Option<Value>| value.map(|value| short_text(ruby, value)).transpose();
    let (name, id, exception) = (short_text(ruby, name)?, text(id)?, text(exception)?);
    let known = Request {
        id,
        status,
        exception,
        queued,
        queries,
        ..Request::default()
    };
    this.0.finish(ruby, &name, known)
}
