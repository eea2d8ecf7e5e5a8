//! Unpacks a file, and tells its format from its content.

use super::json::{self, Kind, is_json};
use super::outline::Outline;
use super::reading::ReadError;
use super::unread::{self, Unread};
use super::writing::ZLIB_MEMORY;
use super::{collapsed, cpuprofile, firefox, pprof, speedscope, stackprof};
use crate::memory::{self, Grow};
use crate::os;
use crate::profile::{Annotations, Profile};
use encoding_rs::{CoderResult, Encoding, UTF_8};
use flate2::bufread::MultiGzDecoder;
use std::borrow::Cow;
use std::io::{BufRead, BufReader, ErrorKind, Read};

/// How much of a file is looked at to tell its format.
const HEAD: usize = 4096;

/// A file with a longer header is read whole.
const LONGEST_HEADER: u64 = 4 << 20;

const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];

/// The binary formats are denser than JSON by up to this much, so their limit is that much lower.
const BINARY_DENSITY: u64 = 16;

/// Reads any format that can be read, gzipped or not, if it unpacks to at most `limit` bytes.
pub fn read(bytes: &[u8], limit: u64) -> Result<(Profile, Annotations), ReadError> {
    read_sample_type(bytes, limit, None)
}

/// The same, with a choice among a pprof file's sample types.
pub fn read_sample_type(
    bytes: &[u8],
    limit: u64,
    sample_type: Option<&str>,
) -> Result<(Profile, Annotations), ReadError> {
    let bytes = unpacked(bytes, limit)?;
    let name_kind = |error| match error {
        ReadError::Foreign(_) | ReadError::Inconsistent(_) | ReadError::Truncated => {
            Unread::by_mark(&bytes[..bytes.len().min(HEAD)]).map_or(error, ReadError::from)
        }
        _ => error,
    };
    let (mut profile, annotations) = parse(&bytes, limit, sample_type).map_err(name_kind)?;
    if !profile.has_sane_totals() {
        return Err(ReadError::Inconsistent(
            "its weights or times are too large to add up".into(),
        ));
    }
    profile.find_program();
    Ok((profile, annotations))
}

fn parse(
    bytes: &[u8],
    limit: u64,
    sample_type: Option<&str>,
) -> Result<(Profile, Annotations), ReadError> {
    let bare = |profile| (profile, Annotations::default());
    match text_in(bytes) {
        None if !stackprof::is_dump(bytes) => {
            pprof::read(bytes, limit_for(bytes, limit), sample_type).map(bare)
        }
        _ if sample_type.is_some() => {
            Err(ReadError::NoSampleType("only pprof files have them".into()))
        }
        None => stackprof::read_dump(bytes),
        Some(text) if json::is_list(&text) => Err(unread::LIST.into()),
        Some(text) if !is_json(&text) => collapsed::read(&text).map(bare),
        Some(text) => match json::kind_of(&text) {
            Kind::Firefox => firefox::read(&text),
            Kind::Cpuprofile => cpuprofile::read(&text).map(bare),
            Kind::Speedscope => speedscope::read(&text).map(bare),
            Kind::Stackprof => stackprof::read_json(&text),
            Kind::Unread(kind) => Err(kind.into()),
        },
    }
}

/// Reads only the header. None unless the file begins as we write it.
pub fn outline(file: impl Read, request: Option<&str>) -> Option<Outline> {
    memory::require(ZLIB_MEMORY);
    let mut file = BufReader::with_capacity(HEAD, file);
    let text: Box<dyn Read> = match file.fill_buf().ok()?.starts_with(GZIP_MAGIC) {
        true => Box::new(MultiGzDecoder::new(file)),
        false => Box::new(file),
    };
    firefox::outline(
        BufReader::with_capacity(HEAD, text.take(LONGEST_HEADER)),
        request,
    )
}

/// For a file that has an [`outline`]: false if no string in it can be that id, of a request, a
/// trace or a span.
pub fn may_have_request(bytes: &[u8], limit: u64, id: &str) -> Result<bool, ReadError> {
    let quoted = serde_json::Value::from(id).to_string();
    let opening = &quoted.as_bytes()[..quoted.len() - 1];
    let text = unpacked(bytes, limit)?;
    let has = |part: &[u8]| memchr::memmem::find(&text, part).is_some();
    let number = crate::profile::parse_trace_or_span_id(id);
    Ok(has(opening) || number.is_some_and(|it| has(format!("{it:x}\"").as_bytes())))
}

/// The file's text, if it is in the Firefox Profiler's format.
pub fn json_in(bytes: &[u8], limit: u64) -> Result<Option<String>, ReadError> {
    let bytes = unpacked(bytes, limit)?;
    let is_firefox = |text: &Cow<str>| is_json(text) && json::kind_of(text) == Kind::Firefox;
    let Some(text) = text_in(&bytes).filter(is_firefox) else {
        return Ok(None);
    };
    if let Cow::Borrowed(text) = text {
        memory::require(text.len());
    }
    Ok(Some(text.into_owned()))
}

/// UTF-8 with any invalid bytes replaced, or what a byte order mark says. None if it is binary.
fn text_in(bytes: &[u8]) -> Option<Cow<'_, str>> {
    if is_binary(bytes) {
        return None;
    }
    let (encoding, mark_length) = Encoding::for_bom(bytes).unwrap_or((UTF_8, 0));
    let mut rest = &bytes[mark_length..];
    if encoding == UTF_8
        && let Some(valid) = UTF_8.decode_without_bom_handling_and_without_replacement(rest)
    {
        return Some(valid);
    }
    let (mut decoder, mut text) = (encoding.new_decoder_without_bom_handling(), String::new());
    loop {
        text.make_room(rest.len() + HEAD);
        match decoder.decode_to_string(rest, &mut text, true) {
            (CoderResult::InputEmpty, ..) => return Some(text.into()),
            (CoderResult::OutputFull, read, _) => rest = &rest[read..],
        }
    }
}

fn unpacked(bytes: &[u8], limit: u64) -> Result<Cow<'_, [u8]>, ReadError> {
    let bytes: Cow<_> = if bytes.starts_with(GZIP_MAGIC) {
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
    memory::require(ZLIB_MEMORY);
    let (mut decoder, mut unpacked) = (MultiGzDecoder::new(bytes), Vec::new());
    unpack_up_to(HEAD as u64, &mut decoder, &mut unpacked)?;
    let limit = limit_for(&unpacked, limit);
    // A gzip file ends with its size, and deflate packs by at most 1032 to 1. The size is only a
    // hint, so it is no error if there isn't room for it.
    let stated = bytes
        .last_chunk()
        .map_or(0, |&size| u32::from_le_bytes(size));
    let _ = unpacked.try_reserve(limit.min(stated.into()).min(1032 * bytes.len() as u64) as usize);
    os::prefer_huge_pages(unpacked.spare_capacity_mut());
    unpack_up_to(limit.saturating_add(1), &mut decoder, &mut unpacked)?;
    Ok(unpacked)
}

/// Reads only into room that is reserved, so that every error from the decoder is the data's.
fn unpack_up_to(
    length: u64,
    decoder: &mut impl Read,
    unpacked: &mut Vec<u8>,
) -> Result<(), ReadError> {
    while (unpacked.len() as u64) < length {
        unpacked.make_room(1);
        let wanted = (length - unpacked.len() as u64).min(unpacked.spare() as u64);
        let read = decoder
            .take(wanted)
            .read_to_end(unpacked)
            .map_err(|error| match error.kind() {
                ErrorKind::UnexpectedEof => ReadError::Truncated,
                _ => ReadError::Inconsistent(format!("its gzip data is damaged ({error})")),
            })?;
        if (read as u64) < wanted {
            break;
        }
    }
    Ok(())
}

fn limit_for(bytes: &[u8], limit: u64) -> u64 {
    if is_binary(bytes) {
        limit / BINARY_DENSITY
    } else {
        limit
    }
}

/// Every pprof file has a backspace near its start: the tag of a sample type's name. So does
/// every Marshal dump.
fn is_binary(bytes: &[u8]) -> bool {
    Encoding::for_bom(bytes).is_none() && bytes.iter().take(HEAD).any(|&byte| byte < b'\t')
}
