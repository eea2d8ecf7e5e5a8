//! Plain data from the program: marker payloads, metadata and counters.

use serde::{Serialize, Serializer};
use std::borrow::Cow;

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
    pub fn symbol(name: &'static str) -> Self {
        Self::Symbol(name.into())
    }

    /// A map with symbols for keys.
    pub fn fields(fields: impl IntoIterator<Item = (&'static str, Datum)>) -> Self {
        Self::Map(fields.into_iter().map(|(key, value)| (Self::symbol(key), value)).collect())
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) | Self::Symbol(text) => Some(text),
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
        self.entries().iter().find(|(name, _)| name.as_str() == Some(key)).map(|(_, value)| value)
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
            entries.push((Self::symbol(key), value));
        }
    }

    pub fn remove(&mut self, key: &str) {
        if let Self::Map(entries) = self {
            entries.retain(|(name, _)| name.as_str() != Some(key));
        }
    }

    /// A string as it is, and anything else as JSON.
    pub fn to_text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) | Self::Symbol(text) => Cow::Borrowed(text),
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
            Self::Integer(number) => serializer.serialize_i128(*number),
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

/// JSON has no such numbers, so they are spelled out as Ruby does.
fn non_finite_name(number: f64) -> &'static str {
    match number {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ => "NaN",
    }
}
