//! Finds what each byte of a statement may be.
//!
//! A token may have several readings, such as `[it's]`, which is a name in some databases and has
//! the start of a string in others. Each reading is followed from where it ends.

use super::Dialect::{self, *};

/// Where readings disagree, the later kind wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Code,
    /// A name or a string.
    DoubleQuoted,
    Comment,
    Value,
}

/// A token's kind, and its length unless it never ends.
type Reading = (Kind, Option<usize>);

/// How many bytes the readings of a statement may cover, beyond a few times its length. Readings
/// overlap, so the work could otherwise grow with the square of that length.
const SPARE_WORK: usize = 1 << 22;

/// A kind for each byte. `is_cut` says that the statement went on.
pub fn classify(sql: &str, dialect: Dialect, is_cut: bool) -> Vec<Kind> {
    let scan = |escapes: &[bool]| Lexer { dialect, escapes }.scan(sql, is_cut);
    let is_usual = match dialect {
        MySql => true,
        Postgres => false,
        Unknown => return scan(&[false, true]).0,
        _ => return scan(&[false]).0,
    };
    // A setting decides whether backslashes escape. The unusual mode is ruled out only if the
    // database would have refused the statement in it.
    let (mut kinds, _) = scan(&[is_usual]);
    if sql.contains('\\') {
        let (others, is_well_formed) = scan(&[!is_usual]);
        if is_well_formed || is_cut {
            (kinds.iter_mut().zip(others)).for_each(|(kind, other)| *kind = other.max(*kind));
        }
    }
    kinds
}

struct Lexer<'a> {
    dialect: Dialect,
    /// Whether a backslash escapes in a string, for each possibility.
    escapes: &'a [bool],
}

impl Lexer<'_> {
    /// Also returns whether some reading leaves no token open.
    fn scan(&self, sql: &str, is_cut: bool) -> (Vec<Kind>, bool) {
        let mut kinds = vec![Kind::Code; sql.len()];
        let mut is_start = vec![false; sql.len() + 1];
        is_start[0] = true;
        // A value with an unescaped quote, as in 'O'Brien', goes on in what looks like code.
        let (mut runs_into_word, mut comes_before_word) = (sql.len(), sql.len());
        let (mut readings, mut work) = (Vec::new(), 0);
        for (at, _) in sql.char_indices() {
            if !is_start[at] {
                continue;
            }
            if work > 8 * sql.len() + SPARE_WORK {
                kinds[at.min(runs_into_word).min(comes_before_word)..].fill(Kind::Value);
                return (kinds, true);
            }
            self.read(&sql[..at], &sql[at..], &mut readings);
            readings.dedup();
            for (mut kind, length) in readings.drain(..) {
                work += length.unwrap_or(sql.len() - at);
                let Some(end) = length.map(|length| at + length) else {
                    kinds[at..].fill(Kind::Value);
                    continue;
                };
                is_start[end] = true;
                // Text is a name only if the readings agree on where that name begins and ends.
                if kind == Kind::DoubleQuoted && kinds[at..end].contains(&kind) {
                    kind = Kind::Value;
                }
                kinds[at..end].iter_mut().for_each(|it| *it = kind.max(*it));
                if kind != Kind::Comment && sql[..end].ends_with(['\'', '"']) {
                    if sql[end..].starts_with(is_in_word) {
                        runs_into_word = runs_into_word.min(at);
                    } else if sql[end..].trim_start().starts_with(is_in_word) && kind == Kind::Value
                    {
                        comes_before_word = comes_before_word.min(at);
                    }
                }
            }
        }
        let is_well_formed = is_start[sql.len()];
        kinds[runs_into_word..].fill(Kind::Value);
        if !is_well_formed && !is_cut {
            kinds[comes_before_word..].fill(Kind::Value);
        }
        (kinds, is_well_formed)
    }

    /// Adds each reading of the token that `text` begins with.
    fn read(&self, before: &str, text: &str, readings: &mut Vec<Reading>) {
        let sure_in = self.read_quoted_or_comment(before, text, readings);
        if !sure_in.contains(&self.dialect) {
            readings.push(self.plain_token(text));
        }
    }

    /// Returns the dialects in which the token can be nothing else.
    fn read_quoted_or_comment(
        &self,
        before: &str,
        text: &str,
        readings: &mut Vec<Reading>,
    ) -> &'static [Dialect] {
        const ALL: &[Dialect] = &[MySql, Oracle, Postgres, Sqlite, SqlServer, Unknown];
        let (bytes, dialect) = (text.as_bytes(), self.dialect);
        let mut add = |kind, length| readings.push((kind, length));
        // PostgreSQL ends a line at a carriage return too.
        let line_ends =
            || [&['\n'][..], &['\n', '\r']].map(|it| text.find(it).or(Some(text.len())));
        match bytes {
            [quote @ (b'\'' | b'"'), rest @ ..] => {
                let is_double = *quote == b'"';
                let kind = [Kind::Value, Kind::DoubleQuoted][usize::from(is_double)];
                for &escapes in self
                    .escapes
                    .iter()
                    .filter(|_| !is_double || dialect != Postgres)
                {
                    add(kind, quoted(bytes, *quote, escapes));
                }
                // A quoted name has no escapes, and an E'' string may go on in the next line.
                if is_double {
                    add(kind, quoted(bytes, *quote, false));
                } else if dialect == Postgres
                    && before.trim_end_matches([' ', '\t']).ends_with(['\n', '\r'])
                {
                    add(kind, quoted(bytes, *quote, true));
                }
                if dialect == Unknown && rest.starts_with(&[*quote; 2]) {
                    add(Kind::Value, through(text, 3, &text[..3]));
                }
                ALL
            }
            [b'e' | b'E', b'\'', ..] => {
                add(
                    Kind::Value,
                    quoted(&bytes[1..], b'\'', true).map(|it| it + 1),
                );
                &[Postgres]
            }
            [b'q' | b'Q', b'\'', _, ..] | [b'n' | b'N', b'q' | b'Q', b'\'', _, ..] => {
                add(Kind::Value, q_quoted(text));
                &[Oracle]
            }
            [b'$', ..] => {
                let Some(tag) = dollar_tag(text) else {
                    return &[];
                };
                add(Kind::Value, through(text, tag.len(), tag));
                &[Postgres]
            }
            [b'`', ..] => {
                add(Kind::Code, quoted(bytes, b'`', false));
                &[MySql, Sqlite]
            }
            [b'[', ..] if matches!(dialect, Sqlite | SqlServer | Unknown) => {
                if dialect != SqlServer {
                    add(Kind::Code, through(text, 1, "]"));
                }
                if dialect != Sqlite {
                    add(Kind::Code, quoted(bytes, b']', false));
                }
                &[Sqlite, SqlServer]
            }
            [b'/', b'*', rest @ ..] => {
                add(Kind::Comment, nested_comment(bytes));
                if !matches!(dialect, Postgres | SqlServer) {
                    add(Kind::Comment, through(text, 2, "*/"));
                }
                // MySQL reads these as code, whose strings may hold the comment's end.
                match rest {
                    [b'!' | b'+', ..] | [b'M', b'!', ..] => &[Oracle, Postgres, Sqlite, SqlServer],
                    _ => ALL,
                }
            }
            [b'-', b'-', next, ..] if *next > b' ' && dialect == MySql => &[],
            [b'-', b'-', rest @ ..] => {
                line_ends()
                    .into_iter()
                    .for_each(|end| add(Kind::Comment, end));
                match rest.first() {
                    Some(b'!'..) => &[Oracle, Postgres, Sqlite, SqlServer],
                    _ => ALL,
                }
            }
            [b'#', ..] | [b'/', b'/', ..] if matches!(dialect, MySql | Unknown) => {
                line_ends()
                    .into_iter()
                    .for_each(|end| add(Kind::Comment, end));
                &[MySql]
            }
            _ => &[],
        }
    }

    /// A number, a placeholder, a word, or else one character.
    fn plain_token(&self, text: &str) -> Reading {
        let (kind, length) = match text.as_bytes() {
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Kind::Value, number(text)),
            // To SQL Server, $12 is an amount of money.
            [b'$' | b'?', ..] if self.dialect != SqlServer => {
                (Kind::Code, 1 + run_of(&text[1..], |it| it.is_ascii_digit()))
            }
            _ if text.starts_with(is_in_word) => {
                let word = &text[..run_of(text, |it| is_in_word(it) || it == '$')];
                let is_boolean = ["true", "false"]
                    .iter()
                    .any(|it| word.eq_ignore_ascii_case(it));
                (
                    [Kind::Code, Kind::Value][usize::from(is_boolean)],
                    word.len(),
                )
            }
            _ => (Kind::Code, text.chars().next().map_or(1, char::len_utf8)),
        };
        (kind, Some(length))
    }
}

/// The length up to and including the first `end` that begins at `from` or later.
fn through(text: &str, from: usize, end: &str) -> Option<usize> {
    Some(from + text[from..].find(end)? + end.len())
}

/// The length up to and including the first `close` that isn't doubled or escaped.
fn quoted(text: &[u8], close: u8, has_escapes: bool) -> Option<usize> {
    let mut at = 1;
    loop {
        at += match *text.get(at..)? {
            [b'\\', ..] if has_escapes => 2,
            [first, second, ..] if [first, second] == [close; 2] => 2,
            [first, ..] if first == close => return Some(at + 1),
            _ => 1,
        };
    }
}

/// Oracle's `q'[...]'`, with any character for the brackets.
fn q_quoted(text: &str) -> Option<usize> {
    let start = text.find('\'')? + 1;
    let open = text[start..].chars().next()?;
    let pairs = [('[', ']'), ('(', ')'), ('{', '}'), ('<', '>')];
    let close = pairs
        .iter()
        .find(|pair| pair.0 == open)
        .map_or(open, |pair| pair.1);
    through(text, start + open.len_utf8(), &format!("{close}'"))
}

/// The `$$` or `$name$` that opens one of PostgreSQL's strings.
fn dollar_tag(text: &str) -> Option<&str> {
    let name = run_of(&text[1..], |it| is_in_word(it) || !it.is_ascii());
    let tag = text.get(..name + 2)?;
    (tag.ends_with('$') && !tag.as_bytes()[1].is_ascii_digit()).then_some(tag)
}

fn nested_comment(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (2, 1);
    while depth > 0 {
        let change = match text.get(at..at + 2)? {
            b"/*" => 1,
            b"*/" => -1,
            _ => 0,
        };
        depth += change;
        at += if change == 0 { 1 } else { 2 };
    }
    Some(at)
}

/// Letters and underscores count as digits, for `0xff` and `1_000`.
fn number(text: &str) -> usize {
    let digits = |from: usize| from + run_of(&text[from..], |it| is_in_word(it) || it == '.');
    let end = digits(0);
    match text.as_bytes()[end - 1..] {
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] if !text.starts_with("0x") => digits(end + 1),
        _ => end,
    }
}

pub fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn run_of(text: &str, belongs: fn(char) -> bool) -> usize {
    text.find(|it| !belongs(it)).unwrap_or(text.len())
}
