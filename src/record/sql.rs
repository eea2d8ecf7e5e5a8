//! Takes the values out of a statement. Without prepared statements, binds are written into its
//! text.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    Standard,
    /// Backslashes escape in every string, and double quotes make one too.
    MySql,
}

/// Strings and numbers become `?`, and a list of them `(?, ...)`. A string that never ends takes
/// the rest with it.
pub fn without_values(sql: &str, dialect: Dialect) -> String {
    let (mut text, mut at) = (String::with_capacity(sql.len()), 0);
    while at < sql.len() {
        let rest = &sql[at..];
        at += match value(rest.as_bytes(), dialect) {
            Some(length) => {
                text.push('?');
                length
            }
            None => {
                let length = other_token(rest, dialect);
                text.push_str(&rest[..length]);
                if rest.starts_with(')') {
                    shorten_list(&mut text);
                }
                length
            }
        };
    }
    text
}

/// The length of the string or the number that the text begins with.
fn value(text: &[u8], dialect: Dialect) -> Option<usize> {
    let is_mysql = dialect == Dialect::MySql;
    match text {
        [b'\'', ..] => Some(quoted(text, is_mysql)),
        [b'"', ..] if is_mysql => Some(quoted(text, true)),
        [b'e' | b'E', b'\'', ..] if !is_mysql => Some(1 + quoted(&text[1..], true)),
        [b'$', ..] if !is_mysql => dollar_quoted(text),
        [b'0'..=b'9', ..] => Some(number(text)),
        _ => None,
    }
}

/// The length of a quoted name, a comment, a word or else one character.
fn other_token(text: &str, dialect: Dialect) -> usize {
    let is_mysql = dialect == Dialect::MySql;
    let through = |from: usize, end: &str| Some(from + text[from..].find(end)? + end.len());
    let line = || text.find('\n').unwrap_or(text.len());
    let length = match text.as_bytes() {
        [b'"' | b'`', ..] => through(1, &text[..1]),
        [b'/', b'*', ..] => through(2, "*/"),
        [b'-', b'-', next, ..] if !is_mysql || next.is_ascii_whitespace() => Some(line()),
        [b'#', ..] if is_mysql => Some(line()),
        [b'$' | b'?', rest @ ..] => Some(1 + run_of(rest, u8::is_ascii_digit)),
        bytes => Some(run_of(bytes, is_in_word)),
    };
    length.unwrap_or(1).max(1)
}

fn quoted(text: &[u8], has_escapes: bool) -> usize {
    let mut at = 1;
    loop {
        at += match text[at.min(text.len())..] {
            [] => return text.len(),
            [b'\\', ..] if has_escapes => 2,
            [first, second, ..] if [first, second] == [text[0]; 2] => 2,
            [first, ref rest @ ..] if first == text[0] => {
                // A string goes on in one that begins the next line.
                let (space, next) = rest.split_at(run_of(rest, u8::is_ascii_whitespace));
                if !(space.contains(&b'\n') && next.first() == Some(&first)) {
                    return at + 1;
                }
                space.len() + 2
            }
            _ => 1,
        };
    }
}

fn dollar_quoted(text: &[u8]) -> Option<usize> {
    let tag = text.get(..run_of(&text[1..], is_in_word) + 2)?;
    (tag.ends_with(b"$") && !tag[1].is_ascii_digit()).then(|| {
        let end = text[tag.len()..]
            .windows(tag.len())
            .position(|part| part == tag);
        end.map_or(text.len(), |length| length + 2 * tag.len())
    })
}

/// Letters and underscores count as digits, for `0xff` and `1_000`.
fn number(text: &[u8]) -> usize {
    let digits = |from: usize| from + run_of(&text[from..], is_in_word);
    let mut end = digits(0);
    if let [b'.', b'0'..=b'9', ..] = text[end..] {
        end = digits(end + 1);
    }
    match text[end - 1..] {
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] if !text.starts_with(b"0x") => digits(end + 1),
        _ => end,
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

fn is_in_word(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii()
}

fn run_of(text: &[u8], belongs: fn(&u8) -> bool) -> usize {
    text.iter().take_while(|byte| belongs(byte)).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_comments_and_placeholders_stay() {
        let sql = "SELECT t1.a, \"2\" FROM t1 WHERE (b, c) = ($1, $2) AND d IN (3) -- 'note'";
        let expected = "SELECT t1.a, \"2\" FROM t1 WHERE (b, c) = (?, ...) AND d IN (?) -- 'note'";
        assert_eq!(without_values(sql, Dialect::Standard), expected);
    }

    #[test]
    fn every_form_of_a_number_and_a_continued_string_go_whole() {
        let sql = "1_234, 0b1011, 0xfe+1.5e-3, E'a'\n 'b\\'c' || 'd'";
        assert_eq!(without_values(sql, Dialect::Standard), "?, ?, ?+?, ? || ?");
    }

    #[test]
    fn any_text_is_read_to_its_end() {
        let parts = Vec::from_iter("'\"`\\$eE0x1.+-/*#(),? é\n".chars());
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..50_000 {
            let start = String::from_iter(
                (0..random.usize(..12)).map(|_| parts[random.usize(..parts.len())]),
            );
            for dialect in [Dialect::Standard, Dialect::MySql] {
                let text = without_values(&start, dialect);
                assert_eq!(text.is_empty(), start.is_empty());
            }
        }
    }
}
