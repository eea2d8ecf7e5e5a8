//! The functions of `VernierRs::Native` that spare the command and autorun a gem, or do what Ruby can't.

use super::datum;
use magnus::{Error, Object, RModule, Ruby, Value, function};
use vernier_rs_core::os::{self, relay};
use vernier_rs_core::profile::Datum;

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("terminal_width", function!(os::terminal_width, 1))?;
    native.define_singleton_method(
        "take_signals",
        function!(|signals: Vec<i32>| relay::take(&signals), 1),
    )?;
    native.define_singleton_method("relay_signals_to", function!(relay::to, 1))?;
    native.define_singleton_method("die_of", function!(relay::die_of, 1))?;
    native.define_singleton_method("parse_json", function!(parse_json, 1))?;
    native.define_singleton_method("generate_json", function!(generate_json, 1))
}

/// Nil if it isn't JSON. An object's keys become Symbols.
fn parse_json(ruby: &Ruby, text: Value) -> Result<Value, Error> {
    datum::to_ruby(
        ruby,
        &serde_json::from_str::<Datum>(&datum::describe(ruby, text)?).unwrap_or_default(),
    )
}

fn generate_json(ruby: &Ruby, value: Value) -> Result<Option<String>, Error> {
    Ok(serde_json::to_string(&datum::from_ruby(ruby, value)?).ok())
}
