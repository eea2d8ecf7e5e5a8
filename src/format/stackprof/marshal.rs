//! Ruby's Marshal format, as a source of plain data for serde. Nothing in it is ever run.
//!
//! An object of any other class reads as nil, and so does a second mention of a list or a map. So
//! what is read is never much larger than the file.

use crate::format::reading::ReadError;
use crate::memory;
use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use std::fmt;

/// The format's version.
pub const SIGNATURE: &[u8] = &[4, 8];

const DEEPEST: u32 = 64;

/// Links may repeat text until it is this many times the size of the file.
const MOST_GROWTH: usize = 32;

pub fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, ReadError> {
    T::deserialize(&mut Reader {
        rest: &bytes[SIGNATURE.len()..],
        symbols: Vec::new(),
        objects: Vec::new(),
        depth: 0,
        text_left: bytes.len().saturating_mul(MOST_GROWTH),
    })
}

impl serde::de::Error for ReadError {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Inconsistent(message.to_string().chars().take(100).collect())
    }
}

/// What a link to an earlier object reads as.
#[derive(Clone, Copy)]
enum Scalar<'a> {
    Nil,
    Text(&'a [u8]),
    Unsigned(u64),
    Float(f64),
}

struct Reader<'a> {
    rest: &'a [u8],
    symbols: Vec<&'a [u8]>,
    objects: Vec<Scalar<'a>>,
    depth: u32,
    text_left: usize,
}

fn damaged(what: &str) -> ReadError {
    ReadError::Inconsistent(format!("its Marshal data has {what}"))
}

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Result<&'a [u8], ReadError> {
        self.rest.split_off(..length).ok_or(ReadError::Truncated)
    }

    fn byte(&mut self) -> Result<u8, ReadError> {
        Ok(self.take(1)?[0])
    }

    /// The first byte is a small number itself, or the sign and the length of a larger one.
    fn integer(&mut self) -> Result<i64, ReadError> {
        let first = i64::from(self.byte()? as i8);
        if first.abs() > 4 {
            return Ok(first - 5 * first.signum());
        }
        let mut bytes = [if first < 0 { 0xff } else { 0 }; 8];
        let length = first.unsigned_abs() as usize;
        bytes[..length].copy_from_slice(self.take(length)?);
        Ok(i64::from_le_bytes(bytes))
    }

    fn count(&mut self) -> Result<usize, ReadError> {
        usize::try_from(self.integer()?).map_err(|_| damaged("a negative length"))
    }

    fn bytes(&mut self) -> Result<&'a [u8], ReadError> {
        let length = self.count()?;
        self.take(length)
    }

    fn bignum(&mut self) -> Result<Scalar<'a>, ReadError> {
        let (sign, words) = (self.byte()?, self.count()?);
        let digits = self.take(words.saturating_mul(2))?.iter().rev();
        let sign = if sign == b'-' { -1.0 } else { 1.0 };
        let exact =
            (digits.clone()).try_fold(0u64, |sum, &it| Some(sum.checked_mul(256)? + u64::from(it)));
        Ok(match exact.filter(|_| sign > 0.0) {
            Some(number) => Scalar::Unsigned(number),
            None => Scalar::Float(sign * digits.fold(0.0, |sum, &it| sum * 256.0 + f64::from(it))),
        })
    }

    fn skip(&mut self, values: usize) -> Result<(), ReadError> {
        (0..values).try_for_each(|_| IgnoredAny::deserialize(&mut *self).map(drop))
    }

    fn skip_pairs(&mut self) -> Result<(), ReadError> {
        let pairs = self.count()?;
        self.skip(pairs.saturating_mul(2))
    }

    /// Objects are numbered in the order that they begin.
    fn remember(&mut self, scalar: Scalar<'a>) -> Scalar<'a> {
        memory::push(&mut self.objects, scalar);
        scalar
    }

    /// An object that writes its own bytes, such as a Time, is numbered after its variables.
    fn skip_self_dumped(&mut self, has_variables: bool) -> Result<Scalar<'a>, ReadError> {
        self.skip(1)?;
        self.bytes()?;
        if has_variables {
            self.skip_pairs()?;
        }
        Ok(self.remember(Scalar::Nil))
    }

    /// A Regexp, a class, a module, a Struct or a plain object.
    fn skip_object(&mut self, tag: u8) -> Result<Scalar<'a>, ReadError> {
        self.remember(Scalar::Nil);
        match tag {
            b'/' => self.bytes().and_then(|_| self.byte()).map(drop),
            b'c' | b'm' | b'M' => self.bytes().map(drop),
            b'o' | b'S' => self.skip(1).and_then(|()| self.skip_pairs()),
            b'U' | b'd' => self.skip(2),
            _ => Err(damaged(&format!("the unknown type {tag:#04x}"))),
        }?;
        Ok(Scalar::Nil)
    }

    fn scalar(&mut self, tag: u8) -> Result<Scalar<'a>, ReadError> {
        let dangling = || damaged("a link to nothing");
        let scalar = match tag {
            b'0' => return Ok(Scalar::Nil),
            b':' => {
                let name = self.bytes()?;
                memory::push(&mut self.symbols, name);
                return Ok(Scalar::Text(name));
            }
            b';' => {
                let index = self.count()?;
                return Ok(Scalar::Text(self.symbols.get(index).ok_or_else(dangling)?));
            }
            b'@' => {
                let index = self.count()?;
                return self.objects.get(index).copied().ok_or_else(dangling);
            }
            b'"' => Scalar::Text(self.bytes()?),
            b'l' => self.bignum()?,
            b'f' => {
                let text = String::from_utf8_lossy(self.bytes()?);
                Scalar::Float(text.parse().unwrap_or(f64::NAN))
            }
            b'u' => return self.skip_self_dumped(false),
            _ => return self.skip_object(tag),
        };
        Ok(self.remember(scalar))
    }

    fn value<V: Visitor<'a>>(&mut self, visitor: V) -> Result<V::Value, ReadError> {
        let scalar = match self.byte()? {
            tag @ (b'T' | b'F') => return visitor.visit_bool(tag == b'T'),
            b'i' => return visitor.visit_i64(self.integer()?),
            b'I' if self.rest.starts_with(b"u") => {
                self.byte()?;
                self.skip_self_dumped(true)?
            }
            // A value, and then its instance variables, among which is a string's encoding.
            b'I' => {
                let value = self.deserialize_any(visitor)?;
                return self.skip_pairs().map(|()| value);
            }
            // A module that extends the value, or its subclass of a core class.
            b'e' | b'C' => return self.skip(1).and_then(|()| self.deserialize_any(visitor)),
            tag @ (b'[' | b'{' | b'}') => {
                self.remember(Scalar::Nil);
                let left = self.count()?;
                let items = Items { reader: self, left };
                let value = match tag {
                    b'[' => visitor.visit_seq(items),
                    _ => visitor.visit_map(items),
                }?;
                // One kind of Hash ends with its default.
                return self.skip(usize::from(tag == b'}')).map(|()| value);
            }
            tag => self.scalar(tag)?,
        };
        match scalar {
            Scalar::Nil => visitor.visit_unit(),
            Scalar::Unsigned(number) => visitor.visit_u64(number),
            Scalar::Float(number) => visitor.visit_f64(number),
            Scalar::Text(bytes) => {
                let left = self.text_left.checked_sub(bytes.len());
                self.text_left = left.ok_or_else(|| damaged("text that is repeated too often"))?;
                // An invalid byte takes three, and the text is copied once more.
                memory::require(6 * bytes.len());
                visitor.visit_str(&String::from_utf8_lossy(bytes))
            }
        }
    }
}

impl<'a> Deserializer<'a> for &mut Reader<'a> {
    type Error = ReadError;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, ReadError> {
        if self.depth == DEEPEST {
            return Err(damaged("too many levels"));
        }
        self.depth += 1;
        let value = self.value(visitor);
        self.depth -= 1;
        value
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, ReadError> {
        match self.rest.starts_with(b"0") {
            true => self.byte().and_then(|_| visitor.visit_none()),
            false => visitor.visit_some(self),
        }
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// A list's items, or a map's pairs.
struct Items<'r, 'a> {
    reader: &'r mut Reader<'a>,
    left: usize,
}

impl<'a> SeqAccess<'a> for Items<'_, 'a> {
    type Error = ReadError;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, ReadError> {
        if self.left == 0 {
            return Ok(None);
        }
        self.left -= 1;
        seed.deserialize(&mut *self.reader).map(Some)
    }
}

impl<'a> MapAccess<'a> for Items<'_, 'a> {
    type Error = ReadError;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, ReadError> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, ReadError> {
        seed.deserialize(&mut *self.reader)
    }
}
