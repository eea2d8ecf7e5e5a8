//! A long column of numbers. It stays text until it is read, a row at a time, into the model.

use crate::format::ReadError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// The text of a JSON value.
#[derive(Clone, Copy, Default)]
pub struct Column<'a>(pub Option<&'a str>);

impl<'de: 'a, 'a> Deserialize<'de> for Column<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::<&RawValue>::deserialize(deserializer)?.map(RawValue::get)))
    }
}

/// What is left of a column, without its brackets. A missing column gives None for ever.
pub struct Cursor<'a> {
    name: &'static str,
    rest: Option<&'a [u8]>,
}

impl<'a> Column<'a> {
    pub fn cursor(self, name: &'static str) -> Result<Cursor<'a>, ReadError> {
        let inside =
            |text: &'a str| text.strip_prefix('[')?.strip_suffix(']').map(|rows| rows.trim().as_bytes());
        let rest = self
            .0
            .map(|text| inside(text).ok_or_else(|| ReadError::Inconsistent(format!("{name} isn't a list"))));
        Ok(Cursor { name, rest: rest.transpose()? })
    }
}

impl Cursor<'_> {
    pub fn is_done(&self) -> bool {
        self.rest.is_none_or(<[u8]>::is_empty)
    }

    pub fn most_rows(&self) -> usize {
        self.rest.map_or(0, |rest| rest.len().div_ceil(2))
    }

    /// None for a null.
    #[inline]
    pub fn whole(&mut self) -> Result<Option<u64>, ReadError> {
        let Some(rest) = self.rest else { return Ok(None) };
        let (number, length) = digits(rest, 0, 18);
        if self.ends_after(rest, length) { Ok(Some(number)) } else { self.unusual(rest) }
    }

    /// From milliseconds.
    #[inline]
    pub fn nanoseconds(&mut self) -> Result<Option<i64>, ReadError> {
        let Some(rest) = self.rest else { return Ok(None) };
        let (whole, length) = digits(rest, 0, 12);
        if let Some((b'.', fraction)) = rest[length..].split_first() {
            let (number, places) = digits(fraction, whole, 6);
            if self.ends_after(rest, length + 1 + places) {
                return Ok(Some((number * [1_000_000, 100_000, 10_000, 1000, 100, 10, 1][places]) as i64));
            }
        }
        Ok(self.unusual::<f64>(rest)?.map(|milliseconds| (milliseconds * 1e6).round() as i64))
    }

    /// Moves on if a row has this length.
    #[inline]
    fn ends_after(&mut self, rest: &[u8], length: usize) -> bool {
        let ends = length > 0 && rest.get(length) == Some(&b',');
        self.rest = self.rest.map(|rest| &rest[if ends { length + 1 } else { 0 }..]);
        ends
    }

    /// The last row, or one with spaces, a sign or an exponent.
    #[cold]
    fn unusual<T: DeserializeOwned>(&mut self, rest: &[u8]) -> Result<Option<T>, ReadError> {
        if rest.is_empty() {
            return Err(self.uneven());
        }
        let row = rest.split(|&byte| byte == b',').next().unwrap_or(rest);
        self.rest = self.rest.map(|rest| rest.get(row.len() + 1..).unwrap_or_default());
        serde_json::from_slice(row).map_err(|_| {
            let shown = String::from_utf8_lossy(&row[..row.len().min(40)]);
            ReadError::Inconsistent(format!("{} can't be {}", self.name, shown.trim()))
        })
    }

    pub fn uneven(&self) -> ReadError {
        ReadError::Inconsistent(format!("samples has columns of different lengths, in {}", self.name))
    }
}

/// Appends up to `most` leading digits to `number`, and says how many there were.
#[inline]
fn digits(text: &[u8], number: u64, most: usize) -> (u64, usize) {
    let leading = text.iter().take(most).take_while(|byte| byte.is_ascii_digit());
    leading.fold((number, 0), |(number, length), byte| (number * 10 + u64::from(byte - b'0'), length + 1))
}
