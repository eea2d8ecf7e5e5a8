//! The little that it takes to tell whether a file is wanted.

use crate::Nanos;
use crate::profile::{Meta, Mode};
use std::ops::RangeInclusive;

#[derive(Clone, Debug, PartialEq)]
pub struct Outline {
    pub mode: Mode,
    pub interval: Nanos,
    /// Counted from the Unix epoch. It starts at zero if the file has no date.
    pub span: RangeInclusive<Nanos>,
    /// It is from the header of a file that we wrote.
    pub is_ours: bool,
    /// The header says that the request which was asked for has no record here.
    pub lacks_request: bool,
}

impl Outline {
    pub fn of(meta: &Meta) -> Self {
        Self {
            mode: meta.mode,
            interval: meta.interval,
            span: meta.unix_span(),
            is_ours: false,
            lacks_request: false,
        }
    }
}

impl Default for Outline {
    fn default() -> Self {
        Self::of(&Meta::default())
    }
}
