//! What a `SELECT` asks for, and by which columns, as far as its text tells without the values.

use crate::memory;
use crate::record::sql::fingerprint;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Records,
    /// Some of the columns, as `pluck` reads.
    Columns,
    Exists,
    /// Holds Active Record's name for the function.
    Aggregate(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Paging {
    No,
    /// Reads between two bounds.
    Range,
    /// Reads a limited number of rows after an offset, or after a cursor in their order.
    Next,
    /// Has a cursor that isn't the id, and a key too. The statement may read a page of one owner's
    /// rows, or the first few rows of each owner.
    NextOfOwner,
}

#[derive(Debug, PartialEq)]
pub struct Shape {
    pub answer: Answer,
    /// The columns that must equal a value, in lower case. Another table's column has that table.
    pub keys: Vec<String>,
    /// Whether a value, or chance, chooses the rows.
    pub may_vary: bool,
    pub paging: Paging,
}

const AGGREGATES: [(&str, &str); 5] = [
    ("count", "count"),
    ("sum", "sum"),
    ("min", "minimum"),
    ("max", "maximum"),
    ("avg", "average"),
];

impl Shape {
    /// None unless the statement reads a table, and locks nothing.
    pub fn of(sql: &str) -> Option<Self> {
        let text = fingerprint(sql);
        memory::require(64 * text.len());
        let all = tokens(&text);
        let words = without_subqueries(&all);
        let find = |phrase: &[&str]| words.windows(phrase.len()).position(|it| it == phrase);
        let from = find(&["from"]).filter(|_| words[0] == "select")?;
        if find(&["for", "update"]).is_some() {
            return None;
        }
        let table = words.get(from + 1).copied().unwrap_or_default();
        let order = find(&["order", "by"]);
        let limit = ["limit", "fetch", "offset"].iter();
        let limit = limit.filter_map(|&word| find(&[word])).min();
        let end = order.or(limit).unwrap_or(words.len());
        let conditions = find(&["where"]).and_then(|start| words.get(start..end));
        let compared = comparisons(conditions.unwrap_or_default(), table);
        let has = |column: &str, operators: &[&str]| {
            (compared.iter()).any(|it| it.0 == column && operators.contains(&it.1))
        };

        let cursor = order.and_then(|at| {
            let column = own_column(words.get(at + 2)?, table);
            let is_descending = words.get(at + 3) == Some(&"desc");
            has(column, if is_descending { BELOW } else { ABOVE }).then_some(column)
        });
        let mut keys = Vec::new();
        for &(column, operator) in &compared {
            if operator == "=" && Some(column) != cursor && !keys.iter().any(|it| it == column) {
                keys.push(String::from(column));
            }
        }
        let answer = answer(&words[1..from]);
        let is_range =
            |column| has(column, &["between"]) || has(column, ABOVE) && has(column, BELOW);
        let reads_all_rows = keys.is_empty() && matches!(answer, Answer::Records | Answer::Columns);
        let is_limited = limit.is_some() || words[1] == "top";
        let has_offset = find(&["offset"]).or(find(&["limit", "?", ","])).is_some();
        let paging = match cursor {
            _ if is_range("id") || reads_all_rows && compared.iter().any(|it| is_range(it.0)) => {
                Paging::Range
            }
            _ if has_offset => Paging::Next,
            Some(column) if is_limited && (column == "id" || keys.is_empty()) => Paging::Next,
            Some(_) if is_limited => Paging::NextOfOwner,
            _ => Paging::No,
        };
        let is_random = (words[end..].iter()).any(|it| matches!(*it, "random" | "rand"));
        let values = |words: &[&str]| words.iter().filter(|&&it| it == "?").count();
        Some(Self {
            answer,
            keys,
            may_vary: has_offset
                || is_random
                || values(&all) > values(&words[..from]) + values(&words[end..]),
            paging,
        })
    }
}

const ABOVE: &[&str] = &[">", ">="];
const BELOW: &[&str] = &["<", "<="];

/// Names with their qualifiers, operators, and single characters.
fn tokens(text: &str) -> Vec<&str> {
    let is_name = |it: char| it.is_alphanumeric() || matches!(it, '_' | '.' | '[' | ']');
    let is_operator = |it: char| matches!(it, '<' | '>' | '=' | '!');
    let (mut rest, mut tokens) = (text, Vec::new());
    while let Some(first) = rest.chars().next() {
        let goes_on = |it| is_name(first) && is_name(it) || is_operator(first) && is_operator(it);
        let length = rest.find(|it| !goes_on(it)).unwrap_or(rest.len());
        let (token, after) = rest.split_at(length.max(first.len_utf8()));
        tokens.extend(Some(token).filter(|&it| it != " "));
        rest = after;
    }
    tokens
}

/// Leaves `()` for each subquery.
fn without_subqueries<'a>(tokens: &[&'a str]) -> Vec<&'a str> {
    let (mut kept, mut depth) = (Vec::new(), 0);
    for &token in tokens {
        depth += match token {
            "select" if depth == 0 && kept.last() == Some(&"(") => 1,
            "(" if depth > 0 => 1,
            ")" if depth > 0 => -1,
            _ => 0,
        };
        kept.extend(Some(token).filter(|_| depth == 0));
    }
    kept
}

fn own_column<'a>(name: &'a str, table: &str) -> &'a str {
    let own = name.strip_prefix(table).and_then(|it| it.strip_prefix('.'));
    own.unwrap_or(name).trim_matches(['[', ']'])
}

/// Each column that is compared with a value, and the operator. A row's first column stands for it.
fn comparisons<'a>(conditions: &[&'a str], table: &str) -> Vec<(&'a str, &'a str)> {
    let at = |start: usize| match conditions[start..] {
        [column, operator, "?", ..] => Some((column, operator)),
        ["(", column, ",", _, ")", operator, "(", "?", ..] => Some((column, operator)),
        _ => None,
    };
    let all = (0..conditions.len()).filter_map(at);
    let of_columns = all.filter(|it| it.0.ends_with(|it: char| it.is_alphanumeric() || it == ']'));
    Vec::from_iter(of_columns.map(|(column, operator)| (own_column(column, table), operator)))
}

fn answer(selected: &[&str]) -> Answer {
    if let Some(function) = (AGGREGATES.iter()).find(|it| selected.starts_with(&[it.0, "("])) {
        return Answer::Aggregate(function.1);
    }
    match *selected {
        ["?", "as", "one" | "?"] => Answer::Exists,
        _ if selected.contains(&"*") || selected.contains(&"t0_r0") => Answer::Records,
        _ => Answer::Columns,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paging_is_told_from_a_look_up_with_an_order() {
        let cases = [
            (
                r#"WHERE "t"."id" >= $1 ORDER BY "t"."id" ASC LIMIT $2"#,
                Paging::Next,
            ),
            (
                "where a = ? and id < ? order by id desc limit ?",
                Paging::Next,
            ),
            (
                "WHERE (at, id) > (?, ...) ORDER BY at, id LIMIT ?",
                Paging::Next,
            ),
            (
                "WHERE at > ? OR (at = ? AND id > ?) ORDER BY at LIMIT ?",
                Paging::Next,
            ),
            ("ORDER BY id LIMIT ?, ?", Paging::Next),
            (
                "ORDER BY id OFFSET ? ROWS FETCH NEXT ? ROWS ONLY",
                Paging::Next,
            ),
            ("WHERE a = ? AND id BETWEEN ? AND ?", Paging::Range),
            ("WHERE at >= ? AND at < ?", Paging::Range),
            (
                "WHERE a = ? AND at > ? ORDER BY at LIMIT ?",
                Paging::NextOfOwner,
            ),
            (
                "WHERE a = ? AND at > ? ORDER BY at DESC LIMIT ?",
                Paging::No,
            ),
            ("WHERE a = ? AND at > ? ORDER BY id LIMIT ?", Paging::No),
            ("WHERE a = ? AND at BETWEEN ? AND ?", Paging::No),
            (
                "WHERE id = (SELECT id FROM u WHERE id > ? ORDER BY id LIMIT ?)",
                Paging::No,
            ),
        ];
        for (rest, paging) in cases {
            let shape = Shape::of(&format!("SELECT * FROM t {rest}")).unwrap();
            assert_eq!(shape.paging, paging, "{rest}");
        }
    }

    #[test]
    fn keys_are_the_outer_querys() {
        let sql = "SELECT COUNT(*) FROM `t` JOIN u ON u.a = ? WHERE `t`.`b` IN (?, ...) \
                   AND u.c = ? AND EXISTS (SELECT ? FROM v WHERE (d = ?))";
        let shape = Shape::of(sql).unwrap();
        assert_eq!(shape.answer, Answer::Aggregate("count"));
        assert_eq!(shape.keys, ["b", "u.c"]);
    }

    #[test]
    fn a_statement_may_be_cut_anywhere() {
        let sql = "SELECT é FROM (SELECT 1) t WHERE (a, b) > (?, ?) ORDER BY a LIMIT ? FOR UPDATE";
        let is_read = |(end, _)| Shape::of(&sql[..end]).is_some();
        assert!(sql.char_indices().filter(|&it| is_read(it)).count() > 50);
        assert_eq!(Shape::of(sql), None);
        assert_eq!(Shape::of("SELECT pg_advisory_lock(?)"), None);
    }
}
