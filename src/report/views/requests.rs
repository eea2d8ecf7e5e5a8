//! `--requests`: which requests were slow, and why.

use crate::analysis::digest::{Cohorts, Contrast, Route, Unfinished};
use crate::analysis::requests::short_id;
use crate::analysis::{Attribution, Digest, Place};
use crate::os::local_time;
use crate::profile::{Meta, Origin, ProcessNames, Request};
use crate::report::cell::counted;
use crate::report::options::{Options, SIDE_TABLE_ROWS, View};
use crate::report::{Cell, Fact, Limits, Line, Schema, Table, queries, queueing};
use crate::{Nanos, SECOND, sort};
use serde_json::json;
use std::collections::BTreeMap;

/// Each kind of time: its key, its heading, and the parts of a `Split` that it sums. Last, if its
/// column may be left out, the share that some row must exceed to keep it.
pub const KINDS: [(&str, &str, &[&str], Option<f64>); 5] = [
    ("cpu", "CPU", &["running", "native"], None),
    ("gc", "GC", &["gc"], Some(0.01)),
    ("gvl_wait", "GVL", &["gvl_wait"], None),
    ("blocked", "blocked", &["blocked"], None),
    ("cpu_wait", "no CPU", &["cpu_wait"], Some(0.01)),
];

pub const UNFINISHED: &str = "unfinished_requests";
/// A busy server always has some requests in flight. They lead the report only from this age.
const NOTABLE_AGE: Nanos = SECOND;

/// A route's slowest twentieth is compared with its faster half, if it has this many requests.
const LEAST_TO_COMPARE: usize = 10;
/// The slow requests must take this many times as long as the fast ones.
const LEAST_RATIO: f64 = 1.5;
/// A line is shown if it has this share of the difference, and this many samples.
const LEAST_SHARE: f64 = 0.1;
const LEAST_SAMPLES: f64 = 3.0;

/// The overview gets only the top of the routes and of the slowest requests.
pub fn tables(digest: &Digest, options: &Options, facts: &mut Vec<Fact>) -> Vec<Table> {
    let (sums, routes) = (digest.sums, &*digest.sums.routes.all);
    let records = routes.iter().map(|route| route.records).sum();
    let Some(fact) = fact(routes, records, &sums.unfinished) else {
        return Vec::new();
    };
    facts.push(fact);
    facts.extend(queueing::facts(&sums.queueing));
    let (limits, is_own_view) = (options.limits(), options.view == View::Requests);
    let is_full = is_own_view || options.is_for_page;
    let (of_routes, of_requests) = match is_full {
        true => (limits, limits.halved()),
        false => (limits.at_most(SIDE_TABLE_ROWS), limits.at_most(3)),
    };
    let (mut tables, mut young) = (Vec::new(), None);
    match sums.unfinished.first() {
        Some(oldest) if oldest.request.length() >= NOTABLE_AGE || records == 0 => {
            tables.push(unfinished(digest, of_requests));
        }
        Some(_) if is_full || limits.is_verbatim => young = Some(unfinished(digest, of_requests)),
        _ => {}
    }
    // The percentiles of one request would only repeat its own line.
    if records > 1 || limits.is_verbatim {
        tables.push(by_route(routes, of_routes));
    }
    let meta = &digest.profile.meta;
    tables.push(slowest(meta, &sums.routes.slowest, of_requests));
    tables.extend(young);
    if is_full {
        tables.push(slow_against_fast(&sums.cohorts, routes, of_requests.rows));
        tables.push(utilisation(digest, limits.rows));
    }
    if is_own_view {
        tables.extend(queries::tables(digest, options, facts));
    }
    tables
}

fn fact(routes: &[Route], records: usize, unfinished: &[Unfinished]) -> Option<Fact> {
    let count = routes.iter().map(|route| route.count).sum::<f64>() as u64;
    let left_out = count.saturating_sub(records as u64);
    let names = counted(routes.len() as u64, "name", "names");
    let mut text = format!("{}, with {names}", Cell::count(count as f64));
    if left_out > 0 {
        text += &format!("; {left_out} are counted, but have no record of their own");
    }
    if let Some(oldest) = unfinished.first() {
        let (number, age) = (unfinished.len(), Cell::seconds(oldest.request.length()));
        let after = if number == 1 { "after" } else { "after up to" };
        let rest = format!("{number} unfinished {after} {age}");
        text = if count > 0 {
            format!("{text}; {rest}")
        } else {
            rest
        };
    }
    let value = json!({ "count": count, "left_out": left_out, "unfinished": unfinished.len() });
    (count > 0 || !unfinished.is_empty()).then(|| Fact::new("requests", value, "Requests", text))
}

/// Each request, and under it, where it was last seen.
fn unfinished(digest: &Digest, limits: Limits) -> Table {
    let attribution = Attribution::new(digest.profile);
    let rows = digest
        .sums
        .unfinished
        .iter()
        .take(limits.rows)
        .flat_map(|it| {
            let age = Cell::seconds(it.request.length());
            let place = it
                .last_seen
                .map(|(stack, state)| attribution.holder(stack, state));
            let detail = place.map(|place| (Line::about(place).detail_if(true), Cell::Empty));
            [(describe(&digest.profile.meta, &it.request), age)]
                .into_iter()
                .chain(detail)
        });
    Schema::<(Line, Cell)>::new(UNFINISHED, "unfinished requests, and where they were")
        .prose()
        .column("seconds", "so far", |row| row.1)
        .table(rows, |row| row.0)
}

/// Where the time of a route, or of one request, went.
pub struct Cost<T> {
    of: T,
    seconds: f64,
    /// In the order of [`KINDS`].
    by_kind: [f64; KINDS.len()],
    /// For a route, these two are means. The first is in nanoseconds.
    queued: Option<f64>,
    queries: Option<f64>,
}

/// Adds the columns that both tables end with. `cell` gets a kind's seconds and the row's. With
/// `rows`, a column that would say nothing about them is left out.
fn with_costs<'a, T>(
    mut schema: Schema<'a, Cost<T>>,
    cell: fn(f64, f64) -> Cell,
    rows: Option<&[Cost<T>]>,
) -> Schema<'a, Cost<T>> {
    let any = |test: &dyn Fn(&Cost<T>) -> bool| rows.is_none_or(|rows| rows.iter().any(test));
    for (kind, (key, heading, _, least)) in KINDS.into_iter().enumerate() {
        let is_shown = least.is_none_or(|least| any(&|it| it.by_kind[kind] > least * it.seconds));
        schema = schema.column_if(is_shown, key, heading, move |it| {
            cell(it.by_kind[kind], it.seconds)
        });
    }
    let queued = |it: &Cost<T>| it.queued.map_or(Cell::Empty, |it| Cell::seconds(it as u64));
    let queries = |it: &Cost<T>| it.queries.map_or(Cell::Empty, Cell::count);
    (schema.prose())
        .column_if(
            any(&|it| it.queued >= Some(1.0)),
            "queued",
            "queued",
            queued,
        )
        .column_if(
            any(&|it| it.queries > Some(0.0)),
            "queries",
            "queries",
            queries,
        )
}

pub fn routes_schema<'a>(rows: Option<&[Cost<&'a Route>]>) -> Schema<'a, Cost<&'a Route>> {
    let schema = Schema::<Cost<&Route>>::new("routes", "requests")
        .column("count", "count", |it| Cell::count(it.of.count))
        .column("p50", "p50", |it| Cell::seconds(it.of.percentile(0.5)))
        .column("p95", "p95", |it| Cell::seconds(it.of.percentile(0.95)))
        .column("p99", "p99", |it| Cell::seconds(it.of.percentile(0.99)));
    with_costs(schema, Cell::share, rows)
}

pub fn slowest_schema<'a>(rows: Option<&[Cost<&'a Request>]>) -> Schema<'a, Cost<&'a Request>> {
    let schema = Schema::<Cost<&Request>>::new("slowest_requests", "slowest requests");
    let schema = schema.column("seconds", "took", |it| Cell::time(it.seconds));
    with_costs(schema, |seconds, _| Cell::time(seconds), rows)
}

fn by_route(routes: &[Route], limits: Limits) -> Table {
    let rows = Vec::from_iter(routes.iter().take(limits.rows).map(|route| Cost {
        of: route,
        seconds: route.seconds,
        by_kind: KINDS.map(|(_, _, parts, _)| route.seconds_in(parts)),
        queued: route.queued.get(),
        queries: route.queries.get(),
    }));
    let schema = routes_schema((!limits.is_verbatim).then_some(&rows));
    schema.table(rows, |it| {
        Line::about(Place::named(&*it.of.name, Origin::App))
    })
}

fn slowest(meta: &Meta, requests: &[Request], limits: Limits) -> Table {
    let rows = Vec::from_iter(requests.iter().take(limits.rows).map(|request| Cost {
        of: request,
        seconds: request.length() as f64 / 1e9,
        by_kind: KINDS.map(|(_, _, parts, _)| seconds_in(request, parts)),
        queued: request.queued.map(|it| it as f64),
        queries: request.queries.map(|it| it as f64),
    }));
    let schema = slowest_schema((!limits.is_verbatim).then_some(&rows));
    schema.table(rows, |it| describe(meta, it.of))
}

fn describe(meta: &Meta, request: &Request) -> Line {
    let unix = meta.unix_time(request.start);
    let mut name = format!("{} {}", local_time::format(unix, c"%T"), request.name);
    name.extend(request.status.map(|status| format!(" {status}")));
    name.extend(request.exception.iter().map(|class| format!(" {class}")));
    name.extend(request.id.iter().map(|id| format!("  {}", short_id(id))));
    Line {
        tags: vec![
            ("name", json!(*request.name)),
            ("id", json!(request.id)),
            ("started_at", Cell::seconds(unix).to_json()),
            ("status", json!(request.status)),
            ("exception", json!(request.exception)),
            ("allocations", request.allocations.into()),
        ],
        ..Line::about(Place::named(name, Origin::App))
    }
}

fn seconds_in(request: &Request, parts: &[&str]) -> f64 {
    let seconds = |&part| request.split.get(part) as f64 / 1e9;
    parts.iter().map(seconds).sum()
}

/// For each route, the lines where its slow requests spent more than its fast ones.
fn slow_against_fast(cohorts: &Cohorts, routes: &[Route], top: usize) -> Table {
    let title = "a request's mean, in the slowest 5% and the faster half";
    let routes = routes.iter().filter(|it| it.records >= LEAST_TO_COMPARE);
    let comparisons = routes.filter_map(|route| comparison(route, cohorts.contrast(route)));
    Schema::<(Line, [f64; 2])>::new("slow_against_fast", title)
        .prose()
        .column("slow", "slow", |&(_, [slow, _])| Cell::time(slow))
        .column("fast", "fast", |&(_, [_, fast])| Cell::time(fast))
        .table(comparisons.take(top).flatten(), |row| row.0)
}

/// The route and then its lines, each with the seconds of a slow request and of a fast one.
fn comparison(route: &Route, contrast: Contrast) -> Option<Vec<(Line, [f64; 2])>> {
    let Contrast { means, mut places } = contrast;
    if means[0] < LEAST_RATIO * means[1] {
        return None;
    }
    let extra = |[slow, fast]: [f64; 2]| slow - fast;
    places.retain(|&(_, seconds, samples)| {
        samples >= LEAST_SAMPLES && extra(seconds) >= LEAST_SHARE * extra(means)
    });
    sort::by(&mut places, |a, b| {
        (extra(b.1).total_cmp(&extra(a.1))).then(a.0.name.cmp(&b.0.name))
    });
    let details = (places.into_iter())
        .map(|(place, seconds, _)| (Line::about(place.clone()).detail_if(true), seconds));
    let heading = (Line::about(Place::named(&*route.name, Origin::App)), means);
    Some([heading].into_iter().chain(details).collect())
}

/// For each process, how much of the time its GVL was held, and its threads were in a request.
fn utilisation(digest: &Digest, top: usize) -> Table {
    #[derive(Default)]
    struct Process {
        seconds: f64,
        with_gvl: f64,
        threads: u32,
        busy: f64,
    }
    let mut processes = BTreeMap::<_, Process>::new();
    for (thread, usage) in digest.profile.everyone().iter().zip(&digest.sums.usage) {
        let process = processes.entry(thread.process()).or_default();
        process.seconds = process.seconds.max(usage.life);
        process.with_gvl += usage.with_gvl;
        process.threads += u32::from(usage.has_requests);
        process.busy += usage.busy.min(usage.life);
    }
    let names = ProcessNames::of(digest.profile);
    let serving = processes.into_iter().filter(|(_, it)| it.threads > 0);
    Schema::<(_, Process)>::new("utilisation", "processes")
        .column("gvl_held", "GVL held", |(_, it)| {
            Cell::share(it.with_gvl, it.seconds)
        })
        .column("threads", "threads", |(_, it)| {
            Cell::Number(it.threads.into())
        })
        .column("busy", "busy", |(_, it)| {
            Cell::share(it.busy, it.seconds * f64::from(it.threads))
        })
        .table(serving.take(top), |(key, _)| {
            Line::about(Place::named(names.get(key), Origin::Profiler))
        })
}
