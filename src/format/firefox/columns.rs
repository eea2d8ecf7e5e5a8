//! Streams rows as the format's tables: an object with one array a column, and a `length`.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

/// `columns!(rows, |row| { "name": value, ... })` serialises without copying the rows.
macro_rules! columns {
    ($rows:expr, |$row:ident| { $($name:literal: $value:expr,)* }) => {{
        $crate::format::firefox::columns::Table(columns!(@nest $rows, $row, $($name: $value,)*))
    }};
    (@nest $rows:expr, $row:ident,) => {
        $crate::format::firefox::columns::Length($rows.len())
    };
    (@nest $rows:expr, $row:ident, $name:literal: $value:expr, $($rest:tt)*) => {
        $crate::format::firefox::columns::Column {
            name: $name,
            values: $rows.iter().map(|#[allow(unused_variables)] $row| $value),
            rest: columns!(@nest $rows, $row, $($rest)*),
        }
    };
}
pub(super) use columns;

pub struct Table<T>(pub T);

/// One column, and those that follow it.
pub struct Column<I, R> {
    pub name: &'static str,
    pub values: I,
    pub rest: R,
}

/// Follows the last column.
pub struct Length(pub usize);

pub trait Entries {
    fn write<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error>;
}

impl<I: Iterator<Item: Serialize> + Clone, R: Entries> Entries for Column<I, R> {
    fn write<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        map.serialize_entry(self.name, &Values(&self.values))?;
        self.rest.write(map)
    }
}

impl Entries for Length {
    fn write<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        map.serialize_entry("length", &self.0)
    }
}

impl<T: Entries> Serialize for Table<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        self.0.write(&mut map)?;
        map.end()
    }
}

struct Values<'a, I>(&'a I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Values<'_, I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}
