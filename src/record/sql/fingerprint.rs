//! Decides which statements are the same.

use super::lists::Shortened;
use super::readings::{self, Kind, is_in_word};
use super::{Dialect, LONGEST_STATEMENT, cut};
use crate::memory::{self, Grow};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A text that two statements share if they differ only in values, comments, case, spacing, the
/// quotes around names, or the lengths of lists. A list of one is also the same as `= ?`, which is
/// how Active Record writes it.
///
/// The statement may be from any file: an older release kept comments and whole lists, and another
/// tool keeps values. The result is a key, and isn't safe to show.
pub fn fingerprint(sql: &str) -> String {
    let sql = cut(sql, 2 * LONGEST_STATEMENT);
    memory::require(8 * sql.len());
    let words = plain_words(&sql.replace('`', "\""));
    // A cut may fall anywhere in a list.
    let words = words.trim_end_matches([',', '-', '.', ' ']);
    let mut short = Shortened::default();
    words.chars().for_each(|it| short.push(it));
    short.close_all_brackets();
    (short.text.replace(", ...", ""))
        .replace(" not in(?)", "!=?")
        .replace(" in(?)", "=?")
        .replace("? ", "?")
}

/// The statement in lower case, with `?` for every value, and a space only between two words.
fn plain_words(sql: &str) -> String {
    // PostgreSQL's reading takes no name for a value, and `#` for an operator.
    let kinds = readings::classify(sql, Dialect::Postgres, true);
    let (mut text, mut follows_gap) = (String::with_capacity(sql.len()), false);
    let is_word = |it: char| is_in_word(it) || it == '?';
    for (at, character) in sql.char_indices() {
        let is_value = kinds[at] == Kind::Value || character == '$';
        if kinds[at] == Kind::Comment || !is_value && character.is_whitespace() {
            follows_gap = true;
            continue;
        }
        let character = if is_value { '?' } else { character };
        let is_in_value = !follows_gap && text.ends_with('?');
        if character == '"' {
            follows_gap = true;
            continue;
        } else if is_in_value && (character == '?' || character.is_ascii_digit()) {
            continue;
        }
        // A minus that touches a value, and follows no operand, is the value's sign.
        if character == '?'
            && let Some(before) = text.strip_suffix('-')
            && !before.ends_with(|it| is_word(it) || it == ')')
        {
            text.pop();
        }
        if std::mem::take(&mut follows_gap) && is_word(character) && text.ends_with(is_word) {
            text.push(' ');
        }
        text.extend(character.to_lowercase());
    }
    (text.replace(",...", ""))
        .replace("=null", "=?")
        .replace("(null)", "(?)")
}

/// Gives all the statements of one fingerprint the text of the first of them.
#[derive(Default)]
pub struct Spellings {
    /// A cache, since a fingerprint is slow to make.
    by_text: FxHashMap<Box<str>, Arc<str>>,
    by_fingerprint: FxHashMap<String, Arc<str>>,
}

impl Spellings {
    const MOST_TEXTS: usize = 10_000;

    pub fn first(&mut self, sql: &str) -> Arc<str> {
        if let Some(known) = self.by_text.get(sql) {
            return known.clone();
        }
        if self.by_text.len() >= Self::MOST_TEXTS {
            self.by_text.clear();
        }
        self.by_text.make_room(1);
        self.by_fingerprint.make_room(1);
        let first = self.by_fingerprint.entry(fingerprint(sql));
        let first = first.or_insert_with(|| sql.into());
        self.by_text.insert(sql.into(), first.clone());
        first.clone()
    }
}
