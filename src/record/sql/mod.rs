//! Takes the values and the comments out of a statement. Without prepared statements, binds are
//! written into its text.
//!
//! Where a string ends can depend on the database, and on its settings. So a statement is read in
//! every way that it may have been meant, and only what no reading takes for a value is kept.

mod readings;
#[cfg(test)]
mod tests;

use readings::Kind;

/// The bytes of a statement that are kept.
pub const LONGEST_STATEMENT: usize = 8192;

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
    /// From an Active Record connection's `adapter_name`.
    pub fn of_adapter(name: &str) -> Self {
        let name = name.to_lowercase();
        let families = [
            ("mysql", Self::MySql),
            ("trilogy", Self::MySql),
            ("oracle", Self::Oracle),
            ("postg", Self::Postgres),
            ("sqlite", Self::Sqlite),
            ("sqlserver", Self::SqlServer),
        ];
        let family = families.iter().find(|(part, _)| name.contains(part));
        family.map_or(Self::Unknown, |&(_, dialect)| dialect)
    }
}

/// Values become `?`, a list of them `(?, ...)`, and comments go.
pub fn without_values(sql: &str, dialect: Dialect) -> String {
    // A cut falls between characters, so it may leave up to three bytes fewer.
    let is_cut = sql.len() + 3 >= LONGEST_STATEMENT;
    let kinds = readings::classify(sql, dialect, is_cut);
    let (mut text, mut at) = (String::with_capacity(sql.len()), 0);
    for run in kinds.chunk_by(Kind::eq) {
        let (part, rest) = sql[at..].split_at(run.len());
        at += run.len();
        match run[0] {
            Kind::Code => push_code(&mut text, part),
            Kind::DoubleQuoted if is_name(&text, rest, dialect) => text.push_str(part),
            Kind::DoubleQuoted | Kind::Value => text.push('?'),
            Kind::Comment => {
                text.truncate(text.trim_end().len());
                if !rest.starts_with(char::is_whitespace) {
                    text.push(' ');
                }
            }
        }
    }
    text.trim().into()
}

fn push_code(text: &mut String, code: &str) {
    for part in code.split_inclusive(')') {
        text.push_str(part);
        if part.ends_with(')') {
            shorten_list(text);
        }
    }
}

/// For text that ends in a bracket.
fn shorten_list(text: &mut String) {
    let inside = text[..text.len() - 1]
        .trim_end_matches(|it: char| it.is_ascii_digit() || "?$, ".contains(it));
    let (start, items) = (inside.len(), &text[inside.len()..text.len() - 1]);
    let is_value = |item: &str| item.trim_start().starts_with(['?', '$']);
    if inside.ends_with('(') && items.contains(',') && items.split(',').all(is_value) {
        text.replace_range(start.., "?, ...)");
    }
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
