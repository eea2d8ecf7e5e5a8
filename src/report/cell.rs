//! Figures and names, as text.

use crate::analysis::Unit;
use crate::memory::Grow;
use serde_json::Value;
use std::borrow::Cow;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Amount(f64, Unit),
    /// A fraction, shown as a percentage.
    Share(f64),
    /// A signed amount, and whether it is within sampling noise.
    Change(f64, Unit, bool),
    /// A change, as a fraction of what was there before.
    Growth(f64),
    Number(i64),
    /// A symbol, shown if the flag is set.
    Flag(bool, &'static str),
    Empty,
}

impl Cell {
    pub fn share(part: f64, whole: f64) -> Self {
        if whole > 0.0 {
            Self::Share(part / whole)
        } else {
            Self::Empty
        }
    }

    pub fn seconds(nanoseconds: u64) -> Self {
        Self::time(nanoseconds as f64 / 1e9)
    }

    pub fn time(seconds: f64) -> Self {
        Self::Amount(seconds, Unit::Seconds)
    }

    pub fn count(count: f64) -> Self {
        Self::Amount(count, Unit::Samples)
    }

    pub fn only_if(self, is_shown: bool) -> Self {
        if is_shown { self } else { Self::Empty }
    }

    /// Times keep their nanoseconds, shares six places, and the rest are whole.
    pub fn to_json(self) -> Value {
        match self {
            Self::Amount(amount, Unit::Seconds) | Self::Change(amount, Unit::Seconds, _) => {
                ((amount * 1e9).round() / 1e9).into()
            }
            Self::Amount(amount, _) | Self::Change(amount, ..) => (amount.round() as i64).into(),
            Self::Share(share) | Self::Growth(share) => ((share * 1e6).round() / 1e6).into(),
            Self::Number(number) => number.into(),
            Self::Flag(is_set, _) => is_set.into(),
            Self::Empty => Value::Null,
        }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Amount(amount, unit) => out.write_str(&span(amount, unit)),
            Self::Share(share) => write!(out, "{:.1}%", 100.0 * share),
            Self::Change(amount, unit, _) => {
                write!(
                    out,
                    "{}{}",
                    if amount < 0.0 { '-' } else { '+' },
                    span(amount.abs(), unit)
                )
            }
            Self::Growth(growth) => write!(out, "{:+.0}%", 100.0 * growth),
            Self::Number(number) => write!(out, "{number}"),
            Self::Flag(true, mark) => out.write_str(mark),
            Self::Flag(false, _) | Self::Empty => Ok(()),
        }
    }
}

/// How amounts are written, here and in the page: the unit, the bound that an amount is below, the
/// power of ten that the suffix stands for, the decimals, and the suffix. The first match is used.
pub const NOTATIONS: [(Unit, f64, i32, usize, &str); 8] = [
    (Unit::Seconds, 0.0000995, -6, 0, "µs"),
    (Unit::Seconds, 0.00995, -3, 1, "ms"),
    (Unit::Seconds, 0.9995, -3, 0, "ms"),
    (Unit::Seconds, 99.995, 0, 2, "s"),
    (Unit::Bytes, 999.5, 0, 0, "B"),
    (Unit::Bytes, 999_950.0, 3, 1, "kB"),
    (Unit::Bytes, 999_950_000.0, 6, 1, "MB"),
    (Unit::Bytes, f64::MAX, 9, 2, "GB"),
];

fn span(amount: f64, unit: Unit) -> String {
    match NOTATIONS.iter().find(|it| it.0 == unit && amount < it.1) {
        _ if amount <= 0.0 => "0".into(),
        Some(&(.., power, decimals, suffix)) => {
            let size = f64::from(10u32.pow(power.unsigned_abs()));
            let scaled = if power < 0 {
                amount * size
            } else {
                amount / size
            };
            format!("{scaled:.decimals$} {suffix}")
        }
        None if unit == Unit::Seconds => format!("{} s", grouped(amount.round() as u64)),
        None => grouped(amount.round() as u64),
    }
}

fn grouped(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number % 1000)
    }
}

/// `3 threads`, or `1 thread`.
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{} {}", grouped(count), if count == 1 { one } else { many })
}

/// Escapes the characters that are unprintable.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        escaped.make_room(r"\u{10ffff}".len());
        if is_unprintable(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

/// Whether the character would control a terminal, or reorder or break a line.
pub fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
