//! What the Rails hook saw: the queries that one line made more than once in a request, which is
//! the mark of an N+1, and the views.

use super::cell::counted;
use super::view::Options;
use super::{Cell, Fact, Table};
use crate::Nanos;
use crate::analysis::{Filter, Grouping, Place, Unit, innermost_frames, keeps_marker};
use crate::memory::{self, Grow};
use crate::profile::{Datum, Detail, Marker, Origin, Profile, Thread, UserMarker};
use crate::sort;
use crate::stack_table::FrameId;
use rustc_hash::FxHashMap;
use serde_json::json;
use std::cell::LazyCell;
use std::cmp::Reverse;

pub const SQL_MARKER: &str = "sql.active_record";

/// Rails's own look-ups of tables, and its `BEGIN` and `COMMIT`.
const IGNORED_QUERIES: [&str; 2] = ["SCHEMA", "TRANSACTION"];

#[derive(Clone, Copy, Default)]
struct Sums {
    time: Nanos,
    count: i64,
    cached: i64,
    /// The most in one request.
    most: i64,
}

impl Sums {
    fn add(&mut self, marker: &Marker, is_cached: bool) {
        self.time = self
            .time
            .saturating_add(marker.end.unwrap_or(0).saturating_sub(marker.start));
        *if is_cached {
            &mut self.cached
        } else {
            &mut self.count
        } += 1;
    }
}

pub fn tables(profile: &Profile, options: &Options, facts: &mut Vec<Fact>) -> [Table; 2] {
    let (fact, repeated) = repeated(profile, &options.filter, options.rows().div_ceil(2));
    facts.extend(fact);
    [
        repeated,
        views(profile, &options.filter, options.rows().div_ceil(4)),
    ]
}

/// The totals, and the repeated queries that took longest.
fn repeated(profile: &Profile, filter: &Filter, top: usize) -> (Option<Fact>, Table) {
    let call_sites = LazyCell::new(|| call_sites(profile));
    let (mut groups, mut total) = (FxHashMap::<_, Sums>::default(), Sums::default());
    for (thread, markers) in markers(profile, filter, |name| name == SQL_MARKER) {
        let (requests, mut repeats) = (Requests::of(thread), FxHashMap::<_, i64>::default());
        for (marker, user) in markers {
            let is_cached = user.data.get("cached") == Some(&Datum::Bool(true));
            let Some(sql) = statement(user) else {
                continue;
            };
            let frame = marker.cause.and_then(|stack| call_sites[stack.index()]);
            let site = frame.and_then(|frame| Grouping::Line.place(profile, profile.stacks[frame]));
            let key = (
                sql,
                site.map(|place| Place {
                    name: String::new(),
                    ..place
                }),
            );
            repeats.make_room(1);
            let in_request = repeats
                .entry((key.clone(), requests.at(marker.start)))
                .or_default();
            *in_request += 1;
            groups.make_room(1);
            let sums = groups.entry(key).or_default();
            sums.add(marker, is_cached);
            if requests.may_count(marker.start) {
                sums.most = sums.most.max(*in_request);
            }
            total.add(marker, is_cached);
        }
    }
    let mut rows = memory::collect(groups.into_iter().filter(|(_, sums)| sums.most > 1));
    sort::by_key(&mut rows, |&((sql, _), sums)| (Reverse(sums.time), sql));
    let line = |((sql, site), sums): ((&str, Option<Place>), Sums)| {
        let name = memory::collect(sql.split_whitespace()).join(" ");
        let [count, most, cached] = [sums.count, sums.most, sums.cached].map(Cell::Number);
        let place = Place {
            name,
            ..site.unwrap_or(Place::named("", Origin::Profiler))
        };
        (vec![count, Cell::seconds(sums.time), most, cached], place)
    };
    let columns = [
        ("count", "sent"),
        ("total", "total"),
        ("most", "most a request"),
        ("cached", "cached"),
    ];
    let lines = rows.into_iter().take(top).map(line);
    let table = Table {
        is_prose: true,
        ..Table::new("queries", "repeated queries", &columns, lines)
    };
    (totals(total), table)
}

/// A query's text, unless it is one that is ignored.
pub fn statement(query: &UserMarker) -> Option<&str> {
    let text = |key| query.data.get(key).and_then(Datum::as_str);
    text("sql").filter(|_| !IGNORED_QUERIES.contains(&text("name").unwrap_or_default()))
}

fn totals(
    Sums {
        time,
        count,
        cached,
        ..
    }: Sums,
) -> Option<Fact> {
    let time = Cell::seconds(time);
    let mut text = format!("{} in {time}", counted(count as u64, "query", "queries"));
    if cached > 0 {
        let cached = Cell::Amount(cached as f64, Unit::Samples);
        text += &format!(", and {cached} from the query cache");
    }
    let value = json!({ "count": count, "cached": cached, "seconds": time.to_json() });
    (count + cached > 0).then(|| Fact::new("sql", value, "SQL", text))
}

pub fn is_view(marker_name: &str) -> bool {
    marker_name.starts_with("render_") && marker_name.ends_with(".action_view")
}

/// Each with the views inside it, longest first.
fn views(profile: &Profile, filter: &Filter, top: usize) -> Table {
    let mut groups = FxHashMap::<&str, Sums>::default();
    for (marker, user) in markers(profile, filter, is_view)
        .into_iter()
        .flat_map(|(_, all)| all)
    {
        if let Some(file) = user.data.get("identifier").and_then(Datum::as_str) {
            groups.make_room(1);
            groups.entry(file).or_default().add(marker, false);
        }
    }
    let mut rows = memory::collect(groups);
    sort::by_key(&mut rows, |&(file, sums)| (Reverse(sums.time), file));
    let line = |(file, sums): (&str, Sums)| {
        let (origin, name) = profile.meta.roots.locate(file);
        (
            vec![Cell::Number(sums.count), Cell::seconds(sums.time)],
            Place::named(name, origin),
        )
    };
    let columns = [("count", "times"), ("total", "total")];
    Table::new(
        "views",
        "views, with those inside them",
        &columns,
        rows.into_iter().take(top).map(line),
    )
}

type Markers<'a> = Vec<(&'a Marker, &'a UserMarker)>;

/// By thread, those that pass the filter and have such a name.
pub fn markers<'a>(
    profile: &'a Profile,
    filter: &Filter,
    has_name: impl Fn(&str) -> bool,
) -> Vec<(&'a Thread, Markers<'a>)> {
    let (keeps_thread, keeps) = (filter.threads(), filter.samples(profile));
    let threads = profile.threads.iter().filter(|thread| keeps_thread(thread));
    memory::collect(threads.map(|thread| {
        let wanted = thread
            .markers
            .iter()
            .filter_map(|marker| match &marker.detail {
                Detail::User(user)
                    if has_name(&user.name) && keeps_marker(thread, marker, &keeps) =>
                {
                    Some((marker, &**user))
                }
                _ => None,
            });
        (thread, memory::collect(wanted))
    }))
}

/// The starts and ends of a thread's requests, in order, less those that are inside another.
pub struct Requests(Vec<(Nanos, Nanos)>);

impl Requests {
    pub fn of(thread: &Thread) -> Self {
        let mut all = memory::collect(thread.requests.iter().map(|it| (it.start, it.end)));
        all.sort_unstable();
        all.dedup_by(|later, earlier| later.1 <= earlier.1);
        Self(all)
    }

    /// Outside the requests that are known, a query may be of one that isn't.
    pub fn may_count(&self, time: Nanos) -> bool {
        self.0.is_empty() || self.at(time).is_some()
    }

    pub fn at(&self, time: Nanos) -> Option<usize> {
        let index = self
            .0
            .partition_point(|&(start, _)| start <= time)
            .checked_sub(1)?;
        (time <= self.0[index].1).then_some(index)
    }
}

/// By stack, the innermost line that is the application's own.
pub fn call_sites(profile: &Profile) -> Vec<Option<FrameId>> {
    innermost_frames(&profile.stacks, |frame| {
        let line = Grouping::Line.place(profile, frame);
        line.is_some_and(|place| place.origin == Origin::App)
    })
}
