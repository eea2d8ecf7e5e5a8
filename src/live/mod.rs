//! Reports on processes that are still running: `ps`, `dump` and `top`.

pub mod dump;
pub mod processes;
mod threads;
pub mod top;

use crate::analysis::Unit;
use crate::remote::{Dump, Process};
use crate::report::Cell;
use serde::Deserialize;
use std::fmt::Display;

/// What one process replied.
#[derive(Deserialize)]
pub struct Answer {
    pub process: Process,
    #[serde(default)]
    pub dump: Dump,
}

impl Answer {
    /// Reads a JSON list of replies.
    pub fn parse_all(json: &[u8]) -> Result<Vec<Self>, String> {
        let refuse = |cause: &dyn Display| format!("the reply makes no sense: {cause}");
        let all: Vec<Self> = serde_json::from_slice(json).map_err(|cause| refuse(&cause))?;
        match all.iter().all(|answer| answer.dump.is_whole()) {
            true => Ok(all),
            false => Err(refuse(&"an index is out of range")),
        }
    }
}

/// An uptime, in the largest unit that fits into it twice.
fn age(seconds: f64) -> String {
    let units = [(86_400.0, "d"), (3_600.0, "h"), (60.0, "min")];
    let larger = units.into_iter().find(|&(unit, _)| seconds >= 2.0 * unit);
    let (unit, name) = larger.unwrap_or((1.0, "s"));
    format!("{:.0} {name}", (seconds / unit).floor())
}

fn rss(bytes: u64) -> Cell {
    Cell::Amount(bytes as f64, Unit::Bytes)
}

/// A process's id, Ruby, RSS and uptime. Its title comes last, since that may be long.
fn describe(process: &Process) -> String {
    let parts = [
        Some(process.pid.to_string()),
        Some(format!("Ruby {}", process.roots.ruby_version)),
        process.rss.map(|bytes| format!("RSS {}", rss(bytes))),
        process.uptime.map(|time| format!("up {}", age(time))),
    ];
    let parts = Vec::from_iter(parts.into_iter().flatten());
    format!("{}: {}", parts.join(", "), process.title)
}
