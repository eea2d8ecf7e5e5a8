//! The fast path: parses a document without its sample and marker columns, which are most of it and
//! are read later anyway.
//!
//! It knows the layouts that we and Vernier write. Anything unexpected leaves the work to a plain
//! parse.

use super::column::Column;
use super::document::Document;
use crate::memory::{self, Grow};
use memchr::memmem;

/// How a list begins, and what comes first at its end.
type List = (&'static str, &'static str);

const SAMPLES: &str = r#""samples":{"#;
const UNITS: [&str; 2] = [r#""weightType":"samples","#, r#""weightType":"bytes","#];
const SAMPLE_LISTS: [List; 3] = [
    (r#""stack":["#, "]"),
    (r#","time":["#, "]"),
    (r#","weight":["#, "]"),
];
const CPU: List = (r#","threadCPUDelta":["#, "]");

const MARKERS: &str = r#"},"markers":{"#;
const MARKER_LISTS: [List; 4] = [
    (r#""name":["#, "]"),
    (r#","startTime":["#, "]"),
    (r#","endTime":["#, "]"),
    (r#","phase":["#, "]"),
];
const CATEGORY: List = (r#","category":["#, "]");
/// A payload may contain this ending too. The skeleton then has unbalanced brackets, and fails to
/// parse.
const DATA: List = (r#","data":["#, r#"],"length":"#);

/// A document's text, with each long column replaced by its index in `columns`.
pub struct Skeleton<'a> {
    text: String,
    columns: Vec<&'a str>,
    rest: &'a str,
}

impl<'a> Skeleton<'a> {
    pub fn of(document: &'a str) -> Self {
        let mut skeleton = Self {
            text: String::new(),
            columns: Vec::new(),
            rest: document,
        };
        while let Some(at) = memmem::find(skeleton.rest.as_bytes(), SAMPLES.as_bytes()) {
            let table = &skeleton.rest[at + SAMPLES.len()..];
            let unit = UNITS
                .iter()
                .find(|&unit| table.starts_with(unit))
                .map_or(0, |unit| unit.len());
            skeleton.copy(at + SAMPLES.len() + unit);
            skeleton.extract_tables();
        }
        skeleton.copy(skeleton.rest.len());
        skeleton
    }

    /// None unless the columns that were left out are just those of its threads.
    pub fn parse(&self) -> Option<Document<'_>> {
        let mut document: Document = serde_json::from_str(&self.text).ok()?;
        let mut left = memory::collect(self.columns.iter().copied().map(Some));
        for column in document
            .threads
            .iter_mut()
            .flat_map(|threads| &mut threads.0)
            .flat_map(|entry| entry.columns())
        {
            if let Some(number) = column.0.and_then(|text| text.parse::<usize>().ok()) {
                *column = Column(Some(left.get_mut(number)?.take()?));
            }
        }
        left.iter().all(Option::is_none).then_some(document)
    }

    /// Extracts one thread's columns, and stops where the layout is unexpected. The markers'
    /// categories are dropped, since nothing reads them.
    fn extract_tables(&mut self) -> Option<()> {
        SAMPLE_LISTS
            .into_iter()
            .try_for_each(|list| self.extract(list))?;
        self.extract(CPU);
        let count = self
            .rest
            .strip_prefix(r#","length":"#)?
            .trim_start_matches(|c: char| c.is_ascii_digit());
        self.copy(self.rest.len() - count.strip_prefix(MARKERS)?.len());
        MARKER_LISTS
            .into_iter()
            .try_for_each(|list| self.extract(list))?;
        self.skip(CATEGORY);
        self.extract(DATA)
    }

    fn extract(&mut self, list: List) -> Option<()> {
        let column = self.skip(list)?;
        let number = self.columns.len().to_string();
        self.text.make_room(list.0.len() + number.len());
        self.text.extend([&list.0[..list.0.len() - 1], &number]);
        memory::push(&mut self.columns, column);
        Some(())
    }

    /// Moves past the list, if it comes next, and returns it with its brackets.
    fn skip(&mut self, (opening, ending): List) -> Option<&'a str> {
        let from = self
            .rest
            .starts_with(opening)
            .then(|| &self.rest[opening.len() - 1..])?;
        let Some(end) = memmem::find(from.as_bytes(), ending.as_bytes()) else {
            // Give up on the rest, or each later thread would search to the end again.
            self.copy(self.rest.len());
            return None;
        };
        let (column, rest) = from.split_at(end + 1);
        self.rest = rest;
        Some(column)
    }

    fn copy(&mut self, length: usize) {
        let (part, rest) = self.rest.split_at(length);
        self.text.make_room(length);
        self.text += part;
        self.rest = rest;
    }
}
