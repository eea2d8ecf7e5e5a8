//! How to send one query in place of many, by what the query asks for.

use crate::analysis::digest::{Answer, LookUp, Shape};

/// With more keys than this, most are constants, and naming them would mislead.
const MOST_KEYS: usize = 2;

/// `is_cached` says that the query cache answered all but a request's first.
pub fn is_same_query(look_up: &LookUp, shape: &Shape, is_cached: bool) -> bool {
    !look_up.loads_association && (is_cached || !shape.may_vary)
}

pub const KEEP_RESULT: &str = "The query is the same each time: send it once, and keep the result.";

pub fn advice(look_up: &LookUp, shape: &Shape) -> String {
    let of_library = |rails: String, sequel: String| match look_up.is_sequels {
        true => sequel,
        false => rails,
    };
    if look_up.loads_association {
        let method = of_library("includes or preload".into(), "eager".into());
        return format!("Load them together, with {method}.");
    }
    let keys = keys(look_up, shape);
    let list = |each: fn(&String) -> String| Vec::from_iter(keys.iter().map(each)).join(", ");
    let symbols = list(|key| format!(":{key}"));
    let filter = format!("where({})", list(|key| format!("{key}: all")));
    let (aim, code) = match shape.answer {
        Answer::Aggregate(function) => (
            format!("Get every {function} in one grouped query"),
            of_library(
                format!("{filter}.group({symbols}).{function}"),
                format!("{filter}.select_group({symbols})"),
            ),
        ),
        Answer::Exists => (
            "Ask which of them exist in one query".into(),
            of_library(
                format!("{filter}.distinct.pluck({symbols}).to_set"),
                format!("{filter}.distinct.select_map([{symbols}])"),
            ),
        ),
        Answer::Columns => (
            "Read those columns for all of them in one query".into(),
            of_library(
                format!("{filter}.pluck({symbols}, ...)"),
                format!("{filter}.select_map([{symbols}, ...])"),
            ),
        ),
        Answer::Records => (
            "Load them all in one query".into(),
            match &keys[..] {
                [key] if key == "id" => of_library(
                    format!("{filter}.index_by(&:id)"),
                    format!("{filter}.as_hash(:id)"),
                ),
                [key] => of_library(
                    format!("{filter}.group_by(&:{key})"),
                    format!("{filter}.to_hash_groups(:{key})"),
                ),
                _ => filter,
            },
        ),
    };
    let how = match keys.is_empty() {
        true => String::new(),
        false => format!(", with {code}"),
    };
    format!("{aim} before the loop{how}, and look each up in the result.")
}

/// The columns that may differ from query to query, as the statement spells them. Empty in doubt.
fn keys(look_up: &LookUp, shape: &Shape) -> Vec<String> {
    if shape.keys.iter().any(|key| key == "id") {
        return vec!["id".into()];
    }
    let is_class = |key: &str| key == "type" || key.ends_with("_type");
    let keys = Vec::from_iter(shape.keys.iter().filter(|key| !is_class(key)));
    if keys.len() > MOST_KEYS || keys.iter().any(|key| key.contains('.')) {
        return Vec::new();
    }
    let spelled = |key: &String| {
        let mut words = (look_up.sql).split(|it: char| !it.is_alphanumeric() && it != '_');
        words
            .rfind(|it| it.eq_ignore_ascii_case(key))
            .map(String::from)
    };
    let all: Option<_> = keys.into_iter().map(spelled).collect();
    all.unwrap_or_default()
}
