//! What every reader shares: its errors, and its checked access to a file's tables.

use super::firefox::layout::FORMAT_VERSION;
use crate::memory::{self, Grow};
use crate::stack_table::{C_FUNCTION_FILE, Func};
use std::fmt;

/// Why a file can't be read. It reads as the rest of a sentence that began with the file's name.
#[derive(Debug, PartialEq, Eq)]
pub enum ReadError {
    Empty,
    Truncated,
    TooLarge {
        limit: u64,
    },
    /// What it is, or isn't.
    Foreign(String),
    Inconsistent(String),
    Newer {
        version: u64,
    },
    /// It lacks the one that was asked for, and has these.
    NoSampleType(String),
}

impl fmt::Display for ReadError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Empty => write!(out, "is empty"),
            Self::Truncated => write!(out, "is truncated: it ends in the middle of the profile"),
            Self::TooLarge { limit } => {
                write!(
                    out,
                    "is too large: it unpacks past the limit of {limit} bytes"
                )
            }
            Self::Foreign(what) => write!(out, "is not a profile that can be read: {what}"),
            Self::Inconsistent(what) => write!(out, "is inconsistent: {what}"),
            Self::NoSampleType(others) => write!(out, "has no such sample type: {others}"),
            Self::Newer { version } => write!(
                out,
                "has format version {version}, and this vernier_rs reads up to {}: upgrade the gem",
                FORMAT_VERSION
            ),
        }
    }
}

impl std::error::Error for ReadError {}

/// The row that an index in a file points to.
pub fn row<'a, T>(
    rows: &'a [T],
    index: impl TryInto<usize> + fmt::Display + Copy,
    kind: &str,
) -> Result<&'a T, ReadError> {
    index
        .try_into()
        .ok()
        .and_then(|index| rows.get(index))
        .ok_or_else(|| {
            ReadError::Inconsistent(format!(
                "{kind} {index} is out of range, as there are {}",
                rows.len()
            ))
        })
}

/// Like [`memory::collect`], but stops at the first error.
pub fn try_collect<T>(
    rows: impl Iterator<Item = Result<T, ReadError>>,
) -> Result<Vec<T>, ReadError> {
    let mut list = Vec::new();
    list.make_room(rows.size_hint().0);
    for row in rows {
        memory::push(&mut list, row?);
    }
    Ok(list)
}

/// What rbspy writes in place of a name or a path.
pub fn is_unknown(text: &str) -> bool {
    matches!(text, "unknown" | "(unknown)")
}

/// A function of a file that has one path for it. rbspy marks a C function in its name, and
/// Pyroscope's agents put `path:line - ` before a name.
pub fn func(name: &str, path: &str, first_line: i32) -> Func {
    let after_place = || {
        name.strip_prefix(path)?
            .strip_prefix(':')?
            .split_once(" - ")
    };
    let name = after_place().map_or(name, |it| it.1);
    match name.strip_suffix(" [c function]") {
        Some(name) => Func {
            name: func_text(if is_unknown(name) {
                "(unknown C function)"
            } else {
                name
            }),
            absolute_path: C_FUNCTION_FILE.into(),
            ..Func::default()
        },
        None => Func {
            name: func_text(name),
            path: func_text(if is_unknown(path) { "" } else { path }),
            first_line,
            ..Func::default()
        },
    }
}

/// A function's name or path. A file can use one long string any number of times.
pub fn func_text(text: &str) -> Box<str> {
    // The stack table makes two more copies.
    memory::require(3 * text.len());
    text.into()
}
