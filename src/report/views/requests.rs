//! `--requests`: which requests were slow, and why.

use crate::analysis::requests::{Route, Served, requests, routes, short_id, sum};
use crate::analysis::{Place, breakdown};
use crate::os::local_time;
use crate::profile::{Meta, Mode, Origin, ProcessNames, Profile, Request, State, Thread};
use crate::report::attribution::Attribution;
use crate::report::cell::counted;
use crate::report::options::{Options, SIDE_TABLE_ROWS, View};
use crate::report::queueing::Queueing;
use crate::report::{Cell, Fact, Limits, Line, Schema, Table, queries};
use crate::sort;
use rustc_hash::FxHashMap;
use serde_json::json;
use std::cmp::Reverse;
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

/// A route's slowest twentieth is compared with its faster half, if it has this many requests.
const LEAST_TO_COMPARE: usize = 10;
/// The slow requests must take this many times as long as the fast ones.
const LEAST_RATIO: f64 = 1.5;
/// A line is shown if it has this share of the difference, and this many samples.
const LEAST_SHARE: f64 = 0.1;
const LEAST_SAMPLES: u64 = 3;

/// The overview gets only the top of the routes and of the slowest requests.
pub fn tables(profile: &Profile, options: &Options, facts: &mut Vec<Fact>) -> Vec<Table> {
    let all = requests(profile, &options.filter);
    let routes = routes(&all);
    let Some(fact) = fact(&all, &routes) else {
        return Vec::new();
    };
    facts.push(fact);
    let mut queueing = Queueing::default();
    queueing.add(profile, all.iter().map(|served| served.request));
    facts.extend(queueing.facts());
    let (limits, is_full) = (options.limits(), options.view == View::Requests);
    let (of_routes, of_requests) = match is_full {
        true => (limits, limits.halved()),
        false => (limits.at_most(SIDE_TABLE_ROWS), limits.at_most(3)),
    };
    let mut tables = Vec::new();
    // The percentiles of one request would only repeat its own line.
    if all.len() > 1 || limits.is_verbatim {
        tables.push(by_route(&routes, of_routes));
    }
    tables.push(slowest(&profile.meta, &all, of_requests));
    if is_full {
        let attribution = Attribution::new(profile);
        tables.push(slow_against_fast(&attribution, &routes, of_requests.rows));
        tables.push(utilisation(profile, limits.rows));
        tables.extend(queries::tables(profile, options, facts));
    }
    tables
}

fn fact(all: &[Served], routes: &[Route]) -> Option<Fact> {
    let count = sum(all, |_| 1.0) as u64;
    let left_out = count.saturating_sub(all.len() as u64);
    let names = counted(routes.len() as u64, "name", "names");
    let mut text = format!("{}, with {names}", Cell::count(count as f64));
    if left_out > 0 {
        text += &format!("; {left_out} are counted, but have no record of their own");
    }
    let value = json!({ "count": count, "left_out": left_out });
    (count > 0).then(|| Fact::new("requests", value, "Requests", text))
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

pub fn routes_schema<'a>(rows: Option<&[Cost<&'a Route<'a>>]>) -> Schema<'a, Cost<&'a Route<'a>>> {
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
    let rows = Vec::from_iter(routes.iter().take(limits.rows).map(|route| {
        let mean = |amount: fn(&Request) -> Option<u64>| {
            let count = sum(&route.served, |it| amount(it).map_or(0.0, |_| 1.0));
            (count > 0.0).then(|| sum(&route.served, |it| amount(it).unwrap_or(0) as f64) / count)
        };
        Cost {
            of: route,
            seconds: route.seconds,
            by_kind: KINDS.map(|(_, _, parts, _)| sum(&route.served, |it| seconds_in(it, parts))),
            queued: mean(|it| it.queued),
            queries: mean(|it| it.queries),
        }
    }));
    let schema = routes_schema((!limits.is_verbatim).then_some(&rows));
    schema.table(rows, |it| {
        Line::about(Place::named(it.of.name, Origin::App))
    })
}

fn slowest(meta: &Meta, all: &[Served], limits: Limits) -> Table {
    let mut requests = Vec::from_iter(all.iter().map(|served| served.request));
    let order = |request: &&Request| (Reverse(request.length()), request.start);
    if limits.rows < requests.len() {
        requests.select_nth_unstable_by_key(limits.rows, order);
        requests.truncate(limits.rows);
    }
    requests.sort_unstable_by_key(order);
    let rows = Vec::from_iter(requests.into_iter().map(|request| Cost {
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
fn slow_against_fast(attribution: &Attribution, routes: &[Route], top: usize) -> Table {
    let title = "a request's mean, in the slowest 5% and the faster half";
    let routes = routes
        .iter()
        .filter(|it| it.served.len() >= LEAST_TO_COMPARE);
    let comparisons = routes.filter_map(|route| comparison(attribution, route));
    Schema::<(Line, [f64; 2])>::new("slow_against_fast", title)
        .prose()
        .column("slow", "slow", |&(_, [slow, _])| Cell::time(slow))
        .column("fast", "fast", |&(_, [_, fast])| Cell::time(fast))
        .table(comparisons.take(top).flatten(), |row| row.0)
}

/// The route and then its lines, each with the seconds of a slow request and of a fast one.
fn comparison(attribution: &Attribution, route: &Route) -> Option<Vec<(Line, [f64; 2])>> {
    let profile = attribution.profile;
    let slow_from = (route.rank(0.95) + 1).min(route.served.len() - 1);
    let groups = [
        &route.served[slow_from..],
        &route.served[..=route.rank(0.5)],
    ];
    let counts = groups.map(|group| sum(group, |_| 1.0));
    let means = [0, 1].map(|side| sum(groups[side], |it| it.length() as f64 / 1e9) / counts[side]);
    if means[0] < LEAST_RATIO * means[1] {
        return None;
    }
    // By stack and state: seconds for a request on each side, and the slow side's samples.
    let mut by_stack = FxHashMap::<_, ([f64; 2], u64)>::default();
    for (side, group) in groups.into_iter().enumerate() {
        for served in group {
            let per_weight =
                profile.meta.interval as f64 / 1e9 * served.request.count() / counts[side];
            for sample in served.samples(&profile.labels) {
                let (seconds, samples) = by_stack.entry((sample.stack, sample.state)).or_default();
                seconds[side] += sample.weight as f64 * per_weight;
                *samples += if side == 0 { sample.weight } else { 0 };
            }
        }
    }
    let mut by_place = FxHashMap::<Place, ([f64; 2], u64)>::default();
    for ((stack, state), (seconds, samples)) in by_stack {
        // Where a thread happened to lose the GVL, or to begin a collection, explains nothing.
        let place = match state {
            State::Stalled => Place::named("waiting for the GVL", Origin::Profiler),
            State::Gc => Place::named("in GC", Origin::Profiler),
            _ => attribution.holder(stack, state),
        };
        let sums = by_place.entry(place).or_default();
        *sums = (
            [sums.0[0] + seconds[0], sums.0[1] + seconds[1]],
            sums.1 + samples,
        );
    }
    let extra = |[slow, fast]: [f64; 2]| slow - fast;
    let mut rows = Vec::from_iter(by_place.into_iter().filter(|&(_, (seconds, samples))| {
        samples >= LEAST_SAMPLES && extra(seconds) >= LEAST_SHARE * extra(means)
    }));
    sort::by(&mut rows, |a, b| {
        extra(b.1.0)
            .total_cmp(&extra(a.1.0))
            .then(a.0.name.cmp(&b.0.name))
    });
    let details = rows
        .into_iter()
        .map(|(place, (seconds, _))| (Line::about(place).detail_if(true), seconds));
    let heading = (Line::about(Place::named(route.name, Origin::App)), means);
    Some([heading].into_iter().chain(details).collect())
}

/// For each process, how much of the time its GVL was held, and its threads were in a request.
fn utilisation(profile: &Profile, top: usize) -> Table {
    #[derive(Default)]
    struct Process {
        seconds: f64,
        with_gvl: f64,
        threads: u32,
        busy: f64,
    }
    let mut processes = BTreeMap::<_, Process>::new();
    for thread in profile
        .everyone()
        .iter()
        .filter(|_| profile.meta.mode == Mode::Wall)
    {
        let (process, time) = (
            processes.entry(thread.process()).or_default(),
            breakdown(thread, &profile.meta),
        );
        let life = time.by_state.iter().sum::<f64>() + time.cpu_wait;
        let [running, gc] = [State::Running, State::Gc].map(|state| time.by_state[state as usize]);
        process.seconds = process.seconds.max(life);
        process.with_gvl += running + gc + time.cpu_wait;
        process.threads += u32::from(!thread.requests.is_empty());
        process.busy += busy_seconds(thread, &profile.meta).min(life);
    }
    let names = ProcessNames::of(profile);
    let serving = processes.into_iter().filter(|(_, it)| it.threads > 0);
    Schema::<(_, Process)>::new("utilisation", "process")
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

fn busy_seconds(thread: &Thread, meta: &Meta) -> f64 {
    let mut requests = Vec::from_iter(&thread.requests);
    requests.sort_unstable_by_key(|request| request.start);
    let mut covered = meta.started_at;
    let new_part = |request: &Request| {
        let (from, until) = (covered.max(request.start), request.end.min(meta.stopped_at));
        covered = covered.max(until);
        until.saturating_sub(from) as f64 / 1e9 * request.count()
    };
    requests.into_iter().map(new_part).sum()
}
