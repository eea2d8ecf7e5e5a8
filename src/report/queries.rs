//! What the Rails hook saw: the queries that one line made more than once in a request, which is
//! the mark of an N+1, and the views.

use super::cell::counted;
use super::options::Options;
use super::{Cell, Fact, Line, Schema, Table};
use crate::Nanos;
use crate::analysis::{Filter, Grouping, Place, innermost_frames, keeps_marker};
use crate::profile::{Datum, Detail, Marker, Origin, Profile, Thread, UserMarker};
use crate::record::sql::Spellings;
use crate::rows::Rows;
use crate::stack_table::FrameId;
use crate::{memory, sort};
use rustc_hash::FxHashMap;
use serde_json::json;
use std::cell::LazyCell;
use std::cmp::Reverse;

pub fn is_query(marker_name: &str) -> bool {
    matches!(marker_name, "sql.active_record" | "sql.sequel")
}

/// Rails's own look-ups of tables, and its `BEGIN` and `COMMIT`.
const IGNORED_QUERIES: [&str; 2] = ["SCHEMA", "TRANSACTION"];

#[derive(Clone, Copy, Default)]
pub struct Sums {
    time: Nanos,
    count: i64,
    cached: i64,
    /// The most times that one request made the query.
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
    let (filter, limits) = (&options.filter, options.limits().halved());
    let (fact, repeated) = repeated(profile, filter, limits.rows);
    facts.extend(fact);
    [repeated, views(profile, filter, limits.halved().rows)]
}

pub fn queries_schema() -> Schema<'static, (Place, Sums)> {
    Schema::<(Place, Sums)>::new("queries", "repeated queries")
        .prose()
        .column("count", "sent", |(_, it)| Cell::Number(it.count))
        .column("total", "total", |(_, it)| Cell::seconds(it.time))
        .column("most", "most a request", |(_, it)| Cell::Number(it.most))
        .column("cached", "cached", |(_, it)| Cell::Number(it.cached))
}

pub fn views_schema() -> Schema<'static, (Place, Sums)> {
    Schema::<(Place, Sums)>::new("views", "views, with those inside them")
        .column("count", "times", |(_, it)| Cell::Number(it.count))
        .column("total", "total", |(_, it)| Cell::seconds(it.time))
}

/// A query on one line of text, placed at the line that made it.
pub fn query_place(sql: &str, site: Option<Place>) -> Place {
    Place {
        name: memory::collect(sql.split_whitespace()).join(" "),
        ..site.unwrap_or(Place::named("", Origin::Profiler))
    }
}

/// The totals, and the repeated queries that took longest.
fn repeated(profile: &Profile, filter: &Filter, top: usize) -> (Option<Fact>, Table) {
    let call_sites = LazyCell::new(|| call_sites(profile));
    let (mut keys, mut groups, mut total) = (Rows::default(), Vec::new(), Sums::default());
    let mut spellings = Spellings::default();
    for (thread, markers) in markers(profile, filter, is_query) {
        let (requests, mut repeats) = (Requests::of(thread), FxHashMap::<_, i64>::default());
        for (marker, user) in markers {
            let is_cached = user.data.get("cached") == Some(&Datum::Bool(true));
            let Some(sql) = statement(user) else {
                continue;
            };
            let frame = marker.cause.and_then(|stack| call_sites[stack.index()]);
            let site = frame.and_then(|frame| Grouping::Line.place(profile, profile.stacks[frame]));
            let site = site.map(|place| Place {
                name: String::new(),
                ..place
            });
            let key = keys.index((spellings.first(sql), site)) as usize;
            groups.resize(keys.len(), Sums::default());
            let in_request = repeats.entry((key, requests.at(marker.start))).or_default();
            *in_request += 1;
            let sums = &mut groups[key];
            sums.add(marker, is_cached);
            if requests.may_count(marker.start) {
                sums.most = sums.most.max(*in_request);
            }
            total.add(marker, is_cached);
        }
    }
    let mut rows = Vec::from_iter(keys.iter().zip(groups).filter(|(_, sums)| sums.most > 1));
    sort::by_key(&mut rows, |&(&(sql, _), sums)| (Reverse(sums.time), sql));
    let rows = rows.into_iter().take(top);
    let rows = rows.map(|((sql, site), sums)| (query_place(sql, site.clone()), sums));
    let table = queries_schema().table(rows, |row| Line::about(row.0));
    (totals(total), table)
}

/// A query's text, unless the query is one of Rails's own.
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
        let cached = Cell::count(cached as f64);
        text += &format!(", and {cached} from the query cache");
    }
    let value = json!({ "count": count, "cached": cached, "seconds": time.to_json() });
    (count + cached > 0).then(|| Fact::new("sql", value, "SQL", text))
}

pub fn is_view(marker_name: &str) -> bool {
    marker_name.starts_with("render_") && marker_name.ends_with(".action_view")
}

/// The slowest views. A view's time includes the views inside it.
fn views(profile: &Profile, filter: &Filter, top: usize) -> Table {
    let mut groups = FxHashMap::<&str, Sums>::default();
    for (marker, user) in markers(profile, filter, is_view)
        .into_iter()
        .flat_map(|(_, all)| all)
    {
        if let Some(file) = user.data.get("identifier").and_then(Datum::as_str) {
            groups.entry(file).or_default().add(marker, false);
        }
    }
    let mut rows = Vec::from_iter(groups);
    sort::by_key(&mut rows, |&(file, sums)| (Reverse(sums.time), file));
    let rows = rows.into_iter().take(top).map(|(file, sums)| {
        let (origin, name) = profile.meta.roots.locate(file);
        (Place::named(name, origin), sums)
    });
    views_schema().table(rows, |row| Line::about(row.0))
}

type Markers<'a> = Vec<(&'a Marker, &'a UserMarker)>;

/// By thread, the markers that pass the filter and `has_name`.
pub fn markers<'a>(
    profile: &'a Profile,
    filter: &Filter,
    has_name: impl Fn(&str) -> bool,
) -> Vec<(&'a Thread, Markers<'a>)> {
    let (keeps_thread, keeps) = (filter.threads(), filter.samples(profile));
    let threads = profile.threads.iter().filter(|thread| keeps_thread(thread));
    Vec::from_iter(threads.map(|thread| {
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
        (thread, Vec::from_iter(wanted))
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

    /// A query outside every recorded request may belong to an unrecorded one, so it isn't counted.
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
