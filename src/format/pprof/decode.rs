//! Turns a file's bytes into pprof's messages, with an error if there is no memory for them.

use super::messages;
use crate::format::reading::ReadError;
use crate::memory::{self, Grow};
use prost::{DecodeError, Message};

/// The first byte of an entry of the string table, which is only copied.
const STRING_KEY: u8 = 6 << 3 | 2;

/// A key and a length.
const LONGEST_FIELD_HEADER: usize = 20;

/// The most memory that a byte of a field takes: an empty label's two become 24, in a list that
/// doubles.
const DECODING_GROWTH: usize = 24;

pub fn decode(bytes: &[u8]) -> Result<messages::Profile, ReadError> {
    let foreign = || ReadError::Foreign("it is binary, but not pprof".into());
    // Each field of a profile has a low number.
    let begins_well = bytes
        .first()
        .is_some_and(|tag| (1..=15).contains(&(tag >> 3)) && [0, 2].contains(&(tag & 7)));
    match decode_fields(bytes) {
        Ok(file) if file.sample_types.is_empty() => Err(foreign()),
        Ok(file) if file.strings.is_empty() => Err(ReadError::Truncated),
        Ok(file) => Ok(file),
        Err(error) if begins_well && error.to_string().contains("buffer underflow") => {
            Err(ReadError::Truncated)
        }
        Err(_) => Err(foreign()),
    }
}

/// Decodes one field at a time, since prost aborts if a list can't grow.
fn decode_fields(mut bytes: &[u8]) -> Result<messages::Profile, DecodeError> {
    let mut file = messages::Profile::default();
    while !bytes.is_empty() {
        // If the field is damaged, prost needs only its start to say how.
        let length = field_length(bytes).unwrap_or(bytes.len().min(LONGEST_FIELD_HEADER));
        file.sample_types.make_room(1);
        file.samples.make_room(1);
        file.mappings.make_room(1);
        file.locations.make_room(1);
        file.functions.make_room(1);
        file.strings.make_room(1);
        file.comments.make_room(1);
        let growth = if bytes[0] == STRING_KEY {
            2
        } else {
            DECODING_GROWTH
        };
        memory::require(growth * length);
        file.merge(&bytes[..length])?;
        bytes = &bytes[length..];
    }
    Ok(file)
}

/// Of the first field, with its key. None if it is damaged or cut short.
fn field_length(bytes: &[u8]) -> Option<usize> {
    let mut rest = bytes;
    let mut varint = || prost::decode_length_delimiter(&mut rest).ok();
    let wire_type = varint()? & 7;
    let unread = match wire_type {
        0 => varint().map(|_| 0)?,
        1 => 8,
        2 => varint()?,
        5 => 4,
        _ => return None,
    };
    Some(bytes.len() - rest.get(unread..)?.len())
}
