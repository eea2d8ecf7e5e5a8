//! One line sends the same query again and again in a request.

use super::evidence::Evidence;
use super::finding::{Finding, percent, time};
use crate::Nanos;
use crate::analysis::{Place, Selection};
use crate::profile::{Marker, Origin, Thread};
use crate::record::sql::Spellings;
use crate::report::queries;
use crate::rows::Rows;
use crate::sort;
use crate::stack_table::{FuncId, StackId};
use rustc_hash::{FxHashMap, FxHashSet};

const LEAST_A_REQUEST: f64 = 10.0;
/// The least share of its route's time that a repeated query must take.
const LEAST_SHARE: f64 = 0.1;

/// Without records of requests, these markers stand for them.
const UNITS_OF_WORK: [&str; 2] = ["process_action.action_controller", "perform.active_job"];

/// A thread's time in one request, or in several that overlap, as fibers' do.
struct TimeRange<'a> {
    start: Nanos,
    end: Nanos,
    route: Option<&'a str>,
    /// How many requests the range has, not counting those that enclose another.
    requests: f64,
}

/// The queries with one text, from one line, in one route.
#[derive(Default)]
struct Repeats {
    count: f64,
    /// By thread and start.
    ranges: FxHashSet<(usize, Nanos)>,
    requests: f64,
    seconds: f64,
}

pub fn find(evidence: &Evidence) -> Vec<Finding> {
    let profile = evidence.profile;
    let sent = queries::markers(profile, evidence.filter, queries::is_query);
    if sent.iter().all(|(_, markers)| markers.is_empty()) {
        return Vec::new();
    }
    let (mut keys, mut repeats) = (Rows::default(), Vec::<Repeats>::new());
    let (mut calls, mut spellings) = (FxHashMap::default(), Spellings::default());
    for (index, (thread, markers)) in sent.iter().enumerate() {
        let ranges = time_ranges(thread);
        for (marker, user) in markers {
            let sql = queries::statement(user).filter(|sql| is_look_up(sql));
            let (Some(sql), Some(stack), Some(range)) =
                (sql, marker.cause, at(&ranges, marker.start))
            else {
                continue;
            };
            let key =
                keys.index((spellings.first(sql), evidence.line(stack), range.route)) as usize;
            if key == repeats.len() {
                repeats.push(Repeats::default());
            }
            let sums = &mut repeats[key];
            if sums.ranges.insert((index, range.start)) {
                sums.requests += range.requests;
            }
            sums.count += 1.0;
            calls.insert((stack, range.route), key);
        }
    }
    let is_repeated = |sums: &Repeats| sums.count >= LEAST_A_REQUEST * sums.requests;
    calls.retain(|_, key| is_repeated(&repeats[*key]));
    if calls.is_empty() {
        return Vec::new();
    }
    let by_route = charge(evidence, &calls, &mut repeats);

    let mut rows = Vec::from_iter(keys.into_iter().zip(repeats));
    rows.retain(|((.., route), sums)| {
        sums.seconds > LEAST_SHARE * by_route.get(route).unwrap_or(&0.0)
    });
    sort::descending(&mut rows, |row| row.1.seconds);
    let mut lines = FxHashSet::<Place>::default();
    rows.retain(|((_, place, _), _)| lines.insert(place.clone()));
    let finding = |((sql, place, route), sums): ((&str, Place, Option<&str>), Repeats)| Finding {
        message: format!(
            "N+1 query: {:.0} {}{}, {} in all, {} of {}",
            sums.count / sums.requests,
            if route.is_some() {
                "a request"
            } else {
                "in a row"
            },
            table_of(sql).map_or(String::new(), |table| format!(" from {table}")),
            time(sums.seconds),
            percent(sums.seconds, by_route[&route]),
            route.unwrap_or("the time")
        ),
        advice: "Load them together, with includes or preload.".into(),
        cost: sums.seconds,
        place: Some(place),
    };
    rows.into_iter().map(finding).collect()
}

/// Building a query and its records takes longer than sending it. So a query gets all the time
/// under the call that the application made for it. Returns each route's own time.
fn charge<'a>(
    evidence: &Evidence<'a>,
    calls: &FxHashMap<(StackId, Option<&'a str>), usize>,
    repeats: &mut [Repeats],
) -> FxHashMap<Option<&'a str>, f64> {
    let (profile, table) = (evidence.profile, &*evidence.profile.stacks);
    let call_at = |stack: StackId| -> (Option<StackId>, FuncId) {
        (table[stack].parent, table.leaf(stack).func)
    };
    let (mut keys, mut wanted) = (FxHashMap::default(), FxHashSet::default());
    let mut in_order = Vec::from_iter(calls);
    sort::by(&mut in_order, |a, b| {
        repeats[*b.1]
            .count
            .total_cmp(&repeats[*a.1].count)
            .then(a.cmp(b))
    });
    let callees = application_calls(evidence);
    for (&(stack, route), &key) in in_order {
        let call = call_at(callees[stack.index()].unwrap_or(stack));
        keys.entry((call, route)).or_insert(key);
        wanted.insert(call);
    }
    let mut under = vec![None; table.stacks.len()];
    for (index, node) in table.stacks.iter().enumerate() {
        let own = Some(call_at(StackId(index as u32))).filter(|call| wanted.contains(call));
        under[index] = own.or(node.parent.and_then(|up| under[up.index()]));
    }

    let mut by_route = FxHashMap::default();
    // These come first, since the footprint has no room for the selection of every sample.
    let by_thread = Vec::from_iter(profile.threads.iter().map(time_ranges));
    let all = Selection::in_order(profile, evidence.filter);
    for items in all.items.chunk_by(|a, b| a.thread == b.thread) {
        let ranges = &by_thread[items[0].thread as usize];
        for item in items.iter().filter(|item| !item.is_idle) {
            let Some(TimeRange { route, .. }) = at(ranges, item.time) else {
                continue;
            };
            *by_route.entry(*route).or_default() += item.tally.amount;
            if let Some(&key) = under[item.stack.index()].and_then(|call| keys.get(&(call, *route)))
            {
                repeats[key].seconds += item.tally.amount;
            }
        }
    }
    by_route
}

/// By stack, the last call that the application made in it.
fn application_calls(evidence: &Evidence) -> Vec<Option<StackId>> {
    let (table, roots) = (&*evidence.profile.stacks, &evidence.profile.meta.roots);
    let is_app = Vec::from_iter(
        table
            .funcs
            .iter()
            .map(|func| roots.locate_func(func).0 == Origin::App),
    );
    let mut calls = vec![None; table.stacks.len()];
    for (index, node) in table.stacks.iter().enumerate() {
        calls[index] = node
            .parent
            .and_then(|up| match is_app[table.leaf(up).func.index()] {
                true => Some(StackId(index as u32)),
                false => calls[up.index()],
            });
    }
    calls
}

/// A thread's ranges, in order. A thread with no requests is one range, unless it may be a
/// server's.
fn time_ranges(thread: &Thread) -> Vec<TimeRange<'_>> {
    let one = |start, end, route| TimeRange {
        start,
        end,
        route,
        requests: 1.0,
    };
    let records = thread
        .requests
        .iter()
        .map(|it| one(it.start, it.end, Some(&*it.name)));
    let mut all = Vec::from_iter(records);
    if all.is_empty() {
        let units = thread
            .markers
            .iter()
            .filter(|it| UNITS_OF_WORK.contains(&it.name()));
        let of_marker =
            |it: &Marker| one(it.start, it.end.unwrap_or(it.start), Some("the requests"));
        all = Vec::from_iter(units.map(of_marker));
    }
    if all.is_empty() && (thread.is_start || thread.stopped_at.is_some()) {
        all.push(one(0, Nanos::MAX, None));
    }
    all.sort_unstable_by_key(|it| (it.start, Nanos::MAX - it.end));
    let (mut joined, mut last_end) = (Vec::<TimeRange>::new(), 0);
    for next in all {
        let is_inside_last = next.end <= std::mem::replace(&mut last_end, next.end);
        match joined.last_mut().filter(|last| next.start < last.end) {
            Some(last) => {
                last.end = last.end.max(next.end);
                last.requests += if is_inside_last { 0.0 } else { 1.0 };
            }
            None => joined.push(next),
        }
    }
    joined
}

fn at<'a, 'b>(ranges: &'b [TimeRange<'a>], time: Nanos) -> Option<&'b TimeRange<'a>> {
    let before = &ranges[..ranges.partition_point(|it| it.start <= time)];
    before.last().filter(|it| time <= it.end)
}

/// A read that isn't one page of many, as `find_each` makes.
fn is_look_up(sql: &str) -> bool {
    let is_select = sql
        .trim_start()
        .get(..6)
        .is_some_and(|verb| verb.eq_ignore_ascii_case("select"));
    let is_page = sql.contains(" LIMIT ")
        && (sql.contains(" OFFSET ")
            || (sql.contains(" ORDER BY ") && (sql.contains(" > ") || sql.contains(" < "))));
    is_select && !is_page
}

fn table_of(sql: &str) -> Option<&str> {
    let name = sql.split_once(" FROM ")?.1.split_whitespace().next()?;
    Some(name.trim_matches(['"', '`'])).filter(|name| !name.starts_with('('))
}
