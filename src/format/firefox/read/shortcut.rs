//! Parses a document without passing over its samples, which are most of it and are read later anyway.
//!
//! It knows the layout that we and Vernier write. Anything unexpected leaves the work to a plain parse.

use super::column::Column;
use super::document::Document;
use memchr::{memchr, memmem};

const TABLE: &str = r#""samples":{"#;
const UNITS: [&str; 2] = [r#""weightType":"samples","#, r#""weightType":"bytes","#];
const KEYS: [&str; 3] = [r#""stack":"#, r#","time":"#, r#","weight":"#];

/// A document with a zero in place of each column of samples.
pub struct Outline<'a> {
    text: String,
    columns: Vec<&'a str>,
}

impl<'a> Outline<'a> {
    pub fn of(mut rest: &'a str) -> Self {
        let mut outline = Self { text: String::with_capacity(rest.len()), columns: Vec::new() };
        while let Some(at) = memmem::find(rest.as_bytes(), TABLE.as_bytes()) {
            let table = &rest[at + TABLE.len()..];
            let table = UNITS.iter().find_map(|unit| table.strip_prefix(unit)).unwrap_or(table);
            outline.text += &rest[..rest.len() - table.len()];
            rest = table;
            for key in KEYS {
                let Some(list) = rest.strip_prefix(key).filter(|list| list.starts_with('[')) else { break };
                let Some(end) = memchr(b']', list.as_bytes()) else { break };
                outline.text.extend([key, "0"]);
                outline.columns.push(&list[..=end]);
                rest = &list[end + 1..];
            }
            // Nothing reads this one.
            let unread = rest.strip_prefix(r#","threadCPUDelta":["#).filter(|_| rest.len() < table.len());
            rest = unread.and_then(|list| Some(&list[memchr(b']', list.as_bytes())? + 1..])).unwrap_or(rest);
        }
        outline.text += rest;
        outline
    }

    /// None unless the columns that were left out are just those of its threads.
    pub fn parse(&self) -> Option<Document<'_>> {
        let mut document: Document = serde_json::from_str(&self.text).ok()?;
        let mut columns = self.columns.iter();
        for samples in document.threads.iter_mut().flatten().map(|entry| &mut entry.samples) {
            for column in [&mut samples.stack, &mut samples.time, &mut samples.weight] {
                *column = Column(Some(*columns.next().filter(|_| column.0 == Some("0"))?));
            }
        }
        columns.next().is_none().then_some(document)
    }
}
