//! What a heap snapshot knows of a path beside its objects. It is kept as a marker on that stack.

use super::{Datum, Detail, Marker, Phase, UserMarker};
use crate::Nanos;
use crate::stack_table::StackId;
use std::sync::Arc;

const SHARED: &str = "HEAP_SHARED";
const UNDER_FEW: &str = "HEAP_UNDER_FEW";
const ALLOCATED_AT: &str = "HEAP_ALLOCATED_AT";

/// Each is about some bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HeapNote<'a> {
    /// They are at or under the path, and something outside it holds them too.
    Shared,
    /// They are at or under the path, and just a few of the objects there hold them.
    UnderFew,
    /// They are at the path, and that file and line allocated them.
    AllocatedAt(&'a str, i32),
}

impl<'a> HeapNote<'a> {
    pub fn marker(self, time: Nanos, stack: StackId, bytes: u64) -> Marker {
        let (name, kind) = match self {
            Self::Shared => ("Shared", SHARED),
            Self::UnderFew => ("Under a few objects", UNDER_FEW),
            Self::AllocatedAt(..) => ("Allocated at", ALLOCATED_AT),
        };
        let mut data = Datum::fields([("type", kind.to_owned().into()), ("bytes", bytes.into())]);
        if let Self::AllocatedAt(file, line) = self {
            data.set("file", file.to_owned().into());
            data.set("line", Datum::Integer(line.into()));
        }
        let user = UserMarker {
            name: name.into(),
            phase: Phase::Instant,
            data,
        };
        Marker {
            cause: Some(stack),
            ..Marker::instant(time, Detail::User(Arc::new(user)))
        }
    }

    pub fn of(marker: &'a Marker) -> Option<(Self, StackId, u64)> {
        let Detail::User(user) = &marker.detail else {
            return None;
        };
        let (text, number) = (
            |key| user.data.get(key)?.as_str(),
            |key| user.data.get(key)?.as_u64(),
        );
        let note = match text("type")? {
            SHARED => Self::Shared,
            UNDER_FEW => Self::UnderFew,
            ALLOCATED_AT => Self::AllocatedAt(text("file")?, number("line")? as i32),
            _ => return None,
        };
        Some((note, marker.cause?, number("bytes")?))
    }
}
