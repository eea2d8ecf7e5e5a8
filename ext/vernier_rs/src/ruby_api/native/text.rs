//! Text and terminals. The JSON functions spare autorun the `json` gem.

use crate::ruby_api::datum;
use crate::vm::text::to_bytes;
use crate::vm::{contain, nogvl};
use magnus::{Error, Object, RModule, RString, Ruby, Value, function};
use std::os::fd::{BorrowedFd, RawFd};
use vernier_rs_core::os::terminal;
use vernier_rs_core::profile::{Datum, Roots};
use vernier_rs_core::report;

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("printable", function!(printable, 1))?;
    native.define_singleton_method("short_name", function!(short_name, 2))?;
    native.define_singleton_method("parse_json", function!(parse_json, 1))?;
    native.define_singleton_method("generate_json", function!(generate_json, 1))?;
    native.define_singleton_method("terminal_width", function!(terminal::width, 1))?;
    native.define_singleton_method("write_unless_stalled", function!(write_unless_stalled, 2))
}

fn printable(ruby: &Ruby, text: Value) -> Result<String, Error> {
    let text = datum::describe(ruby, text)?;
    contain(ruby, || Ok(report::printable(&text).into()))
}

fn short_name(ruby: &Ruby, roots: Value, path: Value) -> Result<String, Error> {
    let roots: Roots = datum::parse(ruby, roots)?;
    Ok(roots.locate(&datum::describe(ruby, path)?).1.into())
}

/// Nil if it isn't JSON. An object's keys become Symbols.
fn parse_json(ruby: &Ruby, text: Value) -> Result<Value, Error> {
    let text = datum::describe(ruby, text)?;
    let parsed = contain(ruby, || Ok(serde_json::from_str::<Datum>(&text)))?;
    datum::to_ruby(ruby, &parsed.unwrap_or_default())
}

fn generate_json(ruby: &Ruby, value: Value) -> Result<Option<String>, Error> {
    Ok(serde_json::to_string(&datum::from_ruby(ruby, value)?).ok())
}

/// False if only a part of the text was written.
fn write_unless_stalled(ruby: &Ruby, descriptor: RawFd, text: RString) -> Result<bool, Error> {
    let bytes = contain(ruby, || Ok(to_bytes(text)))?;
    // SAFETY: the descriptor is that of an open IO, which the caller keeps open.
    let stream = unsafe { BorrowedFd::borrow_raw(descriptor) };
    nogvl::run(ruby, || {
        terminal::write_unless_stalled(stream, &bytes).is_ok()
    })
}
