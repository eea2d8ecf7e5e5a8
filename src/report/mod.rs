//! Answers for people to read: findings, facts and tables, which each medium lays out in its own
//! way.

mod account;
pub mod blame;
mod boot;
mod cell;
pub mod culprit;
pub mod diff;
pub mod findings;
mod holders;
pub mod json;
pub mod live;
pub mod memory;
pub mod queries;
mod requests;
pub mod source;
pub mod stuck;
pub mod summary;
pub mod terminal;
pub mod time;
mod tree;
pub mod view;
pub mod waits;

pub use cell::{Cell, printable};

use crate::analysis::{Place, Unit};
use serde_json::Value;

pub struct Report {
    pub unit: Unit,
    pub findings: Option<findings::Findings>,
    pub facts: Vec<Fact>,
    pub tables: Vec<Table>,
}

pub struct Fact {
    /// For JSON.
    pub key: &'static str,
    pub value: Value,
    /// For people. A fact with no text is for JSON alone.
    pub label: &'static str,
    pub text: String,
}

/// Columns of figures, and then what each line is about.
pub struct Table {
    /// For JSON. Tables that share one are joined.
    pub key: &'static str,
    pub title: String,
    /// Each one's key and heading.
    pub columns: Vec<(&'static str, &'static str)>,
    pub lines: Vec<Line>,
    /// The lines' names are source code, and the title says of which file.
    pub is_code: bool,
    /// The names are long, and it is their start that matters.
    pub is_prose: bool,
}

pub struct Line {
    pub cells: Vec<Cell>,
    pub place: Place,
    /// In a tree, how many calls the line is from the top.
    pub depth: Option<usize>,
    /// It tells more of the last line that isn't a detail.
    pub is_detail: bool,
    /// More keys, for JSON alone.
    pub tags: Vec<(&'static str, Value)>,
}

impl Line {
    pub fn new(cells: Vec<Cell>, place: Place) -> Self {
        Self {
            cells,
            place,
            depth: None,
            is_detail: false,
            tags: Vec::new(),
        }
    }
}

impl Table {
    /// Takes each line's cells and place.
    pub fn new(
        key: &'static str,
        title: impl Into<String>,
        columns: &[(&'static str, &'static str)],
        lines: impl IntoIterator<Item = (Vec<Cell>, Place)>,
    ) -> Self {
        let line = |(cells, place)| Line::new(cells, place);
        let lines = crate::memory::collect(lines.into_iter().map(line));
        Self {
            key,
            title: title.into(),
            columns: columns.to_vec(),
            lines,
            is_code: false,
            is_prose: false,
        }
    }

    /// Each row's seconds, and their share of `whole`. `column` is both a key and a heading.
    pub fn of_times(
        key: &'static str,
        title: &str,
        column: &'static str,
        whole: f64,
        rows: impl IntoIterator<Item = (Place, f64)>,
    ) -> Self {
        let line = |(place, seconds)| {
            (
                vec![
                    Cell::Amount(seconds, Unit::Seconds),
                    Cell::share(seconds, whole),
                ],
                place,
            )
        };
        Self {
            is_prose: true,
            ..Self::new(
                key,
                title,
                &[(column, column), ("share", "")],
                rows.into_iter().map(line),
            )
        }
    }

    /// The index of the column with that key.
    pub fn column(&self, key: &str) -> Option<usize> {
        self.columns.iter().position(|&(known, _)| known == key)
    }

    pub fn remove_column(&mut self, key: &str) {
        if let Some(index) = self.column(key) {
            self.columns.remove(index);
            for line in &mut self.lines {
                line.cells.remove(index);
            }
        }
    }
}

impl Fact {
    pub fn new(
        key: &'static str,
        value: impl Into<Value>,
        label: &'static str,
        text: impl Into<String>,
    ) -> Self {
        Self {
            key,
            value: value.into(),
            label,
            text: text.into(),
        }
    }
}

impl Report {
    /// Leaves out the tables that have no lines.
    pub fn new(unit: Unit, facts: Vec<Fact>, mut tables: Vec<Table>) -> Self {
        tables.retain(|table| !table.lines.is_empty());
        Self {
            unit,
            findings: None,
            facts,
            tables,
        }
    }

    pub fn shown_facts(&self) -> impl Iterator<Item = &Fact> {
        self.facts.iter().filter(|fact| !fact.text.is_empty())
    }
}
