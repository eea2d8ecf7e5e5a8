//! Figures and names, as text.

use crate::analysis::Unit;
use crate::memory::Grow;
use serde_json::Value;
use std::borrow::Cow;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Amount(f64, Unit),
    /// A fraction of one.
    Share(f64),
    /// With its sign, and whether it is within sampling noise.
    Change(f64, Unit, bool),
    /// A change, as a fraction of what was there before.
    Growth(f64),
    Number(i64),
    /// A mark that is there or not.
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
        Self::Amount(nanoseconds as f64 / 1e9, Unit::Seconds)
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

fn span(amount: f64, unit: Unit) -> String {
    match (unit, amount) {
        (Unit::Samples | Unit::Objects, _) => grouped(amount.round() as u64),
        (_, ..=0.0) => "0".into(),
        (Unit::Seconds, ..0.0000995) => format!("{:.0} µs", amount * 1e6),
        (Unit::Seconds, ..0.00995) => format!("{:.1} ms", amount * 1e3),
        (Unit::Seconds, ..0.9995) => format!("{:.0} ms", amount * 1e3),
        (Unit::Seconds, ..99.995) => format!("{amount:.2} s"),
        (Unit::Seconds, _) => format!("{} s", grouped(amount.round() as u64)),
        (Unit::Bytes, ..999.5) => format!("{amount:.0} B"),
        (Unit::Bytes, ..999_950.0) => format!("{:.1} kB", amount / 1e3),
        (Unit::Bytes, ..999_950_000.0) => format!("{:.1} MB", amount / 1e6),
        (Unit::Bytes, _) => format!("{:.2} GB", amount / 1e9),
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

/// Whether a terminal would act on it, or it would reorder or break a line.
pub fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
