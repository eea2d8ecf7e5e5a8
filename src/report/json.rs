//! A report for programs.

use super::cell::is_unprintable;
use super::{Line, Report, Table};
use crate::analysis::Unit;
use crate::memory::{self, Grow};
use crate::profile::Datum;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::{self, Write};

pub fn render(report: &Report) -> String {
    let mut members = BTreeMap::new();
    for table in &report.tables {
        let member = members.entry(table.key).or_insert(Member::Rows(Vec::new()));
        if let Member::Rows(rows) = member {
            memory::extend(rows, table.lines.iter().map(|line| Row { table, line }));
        }
    }
    let summary = report.facts.iter().map(|fact| (fact.key, &fact.value));
    members.insert("summary", Member::Summary(summary.collect()));
    if let Some(findings) = &report.findings {
        members.extend((findings.banner.as_deref()).map(|it| ("banner", Member::Banner(it))));
        members.insert("findings", Member::Findings(findings.rows()));
    }
    members.insert("unit", Member::Unit(report.unit));
    text(&members)
}

/// Pretty JSON that is safe to print on a terminal.
pub fn text(value: &impl Serialize) -> String {
    let mut text = EscapedText::default();
    serde_json::to_writer_pretty(&mut text, value).expect("a string takes any JSON");
    text.0.make_room(1);
    text.0 + "\n"
}

/// A value of the outermost object.
#[derive(Serialize)]
#[serde(untagged)]
enum Member<'a> {
    Rows(Vec<Row<'a>>),
    Summary(BTreeMap<&'static str, &'a Value>),
    Banner(&'a str),
    Findings(Datum),
    Unit(Unit),
}

/// A line becomes a `Value` only while it is written, since a `Value` is ten times its text's size.
struct Row<'a> {
    table: &'a Table,
    line: &'a Line,
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        row(self.table, self.line).serialize(serializer)
    }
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
    if line.is_detail {
        row["depth"] = 1.into();
    }
    for (key, value) in &line.tags {
        row[key] = value.clone();
    }
    table
        .columns
        .iter()
        .zip(&line.cells)
        .for_each(|(&(key, _), cell)| row[key] = cell.to_json());
    row
}

/// JSON text that also escapes the characters which JSON allows, but a terminal would act on.
#[derive(Default)]
struct EscapedText(String);

impl Write for EscapedText {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // serde_json never splits a character between two writes.
        for character in str::from_utf8(bytes).map_err(io::Error::other)?.chars() {
            self.0.make_room(r"\uffff".len());
            if character != '\n' && is_unprintable(character) {
                self.0 += &format!("\\u{:04x}", u32::from(character));
            } else {
                self.0.push(character);
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
