//! Shortens lists of values, and of rows, as a statement's text is put together.

use crate::memory;

/// A statement so far, in which `?` already stands for each value.
#[derive(Default)]
pub struct Shortened {
    pub text: String,
    /// The innermost open bracket, or the statement itself.
    level: Level,
    outer_levels: Vec<Level>,
}

/// Offsets into the text, for one pair of brackets.
#[derive(Default)]
struct Level {
    bracket: usize,
    /// The start of the item that is being read.
    item: usize,
    /// The start of the first of the values that came just before that item.
    first_value: Option<usize>,
    has_code: bool,
    /// The end of the first of the rows that came last.
    first_row_end: Option<usize>,
    /// Those rows follow `VALUES`, and so may have any expressions.
    are_rows_inserted: bool,
}

impl Shortened {
    pub fn push(&mut self, character: char) {
        let is_in_bracket = !self.outer_levels.is_empty();
        if is_in_bracket && matches!(character, ',' | ')' | ']') {
            self.end_item();
        }
        self.text.push(character);
        let end = self.text.len();
        match character {
            ',' => self.level.item = end,
            '(' | '[' => {
                let inner = Level {
                    bracket: end - 1,
                    item: end,
                    ..Level::default()
                };
                let outer = std::mem::replace(&mut self.level, inner);
                memory::push(&mut self.outer_levels, outer);
            }
            ')' | ']' => self.close_bracket(),
            _ => {}
        }
    }

    /// For a statement that was cut.
    pub fn close_all_brackets(&mut self) {
        while !self.outer_levels.is_empty() {
            self.push(if self.text[self.level.bracket..].starts_with('[') {
                ']'
            } else {
                ')'
            });
        }
    }

    fn end_item(&mut self) {
        let item = &self.text[self.level.item..];
        if !is_value(item.trim()) {
            (self.level.first_value, self.level.has_code) = (None, true);
        } else if let Some(start) = self.level.first_value {
            self.text.replace_range(start.., "?, ...");
        } else {
            self.level.first_value = Some(self.text.len() - item.trim_start().len());
        }
    }

    fn close_bracket(&mut self) {
        let Some(outer) = self.outer_levels.pop() else {
            return;
        };
        let closed = std::mem::replace(&mut self.level, outer);
        let (level, before) = (&mut self.level, self.text[..closed.bracket].trim_end());
        let follows_row = |&end: &usize| matches!(before.get(end..), Some("," | ", ...,"));
        match level.first_row_end.filter(follows_row) {
            Some(end) if level.are_rows_inserted || !closed.has_code => {
                self.text.replace_range(end.., ", ...");
                level.item = end;
            }
            _ => {
                let word = before.get(before.len().saturating_sub("values".len())..);
                level.are_rows_inserted = word.is_some_and(|it| it.eq_ignore_ascii_case("values"));
                let is_row = level.are_rows_inserted || !closed.has_code;
                level.first_row_end = is_row.then_some(self.text.len());
            }
        }
    }
}

/// Whether an item is one value: `?`, `$1`, `-?`, `N?`, `DATE ?`, `?::uuid` or `NULL`.
fn is_value(item: &str) -> bool {
    let is_one_of = |word: &str, all: &[&str]| all.iter().any(|it| word.eq_ignore_ascii_case(it));
    let Some((prefix, rest)) = item.split_once(['?', '$']) else {
        return is_one_of(item, &["NULL", "DEFAULT"]);
    };
    let rest = rest.trim_start_matches(|it: char| it.is_ascii_digit() || it == '?');
    let is_type = |name: &str| name.chars().all(|it| it.is_alphanumeric() || it == '_');
    is_one_of(prefix, &["", "-", "N", "x", "DATE ", "TIMESTAMP "])
        && (rest.is_empty() || rest.strip_prefix("::").is_some_and(is_type))
}
