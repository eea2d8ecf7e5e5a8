//! Answers for people to read: some facts and some tables, which each medium lays out in its own
//! way.

mod blame;
mod cell;
pub mod diff;
pub mod json;
pub mod memory;
mod queries;
pub mod source;
pub mod summary;
pub mod terminal;
pub mod time;
mod tree;
pub mod view;

pub use cell::{Cell, printable};

use crate::analysis::{Place, Unit};
use serde_json::Value;

pub struct Report {
    pub unit: Unit,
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
}

impl Table {
    /// Takes each line's cells and place.
    pub fn new(
        key: &'static str,
        title: impl Into<String>,
        columns: &[(&'static str, &'static str)],
        lines: impl IntoIterator<Item = (Vec<Cell>, Place)>,
    ) -> Self {
        let line = |(cells, place)| Line {
            cells,
            place,
            depth: None,
        };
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
            facts,
            tables,
        }
    }

    pub fn shown_facts(&self) -> impl Iterator<Item = &Fact> {
        self.facts.iter().filter(|fact| !fact.text.is_empty())
    }
}
