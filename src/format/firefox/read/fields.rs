//! Reads the ids, times and indexes in a file's fields.

use crate::Nanos;
use crate::format::firefox::shared::TextFields;
use crate::format::list::List;
use crate::format::reading::ReadError;
use crate::profile::{Datum, Process, State};
use crate::stack_table::StackId;
use std::sync::atomic::AtomicUsize;

/// What a thread's indexes and times refer to.
pub struct Context<'a> {
    pub stacks: &'a [(StackId, State)],
    pub strings: &'a [String],
    pub text_fields: &'a TextFields,
    /// The bytes of the shared strings that the file's payloads have copied so far.
    pub copied: &'a AtomicUsize,
    pub origin: Nanos,
    /// The time between samples, if the file states it.
    pub interval: Option<Nanos>,
    /// The nanoseconds in a unit of a sample's CPU time, if that is to tell its state.
    pub cpu_unit: Option<f64>,
    /// The time between two samples may include waits in other stacks, which weren't sampled.
    pub may_skip_waits: bool,
}

/// A pid that several processes had has a number after a dot, as in "7.2". That tells them apart
/// where the file has no `id`.
pub fn process_in(pid: &Datum, id: Option<u64>) -> Process {
    let dotted = pid.as_str().and_then(|text| {
        let (pid, rank) = text.split_once('.')?;
        Some((pid.parse().ok()?, rank.parse().ok()?))
    });
    let (pid, rank) = dotted.unwrap_or((id_in(pid) as u32, 0));
    let id = id.filter(|&id| id != 0).unwrap_or(rank);
    Process { pid, id }
}

/// A process's or thread's id is a number or a string.
pub fn id_in(datum: &Datum) -> u64 {
    datum
        .as_u64()
        .or_else(|| datum.as_str()?.parse().ok())
        .unwrap_or(0)
}

pub fn nanoseconds(origin: Nanos, milliseconds: f64) -> Nanos {
    origin.saturating_add_signed((milliseconds * 1e6).round() as i64)
}

/// Refuses a table whose columns differ in length.
pub fn check_lengths(table: &str, rows: usize, columns: &[Option<usize>]) -> Result<(), ReadError> {
    match columns.iter().flatten().find(|&&length| length != rows) {
        Some(length) => Err(ReadError::Inconsistent(format!(
            "{table} has columns of {rows} and {length} rows"
        ))),
        None => Ok(()),
    }
}

pub fn length<T>(column: &Option<List<T>>) -> Option<usize> {
    column.as_deref().map(<[T]>::len)
}
