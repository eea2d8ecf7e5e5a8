//! Copies plain data between Ruby and Rust.

use crate::vm::contain;
use crate::vm::text::to_text;
use magnus::rb_sys::{AsRawValue, FromRawValue};
use magnus::value::{Qfalse, Qtrue, ReprValue};
use magnus::{
    Error, Fixnum, Float, Integer, IntoValue, Module, RArray, RHash, RModule, RString, Ruby,
    Symbol, Value,
};
use serde::de::DeserializeOwned;
use vernier_rs_core::memory::{self, Grow};
use vernier_rs_core::profile::Datum;

const DEEPEST: usize = 32;

/// Copies a Ruby value. An object that isn't plain data becomes its `to_s`, and a cycle `"..."`.
pub fn from_ruby(ruby: &Ruby, value: Value) -> Result<Datum, Error> {
    contain(ruby, || copy(ruby, value, None))
}

/// Fills a struct from a Hash that this gem's own Ruby made. Keys that it has no field for are
/// ignored.
pub fn parse<T: DeserializeOwned>(ruby: &Ruby, value: Value) -> Result<T, Error> {
    deserialize(ruby, &from_ruby(ruby, value)?)
}

/// Fills a struct from a value that has been copied already.
pub fn deserialize<T: DeserializeOwned>(ruby: &Ruby, datum: &Datum) -> Result<T, Error> {
    serde_json::to_value(datum)
        .and_then(serde_json::from_value)
        .map_err(|cause| Error::new(ruby.exception_arg_error(), cause.to_string()))
}

/// The containers that a value is in. They are on the machine stack, so the GC leaves them in
/// place.
struct Enclosing<'a> {
    container: Value,
    outer: Option<&'a Enclosing<'a>>,
}

fn copy(ruby: &Ruby, value: Value, enclosing: Option<&Enclosing>) -> Result<Datum, Error> {
    let mut containers = std::iter::successors(enclosing, |inner| inner.outer).enumerate();
    let is_endless = containers
        .any(|(depth, inner)| depth >= DEEPEST || inner.container.as_raw() == value.as_raw());
    let inside = Enclosing {
        container: value,
        outer: enclosing,
    };
    let item = |item| copy(ruby, item, Some(&inside));

    Ok(if value.is_nil() {
        Datum::Nil
    } else if Qtrue::from_value(value).is_some() || Qfalse::from_value(value).is_some() {
        Datum::Bool(value.to_bool())
    } else if let Some(Ok(number)) = Integer::from_value(value).map(Integer::to_i128) {
        Datum::Integer(number)
    } else if let Some(number) = Float::from_value(value) {
        Datum::Float(number.to_f64())
    } else if Symbol::from_value(value).is_some() {
        Datum::Symbol(describe(ruby, value)?.into())
    } else if is_endless {
        Datum::Text("...".into())
    } else if let Some(array) = RArray::from_value(value) {
        let mut items = Vec::new();
        for index in 0..array.len() {
            memory::push(&mut items, item(array.entry(index as isize)?)?);
        }
        Datum::List(items)
    } else if let Some(hash) = RHash::from_value(value) {
        let mut entries = Vec::new();
        entries.make_room(hash.len());
        hash.foreach(|key: Value, value: Value| {
            // An unwind must not cross the VM's frames.
            entries.push(contain(ruby, || Ok((item(key)?, item(value)?)))?);
            Ok(magnus::r_hash::ForEach::Continue)
        })?;
        Datum::Map(entries)
    } else {
        describe(ruby, value)?.into()
    })
}

/// A value's `to_s`, or its class's name if it has none that works.
pub fn describe(ruby: &Ruby, value: Value) -> Result<String, Error> {
    if let Some(number) = Fixnum::from_value(value) {
        return Ok(number.to_i64().to_string());
    }
    let string = if Symbol::from_value(value).is_some() {
        // SAFETY: the GVL is held, it is a Symbol, and the call returns its name.
        RString::from_value(unsafe { Value::from_raw(rb_sys::rb_sym2str(value.as_raw())) })
    } else if let Some(string) = RString::from_value(value) {
        Some(string)
    } else {
        let native: RModule = ruby
            .class_object()
            .const_get::<_, RModule>("VernierRs")?
            .const_get("Native")?;
        native.funcall("try_to_s", (value,))?
    };
    match string {
        Some(string) => to_text(ruby, string),
        None => Ok(format!(
            "#<{}>",
            to_text(ruby, value.class().funcall("to_s", ())?)?
        )),
    }
}

pub fn to_ruby(ruby: &Ruby, datum: &Datum) -> Result<Value, Error> {
    Ok(match datum {
        Datum::Nil => ruby.qnil().as_value(),
        &Datum::Bool(flag) => flag.into_value_with(ruby),
        &Datum::Integer(number) => ruby.integer_from_i128(number).as_value(),
        &Datum::Float(number) => number.into_value_with(ruby),
        Datum::Text(text) => ruby.str_new(text).as_value(),
        Datum::Symbol(name) => ruby.to_symbol(name).as_value(),
        Datum::List(items) => ruby
            .ary_try_from_iter(items.iter().map(|item| to_ruby(ruby, item)))?
            .as_value(),
        Datum::Map(entries) => {
            let pairs = entries
                .iter()
                .map(|(key, value)| Ok((to_ruby(ruby, key)?, to_ruby(ruby, value)?)));
            ruby.hash_try_from_iter(pairs.map(|pair: Result<_, Error>| pair))?
                .as_value()
        }
    })
}
