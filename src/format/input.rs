//! Unpacks a file, and tells its format from its content.

use super::{collapsed, firefox, pprof};
use crate::os;
use crate::profile::{Annotations, Profile};
use flate2::bufread::MultiGzDecoder;
use std::borrow::Cow;
use std::fmt;
use std::io::{ErrorKind, Read};

/// How much of a file is looked at to tell its format.
const HEAD: usize = 4096;

/// pprof is denser than JSON by about this much, so its limit is that much lower.
const PPROF_DENSITY: u64 = 16;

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
            Self::Newer { version } => write!(
                out,
                "has format version {version}, and this vernier_rs reads up to {}: upgrade the gem",
                firefox::FORMAT_VERSION
            ),
        }
    }
}

impl std::error::Error for ReadError {}

/// Reads any format that can be read, gzipped or not, if it unpacks to at most `limit` bytes.
pub fn read(bytes: &[u8], limit: u64) -> Result<(Profile, Annotations), ReadError> {
    let bytes = unpacked(bytes, limit)?;
    let (profile, annotations) = match text_in(&bytes) {
        None => pprof::read(&bytes, limit_for(&bytes, limit))?,
        Some(text) if is_json(&text) => firefox::read(&text)?,
        Some(text) => (collapsed::read(&text)?, Annotations::default()),
    };
    if !profile.has_sane_totals() {
        return Err(ReadError::Inconsistent(
            "its weights or times are too large to add up".into(),
        ));
    }
    Ok((profile, annotations))
}

/// The file's text, if it is JSON.
pub fn json_in(bytes: &[u8], limit: u64) -> Result<Option<String>, ReadError> {
    Ok(text_in(&unpacked(bytes, limit)?)
        .filter(|text| is_json(text))
        .map(Cow::into_owned))
}

fn text_in(bytes: &[u8]) -> Option<Cow<'_, str>> {
    (!is_binary(bytes)).then(|| encoding_rs::UTF_8.decode(bytes).0)
}

/// A collapsed stack may begin with a brace too, as in `{main}`.
fn is_json(text: &str) -> bool {
    let inside = text.trim_start().strip_prefix('{');
    inside.is_some_and(|rest| matches!(rest.trim_start().chars().next(), None | Some('"' | '}')))
}

fn unpacked(bytes: &[u8], limit: u64) -> Result<Cow<'_, [u8]>, ReadError> {
    let bytes: Cow<_> = if bytes.starts_with(&[0x1f, 0x8b]) {
        gunzip(bytes, limit)?.into()
    } else {
        bytes.into()
    };
    let limit = limit_for(&bytes, limit);
    if bytes.len() as u64 > limit {
        Err(ReadError::TooLarge { limit })
    } else {
        Ok(bytes)
    }
}

/// Stops one byte past the limit.
fn gunzip(bytes: &[u8], limit: u64) -> Result<Vec<u8>, ReadError> {
    let (mut decoder, mut unpacked) = (MultiGzDecoder::new(bytes), Vec::new());
    let mut fill = |unpacked: &mut Vec<u8>, length: u64| {
        let wanted = length.saturating_sub(unpacked.len() as u64);
        (&mut decoder)
            .take(wanted)
            .read_to_end(unpacked)
            .map_err(|error| match error.kind() {
                ErrorKind::UnexpectedEof => ReadError::Truncated,
                _ => ReadError::Inconsistent(format!("its gzip data is damaged ({error})")),
            })
    };
    fill(&mut unpacked, HEAD as u64)?;
    let limit = limit_for(&unpacked, limit);
    // A gzip file ends with its size, which is believed as far as deflate can pack.
    let stated = bytes
        .last_chunk()
        .map_or(0, |&size| u32::from_le_bytes(size));
    let _ = unpacked.try_reserve(limit.min(stated.into()).min(1032 * bytes.len() as u64) as usize);
    os::prefer_huge_pages(unpacked.spare_capacity_mut());
    fill(&mut unpacked, limit.saturating_add(1))?;
    Ok(unpacked)
}

fn limit_for(bytes: &[u8], limit: u64) -> u64 {
    if is_binary(bytes) {
        limit / PPROF_DENSITY
    } else {
        limit
    }
}

/// Every pprof file has a backspace near its start: the tag of a sample type's name.
fn is_binary(bytes: &[u8]) -> bool {
    encoding_rs::Encoding::for_bom(bytes).is_none()
        && bytes.iter().take(HEAD).any(|&byte| byte < b'\t')
}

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
