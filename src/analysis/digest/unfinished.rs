//! The requests that had no end in the last period of their thread, and where they were.

use crate::analysis::Filter;
use crate::analysis::requests::{Served, requests};
use crate::profile::{Profile, Request, SpanKind, State};
use crate::stack_table::StackId;
use crate::{memory, sort};
use std::cmp::Reverse;

pub struct Unfinished {
    pub request: Request,
    /// Its last sample or wait, if it has any.
    pub last_seen: Option<(StackId, State)>,
}

/// Every part has all of those that are unfinished so far, but only one has their last samples.
/// The oldest comes first.
pub fn update(earlier: &[Unfinished], part: &Profile, filter: &Filter) -> Vec<Unfinished> {
    let order = |request: &Request| (Reverse(request.length()), request.start);
    let all = requests(part, filter).into_iter();
    let mut all = memory::collect(all.filter(|it| it.request.is_unfinished).map(|served| {
        let known = earlier.binary_search_by_key(&order(served.request), |it| order(&it.request));
        Unfinished {
            last_seen: known.map_or_else(|_| last_seen(part, served), |at| earlier[at].last_seen),
            request: served.request.clone(),
        }
    }));
    sort::by_key(&mut all, |it| order(&it.request));
    all
}

/// A suspended fiber has no samples, but a span for its wait.
fn last_seen(part: &Profile, Served { thread, request }: Served) -> Option<(StackId, State)> {
    let is_its = |labels| part.labels.includes(labels, request.labels);
    let samples = thread.samples.iter().rev();
    let sample = (samples.take_while(|it| it.time >= request.start)).find(|it| is_its(it.labels));
    let waits = thread.spans.iter().filter(|span| {
        matches!(span.kind, SpanKind::FibersWaited { .. })
            && span.end >= sample.map_or(request.start, |it| it.time)
            && is_its(span.labels)
    });
    // Fibers of one route look alike, so this takes the longest wait that began in the request.
    let wait = waits.max_by_key(|span| (span.end, span.start >= request.start, span.length()));
    let of_wait = wait.and_then(|span| Some((span.stack?, State::Blocked)));
    of_wait.or(sample.map(|it| (it.stack, it.state)))
}
