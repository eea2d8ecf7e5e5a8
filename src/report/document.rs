//! A finished report, before a medium lays it out.

use super::findings::finding::Findings;
use super::table::Table;
use crate::analysis::Unit;
use serde_json::Value;

pub struct Report {
    pub unit: Unit,
    pub findings: Option<Findings>,
    pub facts: Vec<Fact>,
    pub tables: Vec<Table>,
}

/// A line of the summary. JSON has its key and value, and people see its label and text.
pub struct Fact {
    pub key: &'static str,
    pub value: Value,
    pub label: &'static str,
    /// Empty if the fact is for JSON alone.
    pub text: String,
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
