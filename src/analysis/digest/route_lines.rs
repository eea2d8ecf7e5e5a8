//! What each route or test spends at each of the application's lines, for a diff.

use super::Routes;
use crate::Nanos;
use crate::analysis::notifications::{self, TimeRanges};
use crate::analysis::requests::{Served, finished};
use crate::analysis::{Filter, SpanIndex};
use crate::memory;
use crate::profile::{Detail, Profile, State, Thread};
use crate::stack_table::StackId;
use std::sync::Arc;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Spent {
    Seconds,
    /// Sendings of that statement.
    Queries(Arc<str>),
    Objects,
}

pub(super) fn add(routes: &mut Routes, part: &Profile, filter: &Filter) {
    let all = finished(part, filter);
    if all.is_empty() {
        return;
    }
    let sites = notifications::call_sites(part);
    let mut of_threads = part.threads.iter().zip(TimeRanges::all(part));
    for served in all.chunk_by(|a, b| std::ptr::eq(a.thread, b.thread)) {
        let Some((thread, ranges)) = of_threads.find(|it| std::ptr::eq(it.0, served[0].thread))
        else {
            return;
        };
        let (queries, cpu_waits) = (queries_of(thread), SpanIndex::of_cpu_waits(thread));
        for &Served { request, .. } in served {
            let Some(route) = routes.of(request, &part.labels) else {
                continue;
            };
            let mut spend = |stack: StackId, what: Spent, amount: f64| {
                if let Some(frame) = sites[stack.index()] {
                    *route.lines.at((frame, what)) += request.count() * amount;
                }
            };
            let samples = Served { thread, request }.samples(&part.labels);
            for sample in samples.filter(|it| it.state != State::GvlWait) {
                let weight = sample.weight as f64 * (1.0 - cpu_waits.cpu_wait_share(sample));
                spend(
                    sample.stack,
                    Spent::Seconds,
                    weight * part.meta.interval as f64 / 1e9,
                );
            }
            let during = request.start..=request.end;
            let first = thread
                .allocations
                .partition_point(|it| it.time < request.start);
            let objects = thread.allocations[first..]
                .iter()
                .take_while(|it| during.contains(&it.time));
            for object in objects.filter(|it| part.labels.includes(it.labels, request.labels)) {
                spend(object.stack, Spent::Objects, thread.scaled(object.objects));
            }
            // A query has no labels to tell the requests of one thread's fibers apart.
            if ranges
                .at(request.start)
                .is_some_and(|it| it.requests == 1.0)
            {
                let first = queries.partition_point(|it| it.0 < request.start);
                for (_, stack, sql) in queries[first..]
                    .iter()
                    .take_while(|it| during.contains(&it.0))
                {
                    spend(*stack, Spent::Queries((*sql).into()), 1.0);
                }
            }
        }
    }
}

/// Those that reached the database, in order of time.
fn queries_of(thread: &Thread) -> Vec<(Nanos, StackId, &str)> {
    let mut all = memory::collect(thread.markers.iter().filter_map(|marker| {
        let Detail::User(user) = &marker.detail else {
            return None;
        };
        let (sql, is_cached) = notifications::statement(user)?;
        (!is_cached).then_some((marker.start, marker.cause?, sql))
    }));
    all.sort_unstable_by_key(|it| it.0);
    all
}
