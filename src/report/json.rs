//! A report for programs.

use super::{Line, Report, Table, printable};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

pub fn render(report: &Report) -> String {
    let summary: Map<_, _> = report
        .facts
        .iter()
        .map(|fact| (fact.key.into(), fact.value.clone()))
        .collect();
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for table in &report.tables {
        tables
            .entry(table.key)
            .or_default()
            .extend(table.lines.iter().map(|line| row(table, line)));
    }
    let mut document = json!(tables);
    (document["unit"], document["summary"]) = (json!(report.unit), summary.into());
    format!("{document:#}\n").chars().map(escaped).collect()
}

fn row(table: &Table, line: &Line) -> Value {
    let place = &line.place;
    let mut row = json!({ if table.is_code { "text" } else { "name" }: place.name });
    if !place.file.is_empty() {
        (row["file"], row["line"]) = (
            json!(place.file),
            json!((place.line != 0).then_some(place.line)),
        );
    }
    if let Some(depth) = line.depth {
        row["depth"] = depth.into();
    }
    table
        .columns
        .iter()
        .zip(&line.cells)
        .for_each(|(&(key, _), cell)| row[key] = cell.to_json());
    row
}

/// JSON lets some characters stand that a terminal would act on.
fn escaped(character: char) -> String {
    let text = character.to_string();
    if character == '\n' || printable(&text) == text {
        text
    } else {
        format!("\\u{:04x}", u32::from(character))
    }
}
