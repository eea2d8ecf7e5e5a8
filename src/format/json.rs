//! What the formats in JSON share: telling them apart, and wording their errors.

use super::list::Entries;
use super::reading::ReadError;
use super::unread::Unread;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::error::Category;

/// How nearly every file in the Firefox Profiler's format begins.
pub const FIREFOX_OPENING: &str = r#"{"meta":"#;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Firefox,
    Cpuprofile,
    Speedscope,
    Stackprof,
    Unread(Unread),
}

/// A collapsed stack may begin with a brace too, as in `{main}`.
pub fn is_json(text: &str) -> bool {
    let inside = text.trim_start().strip_prefix('{');
    inside.is_some_and(|rest| matches!(rest.trim_start().chars().next(), None | Some('"' | '}')))
}

/// Whether it begins as a list of objects, as a trace may.
pub fn is_list(text: &str) -> bool {
    text.trim_start().strip_prefix('[').is_some_and(is_json)
}

/// What is of no other kind is left to the Firefox reader, which says what is wrong with it.
pub fn kind_of(text: &str) -> Kind {
    // This spares most files a pass.
    if text.starts_with(FIREFOX_OPENING) {
        return Kind::Firefox;
    }
    let Entries::<String, IgnoredAny>(keys) = serde_json::from_str(text).unwrap_or_default();
    let has = |key: &str| keys.iter().any(|it| it.0 == key);
    match Unread::by_keys(has) {
        Some(kind) => Kind::Unread(kind),
        None if has("nodes") => Kind::Cpuprofile,
        None if has("profiles") => Kind::Speedscope,
        None if has("frames") => Kind::Stackprof,
        None => Kind::Firefox,
    }
}

/// For text whose [`Kind`] is known, and whose syntax is therefore sound.
pub fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, ReadError> {
    serde_json::from_str(text).map_err(|error| ReadError::Inconsistent(short_message(&error)))
}

pub fn is_truncated(text: &str, error: &serde_json::Error) -> bool {
    // serde_json reports a number that was cut off as a syntax error, and not as the end of the
    // input.
    let end = (
        text.lines().count(),
        text.lines().last().map_or(0, str::len),
    );
    match error.classify() {
        Category::Eof => true,
        Category::Syntax => (error.line(), error.column()) >= end && !text.ends_with('}'),
        _ => false,
    }
}

/// The message quotes the value at fault, which may be of any length.
pub fn short_message(error: &serde_json::Error) -> String {
    let message = error.to_string();
    if message.len() <= 200 {
        return message;
    }
    format!(
        "a value of the wrong type at line {} column {}",
        error.line(),
        error.column()
    )
}
