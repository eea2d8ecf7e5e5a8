//! A long column. It stays text until it is read, a row at a time, into the model.

use crate::format::reading::ReadError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// The text of a JSON value.
#[derive(Clone, Copy, Default)]
pub struct Column<'a>(pub Option<&'a str>);

impl<'de: 'a, 'a> Deserialize<'de> for Column<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(
            Option::<&RawValue>::deserialize(deserializer)?.map(RawValue::get),
        ))
    }
}

/// What is left of a column, without its brackets. A missing column gives None for ever.
pub struct Cursor<'a> {
    table: &'static str,
    name: &'static str,
    rest: Option<&'a [u8]>,
}

impl<'a> Column<'a> {
    pub fn cursor(self, table: &'static str, name: &'static str) -> Result<Cursor<'a>, ReadError> {
        let inside = |text: &'a str| {
            text.strip_prefix('[')?
                .strip_suffix(']')
                .map(|rows| rows.trim().as_bytes())
        };
        let rest = self.0.map(|text| {
            inside(text).ok_or_else(|| ReadError::Inconsistent(format!("{name} isn't a list")))
        });
        Ok(Cursor {
            table,
            name,
            rest: rest.transpose()?,
        })
    }
}

impl<'a> Cursor<'a> {
    pub fn is_done(&self) -> bool {
        self.rest.is_none_or(<[u8]>::is_empty)
    }

    pub fn max_rows(&self) -> usize {
        self.rest.map_or(0, |rest| rest.len().div_ceil(2))
    }

    /// None for a null.
    #[inline]
    pub fn integer(&mut self) -> Result<Option<u64>, ReadError> {
        let Some(rest) = self.rest else {
            return Ok(None);
        };
        let (number, length) = digits(rest, 0, 18);
        if self.skip_row(length) {
            Ok(Some(number))
        } else {
            self.parse_with_serde(rest)
        }
    }

    #[inline]
    pub fn required(&mut self) -> Result<u64, ReadError> {
        self.integer()?.ok_or_else(|| self.invalid_row(b"null"))
    }

    pub fn number(&mut self) -> Result<Option<f64>, ReadError> {
        self.rest
            .map_or(Ok(None), |rest| self.parse_with_serde(rest))
    }

    /// Reads milliseconds, and returns nanoseconds.
    #[inline]
    pub fn nanoseconds(&mut self) -> Result<Option<i64>, ReadError> {
        let Some(rest) = self.rest else {
            return Ok(None);
        };
        let (whole, length) = digits(rest, 0, 12);
        if let Some((b'.', fraction)) = rest[length..].split_first() {
            let (number, places) = digits(fraction, whole, 6);
            if self.skip_row(length + 1 + places) {
                return Ok(Some(
                    (number * [1_000_000, 100_000, 10_000, 1000, 100, 10, 1][places]) as i64,
                ));
            }
        } else if rest.starts_with(b"null") {
            let was_whole_row = self.skip_row(4);
            if was_whole_row {
                return Ok(None);
            }
        }
        Ok(self
            .parse_with_serde::<f64>(rest)?
            .map(|milliseconds| (milliseconds * 1e6).round() as i64))
    }

    /// The next row's text, whatever it holds.
    pub fn value(&mut self) -> Result<&'a [u8], ReadError> {
        let rest = self
            .rest
            .filter(|rest| !rest.is_empty())
            .ok_or_else(|| self.length_mismatch())?;
        let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<&RawValue>();
        let value = values
            .next()
            .and_then(Result::ok)
            .ok_or_else(|| self.invalid_row(rest))?;
        self.rest = match rest[values.byte_offset()..].trim_ascii_start() {
            [b',', after @ ..] | after @ [] => Some(after),
            _ => return Err(self.invalid_row(rest)),
        };
        Ok(value.get().as_bytes())
    }

    /// If the next row is an object, its text up to the first run of `}`. That is all of it, unless
    /// it has a brace before its last field.
    #[inline]
    pub fn up_to_braces(&self) -> Option<&'a [u8]> {
        let rest = self.rest.filter(|rest| rest.starts_with(b"{"))?;
        let first = memchr::memchr(b'}', rest)?;
        let braces = rest[first..].iter().take_while(|&&byte| byte == b'}');
        Some(&rest[..first + braces.count()])
    }

    /// Skips the next row if it has this length and isn't the last. Returns whether it did.
    #[inline]
    pub fn skip_row(&mut self, length: usize) -> bool {
        let after = self
            .rest
            .filter(|_| length > 0)
            .and_then(|rest| rest.get(length..)?.strip_prefix(b","));
        self.rest = after.or(self.rest);
        after.is_some()
    }

    /// Call when the table's first column has ended.
    pub fn finish(&self) -> Result<(), ReadError> {
        if self.is_done() {
            Ok(())
        } else {
            Err(self.length_mismatch())
        }
    }

    /// The slow path, for the last row, or one with spaces, a sign or an exponent.
    #[cold]
    fn parse_with_serde<T: DeserializeOwned>(
        &mut self,
        rest: &[u8],
    ) -> Result<Option<T>, ReadError> {
        if rest.is_empty() {
            return Err(self.length_mismatch());
        }
        let row = rest.split(|&byte| byte == b',').next().unwrap_or(rest);
        self.rest = self
            .rest
            .map(|rest| rest.get(row.len() + 1..).unwrap_or_default());
        serde_json::from_slice(row).map_err(|_| self.invalid_row(row))
    }

    fn invalid_row(&self, row: &[u8]) -> ReadError {
        let shown = String::from_utf8_lossy(&row[..row.len().min(40)]);
        ReadError::Inconsistent(format!("{} can't be {}", self.name, shown.trim()))
    }

    fn length_mismatch(&self) -> ReadError {
        ReadError::Inconsistent(format!(
            "{} has columns of different lengths, in {}",
            self.table, self.name
        ))
    }
}

/// Appends up to `most` leading digits to `number`, and says how many there were.
#[inline]
fn digits(text: &[u8], number: u64, most: usize) -> (u64, usize) {
    let leading = text
        .iter()
        .take(most)
        .take_while(|byte| byte.is_ascii_digit());
    leading.fold((number, 0), |(number, length), byte| {
        (number * 10 + u64::from(byte - b'0'), length + 1)
    })
}
