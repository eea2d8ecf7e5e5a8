//! Plain data from the program: marker payloads, metadata and counters.

use crate::memory;
use serde::de::{Error, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;

/// Like a JSON value, but with Ruby's symbols, so that data reads back as it was given.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Datum {
    #[default]
    Nil,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(Cow<'static, str>),
    Symbol(Cow<'static, str>),
    List(Vec<Datum>),
    Map(Vec<(Datum, Datum)>),
}

impl Datum {
    /// Any other integer is written as a string.
    pub const JSON_INTEGERS: RangeInclusive<i128> = i64::MIN as i128..=u64::MAX as i128;

    /// The bytes that a small `serde_json` object takes: it is a whole node of a B-tree.
    pub const JSON_OBJECT_MEMORY: usize = 800;

    pub fn symbol(name: &'static str) -> Self {
        Self::Symbol(name.into())
    }

    /// A map with symbols for keys.
    pub fn fields(fields: impl IntoIterator<Item = (&'static str, Datum)>) -> Self {
        Self::Map(
            fields
                .into_iter()
                .map(|(key, value)| (Self::symbol(key), value))
                .collect(),
        )
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Symbol(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_u64(&self) -> Option<u64> {
        match *self {
            Self::Integer(number) => number.try_into().ok(),
            _ => None,
        }
    }

    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Integer(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    /// A map's entries. Anything else has none.
    pub fn entries(&self) -> &[(Datum, Datum)] {
        match self {
            Self::Map(entries) => entries,
            _ => &[],
        }
    }

    /// The value under a key that is a string or a symbol.
    pub fn get(&self, key: &str) -> Option<&Datum> {
        self.entries()
            .iter()
            .find(|(name, _)| name.as_str() == Some(key))
            .map(|(_, value)| value)
    }

    /// The list under a key. Anything else there is an empty one.
    pub fn list(&self, key: &str) -> &[Datum] {
        match self.get(key) {
            Some(Self::List(items)) => items,
            _ => &[],
        }
    }

    /// Adds or replaces an entry, if this is a map.
    pub fn set(&mut self, key: &'static str, value: Datum) {
        self.remove(key);
        if let Self::Map(entries) = self {
            memory::push(entries, (Self::symbol(key), value));
        }
    }

    pub fn remove(&mut self, key: &str) {
        if let Self::Map(entries) = self {
            entries.retain(|(name, _)| name.as_str() != Some(key));
        }
    }

    /// Like `clone`, but a lack of [`memory`] unwinds.
    pub fn checked_clone(&self) -> Self {
        match self {
            Self::List(items) => Self::List(memory::collect(items.iter().map(Self::checked_clone))),
            Self::Map(entries) => {
                let copy =
                    |(key, value): &(Self, Self)| (key.checked_clone(), value.checked_clone());
                Self::Map(memory::collect(entries.iter().map(copy)))
            }
            _ => {
                memory::require(self.as_str().map_or(0, str::len));
                self.clone()
            }
        }
    }

    /// An upper estimate of the bytes that it takes as a `serde_json::Value`.
    pub fn json_memory(&self) -> usize {
        const SCALAR: usize = 32;
        const ALLOCATION: usize = 32;
        match self {
            Self::Text(text) | Self::Symbol(text) => SCALAR + ALLOCATION + text.len(),
            Self::List(items) => {
                SCALAR + ALLOCATION + items.iter().map(Self::json_memory).sum::<usize>()
            }
            Self::Map(entries) => {
                let entry = |(key, value): &(Self, Self)| {
                    ALLOCATION + key.json_memory() + value.json_memory()
                };
                Self::JSON_OBJECT_MEMORY + entries.iter().map(entry).sum::<usize>()
            }
            _ => SCALAR,
        }
    }

    /// A string as it is, and anything else as JSON.
    pub fn to_text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) | Self::Symbol(text) => Cow::Borrowed(text),
            Self::Integer(number) => number.to_string().into(),
            Self::Float(number) if !number.is_finite() => non_finite_name(*number).into(),
            _ => serde_json::to_string(self).unwrap_or_default().into(),
        }
    }
}

impl From<u64> for Datum {
    fn from(number: u64) -> Self {
        Self::Integer(number.into())
    }
}

impl From<String> for Datum {
    fn from(text: String) -> Self {
        Self::Text(text.into())
    }
}

impl Serialize for Datum {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Nil => serializer.serialize_unit(),
            Self::Bool(flag) => serializer.serialize_bool(*flag),
            Self::Integer(number) if Self::JSON_INTEGERS.contains(number) => {
                serializer.serialize_i128(*number)
            }
            Self::Integer(number) => serializer.collect_str(number),
            Self::Float(number) if number.is_finite() => serializer.serialize_f64(*number),
            Self::Float(number) => serializer.serialize_str(non_finite_name(*number)),
            Self::Text(text) | Self::Symbol(text) => serializer.serialize_str(text),
            Self::List(items) => serializer.collect_seq(items),
            Self::Map(entries) => {
                serializer.collect_map(entries.iter().map(|(key, value)| (key.to_text(), value)))
            }
        }
    }
}

/// A map keeps its order, and gets symbols for keys, as Ruby code would write them.
impl<'de> Deserialize<'de> for Datum {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Datum;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_unit<E: Error>(self) -> Result<Datum, E> {
        Ok(Datum::Nil)
    }

    fn visit_bool<E: Error>(self, flag: bool) -> Result<Datum, E> {
        Ok(Datum::Bool(flag))
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Datum, E> {
        Ok(Datum::Integer(number.into()))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Datum, E> {
        Ok(number.into())
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<Datum, E> {
        Ok(Datum::Float(number))
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Datum, E> {
        memory::require(text.len());
        Ok(text.to_owned().into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Datum, A::Error> {
        let mut list = Vec::new();
        while let Some(item) = items.next_element()? {
            memory::push(&mut list, item);
        }
        Ok(Datum::List(list))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Datum, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry()? {
            let key = match key {
                Datum::Text(name) => Datum::Symbol(name),
                other => other,
            };
            memory::push(&mut entries, (key, value));
        }
        Ok(Datum::Map(entries))
    }
}

/// JSON has no such numbers, so they are spelled out as Ruby does.
fn non_finite_name(number: f64) -> &'static str {
    match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}
