//! Takes the values and the comments out of a statement. Without prepared statements, binds are
//! written into its text.
//!
//! Where a string ends can depend on the database, and on its settings. So a statement is read in
//! every way that it may have been meant, and only what no reading takes for a value is kept.

mod fingerprint;
mod lists;
mod readings;
#[cfg(test)]
mod tests;

pub use fingerprint::{Spellings, fingerprint};

use crate::memory;
use lists::Shortened;
use readings::Kind;

/// The bytes of a statement that are kept.
pub const LONGEST_STATEMENT: usize = 8192;

/// The bytes of a statement that are read: enough for a list of 100,000 UUIDs.
const LONGEST_READ: usize = 4 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Dialect {
    MySql,
    Oracle,
    Postgres,
    Sqlite,
    SqlServer,
    /// May have the quoting of any other.
    #[default]
    Unknown,
}

impl Dialect {
    /// From an Active Record connection's `adapter_name`, or Sequel's `database_type`.
    pub fn of_adapter(name: &str) -> Self {
        let name = name.to_lowercase();
        let families = [
            ("mysql", Self::MySql),
            ("trilogy", Self::MySql),
            ("oracle", Self::Oracle),
            ("postg", Self::Postgres),
            ("sqlite", Self::Sqlite),
            ("sqlserver", Self::SqlServer),
            ("mssql", Self::SqlServer),
        ];
        let family = families.iter().find(|(part, _)| name.contains(part));
        family.map_or(Self::Unknown, |&(_, dialect)| dialect)
    }
}

/// Values become `?`, a list of them `(?, ...)`, rows after the first `...`, and comments go. The
/// text is cut only after that.
pub fn without_values(sql: &str, dialect: Dialect) -> String {
    let read = cut(sql, LONGEST_READ);
    memory::require(3 * read.len() + LONGEST_STATEMENT);
    scrub(read, dialect, read.len() < sql.len())
}

/// `is_cut` says that the statement went on.
fn scrub(sql: &str, dialect: Dialect, is_cut: bool) -> String {
    let kinds = readings::classify(sql, dialect, is_cut);
    let (mut short, mut at) = (Shortened::default(), 0);
    let is_full = |short: &Shortened| short.text.len() > LONGEST_STATEMENT;
    for run in kinds.chunk_by(Kind::eq) {
        let (part, rest) = sql[at..].split_at(run.len());
        at += run.len();
        match run[0] {
            Kind::Code => {
                for character in part.chars() {
                    short.push(character);
                    if is_full(&short) {
                        break;
                    }
                }
            }
            Kind::DoubleQuoted if is_name(&short.text, rest, dialect) => short.text.push_str(part),
            Kind::DoubleQuoted | Kind::Value => short.push('?'),
            Kind::Comment => {
                short.text.truncate(short.text.trim_end().len());
                if !rest.starts_with(char::is_whitespace) {
                    short.push(' ');
                }
            }
        }
        if is_full(&short) {
            break;
        }
    }
    cut(short.text.trim(), LONGEST_STATEMENT).into()
}

fn cut(text: &str, most_bytes: usize) -> &str {
    let end = (0..=most_bytes.min(text.len())).rfind(|&at| text.is_char_boundary(at));
    &text[..end.unwrap_or(0)]
}

/// Whether text in double quotes is surely a name, given what stands before and after it. SQLite
/// reads such text as a string when no column has that name, and SQL Server can be told to.
fn is_name(before: &str, after: &str, dialect: Dialect) -> bool {
    let is_qualifier = matches!(after.as_bytes(), [b'.', next, ..] if !next.is_ascii_digit());
    match dialect {
        Dialect::Postgres | Dialect::Oracle => true,
        Dialect::MySql => false,
        _ => before.ends_with('.') || is_qualifier || takes_only_a_name(before, after),
    }
}

fn takes_only_a_name(before: &str, after: &str) -> bool {
    let is = |word: Option<&str>, keywords: &[&str]| {
        word.is_some_and(|word| keywords.iter().any(|it| word.eq_ignore_ascii_case(it)))
    };
    let from_end = |text, index| str::split_whitespace(text).nth_back(index);
    let (outside, inside) = split_at_open_bracket(before);
    let (first, last) = (inside.split_whitespace().next(), from_end(inside, 0));

    let is_table = is(last, &["FROM"])
        && is(first, &["SELECT", "DELETE", "WITH"])
        && !is(from_end(inside, 1), &["DISTINCT"]);
    let is_inserted_column = is(from_end(outside, 1), &["INTO"]);
    let is_updated_column = is(first, &["UPDATE"])
        && (is(last, &["SET"]) || inside.trim_end().ends_with(','))
        && after.trim_start().starts_with('=');
    is(last, &["INTO", "JOIN", "UPDATE"]) || is_table || is_inserted_column || is_updated_column
}

/// The text before and after the innermost bracket that is still open.
fn split_at_open_bracket(text: &str) -> (&str, &str) {
    let mut depth = 0;
    let open = text.rfind(|it| {
        depth += i32::from(it == ')') - i32::from(it == '(');
        depth < 0
    });
    open.map_or(("", text), |at| (&text[..at], &text[at + 1..]))
}
