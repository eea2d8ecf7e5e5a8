//! A request, a job or another unit of work, as its thread's clocks and counters measured it.

use super::{LabelsId, WaitKind};
use crate::Nanos;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The profile in which a request ended has all of it, even if it began earlier.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Request {
    /// What reports group by, which [has the format](Self::name_with_format).
    pub name: Arc<str>,
    pub id: Option<String>,
    pub labels: LabelsId,
    pub start: Nanos,
    pub end: Nanos,
    /// Time in a queue before the start, if that is known.
    pub queued: Option<Nanos>,
    pub status: Option<u16>,
    /// The class of the exception that ended the request.
    pub exception: Option<String>,
    pub split: Split,
    pub waits: WaitTimes,
    /// None if nothing counted queries.
    pub queries: Option<u64>,
    pub allocations: u64,
    /// How many other requests this one stands for. They had its name and about its length.
    pub left_out: u64,
    /// The controller and its method, such as `IssuesController#index`.
    pub action: Option<String>,
    /// Such as `pdf`.
    pub format: Option<String>,
    /// The distributed trace that the request is a part of.
    pub trace_id: Option<String>,
    /// How many requests waited for a thread as this request began. None if the server doesn't say.
    pub backlog: Option<u32>,
    /// A stretch in which the server had no free thread, and which this request's end closed. One
    /// process's stretches never overlap, so they can be summed.
    pub all_busy: Nanos,
    /// The request was still running when its profile was read, and is measured up to then. A later
    /// stretch of its thread has a newer record.
    pub is_unfinished: bool,
}

/// The parts of a request's length. A file has them in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Split(pub [Nanos; 6]);

impl Split {
    pub const KEYS: [&str; 6] = ["running", "gc", "native", "gvl_wait", "blocked", "cpu_wait"];

    /// The part with that key.
    pub fn get(&self, key: &str) -> Nanos {
        let index = Self::KEYS.iter().position(|&known| known == key);
        self.0[index.expect("a key of a split")]
    }
}

/// Time in each kind of wait.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WaitTimes(pub [Nanos; WaitKind::ALL.len()]);

impl WaitTimes {
    /// C code that computes without the GVL looks like a wait of no known kind, until the CPU
    /// clock has been read. What is left is no more than the time blocked.
    pub fn blocked_in(mut self, split: &Split) -> Self {
        let mut excess = self
            .0
            .iter()
            .sum::<Nanos>()
            .saturating_sub(split.get("blocked"));
        let other = &mut self.0[WaitKind::Other as usize];
        let computed = excess.min(*other);
        (*other, excess) = (*other - computed, excess - computed);
        let total = self.0.iter().sum::<Nanos>().max(1);
        let kept = u128::from(total - excess);
        Self(
            self.0
                .map(|time| (u128::from(time) * kept / u128::from(total)) as Nanos),
        )
    }

    /// The kinds that have any time, with that time.
    pub fn by_kind(self) -> impl Iterator<Item = (WaitKind, Nanos)> {
        WaitKind::ALL
            .into_iter()
            .zip(self.0)
            .filter(|&(_, time)| time > 0)
    }
}

impl Request {
    /// `GET /issues (pdf)`, which keeps a route's PDF apart from its HTML. A name that ends in the
    /// format's extension needs nothing more.
    pub fn name_with_format(&self, name: String) -> String {
        let extension = name.rsplit_once('.').map(|(_, extension)| extension);
        match self.format.as_deref() {
            Some(format) if format != "html" && extension != Some(format) => {
                format!("{name} ({format})")
            }
            _ => name,
        }
    }

    /// The name that the program gave.
    pub fn name_without_format(&self) -> &str {
        let bare = |format| {
            let rest = self.name.strip_suffix(')')?.strip_suffix(format)?;
            rest.strip_suffix(" (")
        };
        self.format.as_deref().and_then(bare).unwrap_or(&self.name)
    }

    pub fn length(&self) -> Nanos {
        self.end.saturating_sub(self.start)
    }

    /// How many requests this record stands for, itself included.
    pub fn count(&self) -> f64 {
        1.0 + self.left_out as f64
    }

    pub fn overlaps(&self, from: Nanos, until: Nanos) -> bool {
        self.start <= until && self.end >= from
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_its_format_once_unless_that_is_html() {
        for (given, format, shown) in [
            ("GET /issues", Some("pdf"), "GET /issues (pdf)"),
            ("GET /issues.pdf", Some("pdf"), "GET /issues.pdf"),
            ("GET /issues", Some("html"), "GET /issues"),
            ("import (csv)", None, "import (csv)"),
        ] {
            let mut request = Request {
                format: format.map(String::from),
                ..Request::default()
            };
            request.name = request.name_with_format(given.into()).into();
            assert_eq!(&*request.name, shown);
            assert_eq!(request.name_without_format(), given);
        }
    }

    #[test]
    fn time_that_was_not_blocked_comes_first_out_of_unknown_waits() {
        let within = |blocked| {
            let waits = WaitTimes([20, 0, 0, 60, 0, 0, 0, 50]);
            let left = waits.blocked_in(&Split([0, 0, 0, 0, blocked, 0]));
            Vec::from_iter(left.by_kind().map(|(_, time)| time))
        };
        assert_eq!(
            [200, 90, 40].map(within),
            [vec![20, 60, 50], vec![20, 60, 10], vec![10, 30]]
        );
    }
}
