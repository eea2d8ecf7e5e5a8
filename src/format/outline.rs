//! The little that it takes to tell whether a file is wanted.

use crate::Nanos;
use crate::profile::{Datum, Meta, Mode};
use std::ops::RangeInclusive;

#[derive(Clone, Debug, PartialEq)]
pub struct Outline {
    pub mode: Mode,
    pub interval: Nanos,
    /// Counted from the Unix epoch. It starts at zero if the file has no date.
    pub span: RangeInclusive<Nanos>,
    pub pid: u32,
    pub release: Option<String>,
    /// The application's folder, which a deploy may name after the release.
    pub app: Option<String>,
    /// It is from the header of a file that we wrote.
    pub is_ours: bool,
    /// The header says that the request which was asked for has no record here.
    pub lacks_request: bool,
}

impl Outline {
    pub fn of(meta: &Meta, options: &Datum) -> Self {
        Self {
            mode: meta.mode,
            interval: meta.interval,
            span: meta.unix_span(),
            pid: meta.pid,
            release: Self::release_in(options),
            app: meta.roots.app.clone(),
            is_ours: false,
            lacks_request: false,
        }
    }

    pub fn release_in(options: &Datum) -> Option<String> {
        Some(options.get("release")?.as_str()?.to_owned())
    }
}

impl Default for Outline {
    fn default() -> Self {
        Self::of(&Meta::default(), &Datum::default())
    }
}
