//! Which requests were slow, and why.

use super::cell::counted;
use super::culprit::Culprits;
use super::view::Options;
use super::{Cell, Fact, Line, Table, queries};
use crate::analysis::requests::{Route, Served, requests, routes, short_id, sum};
use crate::analysis::{Place, Unit, breakdown};
use crate::memory::{self, Grow};
use crate::os::local_time;
use crate::profile::{Meta, Mode, Origin, ProcessNames, Profile, Request, State, Thread};
use crate::sort;
use rustc_hash::FxHashMap;
use serde_json::json;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Each kind of time: its key, its heading, and which parts of a `Split` it has.
const KINDS: [(&str, &str, &[&str]); 5] = [
    ("cpu", "CPU", &["running", "native"]),
    ("gc", "GC", &["gc"]),
    ("gvl_wait", "GVL", &["gvl_wait"]),
    ("blocked", "blocked", &["blocked"]),
    ("cpu_wait", "no CPU", &["cpu_wait"]),
];

/// A route's slowest twentieth is compared with its faster half, if it has this many requests,
const LEAST_TO_COMPARE: usize = 10;
/// and they took this many times as long.
const LEAST_RATIO: f64 = 1.5;
/// A line is shown if it has this share of the difference, and this many samples.
const LEAST_SHARE: f64 = 0.1;
const LEAST_SAMPLES: u64 = 3;

/// Without `--requests`, only the top of the first two.
pub fn tables(profile: &Profile, options: &Options, facts: &mut Vec<Fact>) -> Vec<Table> {
    let all = requests(profile, &options.filter);
    let routes = routes(&all);
    let Some(fact) = fact(&all, &routes) else {
        return Vec::new();
    };
    facts.push(fact);
    let rows = match options.requests {
        true => [options.rows(), options.rows().div_ceil(2)],
        false => [5, 3].map(|most| options.rows().min(most)),
    };
    let mut tables = vec![
        by_route(&routes, rows[0]),
        slowest(&profile.meta, &all, rows[1]),
    ];
    if !options.json {
        tables.iter_mut().for_each(narrow);
        // The percentiles of one request would only repeat its own line.
        tables.drain(..usize::from(all.len() == 1));
    }
    if options.requests {
        tables.push(slow_against_fast(&Culprits::new(profile), &routes, rows[1]));
        tables.push(utilisation(profile, rows[0]));
        tables.extend(queries::tables(profile, options, facts));
    }
    tables
}

fn fact(all: &[Served], routes: &[Route]) -> Option<Fact> {
    let count = sum(all, |_| 1.0) as u64;
    let left_out = count.saturating_sub(all.len() as u64);
    let names = counted(routes.len() as u64, "name", "names");
    let mut text = format!(
        "{}, with {names}",
        Cell::Amount(count as f64, Unit::Samples)
    );
    if left_out > 0 {
        text += &format!("; {left_out} are counted, but have no record of their own");
    }
    let value = json!({ "count": count, "left_out": left_out });
    (count > 0).then(|| Fact::new("requests", value, "Requests", text))
}

fn by_route(routes: &[Route], top: usize) -> Table {
    let line = |route: &Route| {
        let mut cells = vec![Cell::Amount(route.count, Unit::Samples)];
        cells.extend([0.5, 0.95, 0.99].map(|share| Cell::seconds(route.percentile(share))));
        cells.extend(KINDS.map(|(.., parts)| {
            Cell::share(
                sum(&route.served, |request| seconds_in(request, parts)),
                route.seconds,
            )
        }));
        let mean = |amount: fn(&Request) -> Option<u64>| {
            let count = sum(&route.served, |request| {
                amount(request).map_or(0.0, |_| 1.0)
            });
            (count > 0.0).then(|| sum(&route.served, |it| amount(it).unwrap_or(0) as f64) / count)
        };
        cells.extend(extras(mean(|it| it.queued), mean(|it| it.queries)));
        Line::new(cells, Place::named(route.name, Origin::App))
    };
    let first = [
        ("count", "count"),
        ("p50", "p50"),
        ("p95", "p95"),
        ("p99", "p99"),
    ];
    table(
        "routes",
        "requests",
        &first,
        routes.iter().take(top).map(line),
    )
}

fn slowest(meta: &Meta, all: &[Served], top: usize) -> Table {
    let mut requests = memory::collect(all.iter().map(|served| served.request));
    let order = |request: &&Request| (Reverse(request.length()), request.start);
    if top < requests.len() {
        requests.select_nth_unstable_by_key(top, order);
        requests.truncate(top);
    }
    requests.sort_unstable_by_key(order);
    let line = |request: &Request| {
        let mut cells = vec![Cell::seconds(request.length())];
        cells.extend(
            KINDS.map(|(.., parts)| Cell::Amount(seconds_in(request, parts), Unit::Seconds)),
        );
        let [queued, queries] = [request.queued, request.queries].map(|it| it.map(|it| it as f64));
        cells.extend(extras(queued, queries));
        let unix = meta.unix_time(request.start);
        let words = [
            Some(local_time::format(unix, c"%T")),
            Some(request.name.to_string()),
            request.status.map(|status| status.to_string()),
            request.exception.clone(),
        ];
        let name = Vec::from_iter(words.into_iter().flatten()).join(" ");
        let tags = vec![
            ("name", json!(*request.name)),
            ("id", json!(request.id)),
            ("started_at", Cell::seconds(unix).to_json()),
            ("status", json!(request.status)),
            ("exception", json!(request.exception)),
            ("allocations", request.allocations.into()),
        ];
        let id = request.id.iter().map(|id| format!("  {}", short_id(id)));
        let place = Place::named(String::from_iter([name].into_iter().chain(id)), Origin::App);
        Line {
            tags,
            ..Line::new(cells, place)
        }
    };
    let lines = requests.into_iter().map(line);
    table(
        "slowest_requests",
        "slowest requests",
        &[("seconds", "took")],
        lines,
    )
}

fn seconds_in(request: &Request, parts: &[&str]) -> f64 {
    parts
        .iter()
        .map(|&part| request.split.get(part) as f64 / 1e9)
        .sum()
}

fn extras(queued: Option<f64>, queries: Option<f64>) -> [Cell; 2] {
    [
        queued.map_or(Cell::Empty, |time| Cell::seconds(time as u64)),
        queries.map_or(Cell::Empty, |count| Cell::Amount(count, Unit::Samples)),
    ]
}

fn table(
    key: &'static str,
    title: &str,
    first: &[(&'static str, &'static str)],
    lines: impl Iterator<Item = Line>,
) -> Table {
    let kinds = KINDS.map(|(key, heading, _)| (key, heading));
    let columns = [
        first,
        &kinds,
        &[("queued", "queued"), ("queries", "queries")],
    ]
    .concat();
    Table {
        lines: memory::collect(lines),
        is_prose: true,
        ..Table::new(key, title, &columns, [])
    }
}

/// For people: leaves out the columns that say nothing.
fn narrow(table: &mut Table) {
    let amount = |cell| match cell {
        Cell::Amount(amount, _) | Cell::Share(amount) => amount,
        _ => 0.0,
    };
    let whole = table.column("seconds");
    for (key, least) in [
        ("gc", 0.01),
        ("cpu_wait", 0.01),
        ("queued", 0.0),
        ("queries", 0.0),
    ] {
        let matters = |index: usize| {
            table.lines.iter().any(|line| {
                amount(line.cells[index]) > least * whole.map_or(1.0, |it| amount(line.cells[it]))
            })
        };
        if !table.column(key).is_some_and(matters) {
            table.remove_column(key);
        }
    }
}

/// For each route, the lines where its slow requests spent more than its fast ones.
fn slow_against_fast(culprits: &Culprits, routes: &[Route], top: usize) -> Table {
    let columns = [("slow", "slow"), ("fast", "fast")];
    let title = "a request's mean, in the slowest 5% and the faster half";
    let routes = routes
        .iter()
        .filter(|route| route.served.len() >= LEAST_TO_COMPARE);
    let lines = routes
        .filter_map(|route| comparison(culprits, route))
        .take(top)
        .flatten();
    Table {
        lines: memory::collect(lines),
        is_prose: true,
        ..Table::new("slow_against_fast", title, &columns, [])
    }
}

fn comparison(culprits: &Culprits, route: &Route) -> Option<Vec<Line>> {
    let profile = culprits.profile;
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
                by_stack.make_room(1);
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
            _ => culprits.holder(stack, state),
        };
        by_place.make_room(1);
        let sums = by_place.entry(place).or_default();
        *sums = (
            [sums.0[0] + seconds[0], sums.0[1] + seconds[1]],
            sums.1 + samples,
        );
    }
    let extra = |[slow, fast]: [f64; 2]| slow - fast;
    let mut rows = memory::collect(by_place.into_iter().filter(|&(_, (seconds, samples))| {
        samples >= LEAST_SAMPLES && extra(seconds) >= LEAST_SHARE * extra(means)
    }));
    sort::by(&mut rows, |a, b| {
        extra(b.1.0)
            .total_cmp(&extra(a.1.0))
            .then(a.0.name.cmp(&b.0.name))
    });
    let line = |place, seconds: [f64; 2]| {
        Line::new(
            seconds.map(|each| Cell::Amount(each, Unit::Seconds)).into(),
            place,
        )
    };
    let details = rows.into_iter().map(|(place, (seconds, _))| Line {
        is_detail: true,
        ..line(place, seconds)
    });
    Some(
        [line(Place::named(route.name, Origin::App), means)]
            .into_iter()
            .chain(details)
            .collect(),
    )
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
        memory::check();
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
    let line = |(key, process): (_, Process)| {
        let cells = vec![
            Cell::share(process.with_gvl, process.seconds),
            Cell::Number(process.threads.into()),
            Cell::share(process.busy, process.seconds * f64::from(process.threads)),
        ];
        (cells, Place::named(names.get(key), Origin::Profiler))
    };
    let columns = [
        ("gvl_held", "GVL held"),
        ("threads", "threads"),
        ("busy", "busy"),
    ];
    let serving = processes
        .into_iter()
        .filter(|(_, process)| process.threads > 0);
    Table::new(
        "utilisation",
        "process",
        &columns,
        serving.take(top).map(line),
    )
}

fn busy_seconds(thread: &Thread, meta: &Meta) -> f64 {
    let mut requests = memory::collect(&thread.requests);
    requests.sort_unstable_by_key(|request| request.start);
    let mut covered = meta.started_at;
    let new_part = |request: &Request| {
        let (from, until) = (covered.max(request.start), request.end.min(meta.stopped_at));
        covered = covered.max(until);
        until.saturating_sub(from) as f64 / 1e9 * request.count()
    };
    requests.into_iter().map(new_part).sum()
}
