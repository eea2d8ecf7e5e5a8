//! Columns of whole numbers, which the page gets as one run of bytes.

use crate::format::writing::ZLIB_MEMORY;
use crate::memory::{self, Buffer, Grow};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use std::io::{self, Write};

/// Fewer bytes are left as they are, so that a small page is drawn at once.
const LEAST_COMPRESSED: usize = 100_000;

#[derive(Default)]
pub struct Columns {
    /// Each column's name and length, in the order of their bytes.
    lengths: Vec<(String, usize)>,
    /// Varints, with the sign in the lowest bit.
    bytes: Vec<u8>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Packed {
    lengths: Vec<(String, usize)>,
    is_gzipped: bool,
    base64: String,
}

impl Columns {
    pub fn add(&mut self, name: impl Into<String>, values: impl IntoIterator<Item = i64>) {
        let mut length = 0;
        for value in values {
            self.bytes.make_room(10);
            prost::encoding::encode_varint((value << 1 ^ value >> 63) as u64, &mut self.bytes);
            length += 1;
        }
        self.lengths.push((name.into(), length));
    }

    /// Stores each value's difference from the previous value.
    pub fn add_deltas(&mut self, name: impl Into<String>, values: impl Iterator<Item = i64>) {
        let mut last = 0;
        self.add(
            name,
            values.map(|value| value.wrapping_sub(std::mem::replace(&mut last, value))),
        );
    }

    pub fn pack(mut self) -> io::Result<Packed> {
        let is_gzipped = self.bytes.len() >= LEAST_COMPRESSED;
        if is_gzipped {
            memory::require(ZLIB_MEMORY);
            let mut encoder = GzEncoder::new(Buffer::default(), Compression::default());
            encoder.write_all(&self.bytes)?;
            self.bytes = encoder.finish()?.0;
        }
        memory::require(2 * self.bytes.len());
        Ok(Packed {
            lengths: self.lengths,
            is_gzipped,
            base64: BASE64_STANDARD.encode(&self.bytes),
        })
    }
}
