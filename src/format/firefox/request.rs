//! A request, as a file has it.

use crate::Nanos;
use crate::profile::{LabelsId, Request, Split, WaitTimes};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Its name among the thread's strings, its id and its labels; its end in nanoseconds from the
/// profile's start, its length, its time in a queue and its split; its status and its exception;
/// its queries and its allocations; how many others it stands for; and its waits.
#[derive(Clone, Serialize, Deserialize)]
pub struct RequestRow(
    pub u32,
    Option<String>,
    pub LabelsId,
    i64,
    Nanos,
    Option<Nanos>,
    Split,
    Option<u16>,
    Option<String>,
    Option<u64>,
    u64,
    u64,
    #[serde(default)] WaitTimes,
);

impl RequestRow {
    pub fn new(request: &Request, name: u32, origin: Nanos) -> Self {
        Self(
            name,
            request.id.clone(),
            request.labels,
            request.end.wrapping_sub(origin) as i64,
            request.length(),
            request.queued,
            request.split,
            request.status,
            request.exception.clone(),
            request.queries,
            request.allocations,
            request.left_out,
            request.waits,
        )
    }

    pub fn into_request(self, name: Arc<str>, labels: LabelsId, origin: Nanos) -> Request {
        let Self(
            _,
            id,
            _,
            end,
            length,
            queued,
            split,
            status,
            exception,
            queries,
            allocations,
            left_out,
            waits,
        ) = self;
        let end = origin.saturating_add_signed(end).max(length);
        let start = end - length;
        Request {
            name,
            id,
            labels,
            start,
            end,
            queued,
            status,
            exception,
            split,
            queries,
            allocations,
            left_out,
            waits,
        }
    }
}
