//! Exceptions of one class that one stack raised, close together. They are kept as a marker.

use super::{Datum, Detail, Marker, Phase, UserMarker};
use crate::Nanos;
use crate::stack_table::StackId;
use std::ops::Range;
use std::sync::Arc;

const NAME: &str = "Raised";
const TYPE: &str = "RAISES";

#[derive(Clone, Copy)]
pub struct Raises<'a> {
    pub class: &'a str,
    pub stack: StackId,
    pub count: u64,
}

impl<'a> Raises<'a> {
    /// `times` runs from the first to the last.
    pub fn marker(self, times: Range<Nanos>) -> Marker {
        let user = UserMarker {
            name: NAME.into(),
            phase: Phase::Interval,
            data: Datum::fields([
                ("type", TYPE.to_owned().into()),
                ("class", self.class.to_owned().into()),
                ("count", self.count.into()),
            ]),
        };
        Marker {
            cause: Some(self.stack),
            ..Marker::interval(times.start, times.end, Detail::User(Arc::new(user)))
        }
    }

    pub fn of(marker: &'a Marker) -> Option<Self> {
        let user = match &marker.detail {
            Detail::User(user) if user.name == NAME => user,
            _ => return None,
        };
        user.data.get("type")?.as_str().filter(|&it| it == TYPE)?;
        Some(Self {
            class: user.data.get("class")?.as_str()?,
            stack: marker.cause?,
            count: user.data.get("count")?.as_u64()?,
        })
    }
}
