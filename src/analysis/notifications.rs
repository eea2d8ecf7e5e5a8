//! Reads the markers that the hooks leave for queries and views, and finds the request of each.

use super::{Grouping, innermost_frames};
use crate::profile::{Datum, Marker, Origin, Profile, Thread, UserMarker};
use crate::stack_table::FrameId;
use crate::{Nanos, memory};

pub const SEQUEL: &str = "sql.sequel";

pub fn is_query(marker: &UserMarker) -> bool {
    matches!(&*marker.name, "sql.active_record" | SEQUEL)
}

/// Rails's own look-ups of tables, and its `BEGIN` and `COMMIT`.
const IGNORED_QUERIES: [&str; 2] = ["SCHEMA", "TRANSACTION"];

/// Without records of requests, these markers stand for them.
const UNITS_OF_WORK: [&str; 2] = ["process_action.action_controller", "perform.active_job"];

/// A query's text and whether the query cache answered it, unless the query is one of Rails's own.
pub fn statement(marker: &UserMarker) -> Option<(&str, bool)> {
    let text = |key| marker.data.get(key).and_then(Datum::as_str);
    let is_wanted =
        is_query(marker) && !IGNORED_QUERIES.contains(&text("name").unwrap_or_default());
    let is_cached = || marker.data.get("cached") == Some(&Datum::Bool(true));
    Some((is_wanted.then(|| text("sql"))??, is_cached()))
}

/// The file of the view that was rendered.
pub fn view(marker: &UserMarker) -> Option<&str> {
    let is_view = marker.name.starts_with("render_") && marker.name.ends_with(".action_view");
    is_view.then(|| marker.data.get("identifier")?.as_str())?
}

/// By stack, the innermost line that is the application's own.
pub fn call_sites(profile: &Profile) -> Vec<Option<FrameId>> {
    innermost_frames(&profile.stacks, |frame| {
        let line = Grouping::Line.place(profile, frame);
        line.is_some_and(|place| place.origin == Origin::App)
    })
}

/// A thread's time in one request, or in several that overlap, as fibers' do.
pub struct TimeRange<'a> {
    pub start: Nanos,
    end: Nanos,
    /// None for the whole life of a thread that has no requests.
    pub route: Option<&'a str>,
    /// How many requests the range has, not counting those that enclose another.
    pub requests: f64,
    /// The thread may be a server's, whose many requests have no records.
    pub is_doubtful: bool,
}

/// One thread's ranges, in order.
pub struct TimeRanges<'a>(Vec<TimeRange<'a>>);

impl<'a> TimeRanges<'a> {
    /// By thread.
    pub fn all(profile: &'a Profile) -> Vec<Self> {
        let servers = profile.servers();
        let of_thread = |thread: &'a Thread| Self::of(thread, servers.contains(&thread.pid));
        memory::collect(profile.threads.iter().map(of_thread))
    }

    fn of(thread: &'a Thread, serves: bool) -> Self {
        let one = |start, end, route| TimeRange {
            start,
            end,
            route,
            requests: 1.0,
            is_doubtful: false,
        };
        let records = thread.requests.iter();
        let mut all = memory::collect(records.map(|it| one(it.start, it.end, Some(&*it.name))));
        if all.is_empty() {
            let units = (thread.markers.iter()).filter(|it| UNITS_OF_WORK.contains(&it.name()));
            let of_marker =
                |it: &Marker| one(it.start, it.end.unwrap_or(it.start), Some("the requests"));
            all = memory::collect(units.map(of_marker));
        }
        // In a server, a lasting thread's queries are many requests', or a poller's.
        let goes_on = thread.stopped_at.is_none();
        if all.is_empty() && !(goes_on && serves) {
            all.push(TimeRange {
                is_doubtful: goes_on && !thread.is_start,
                ..one(0, Nanos::MAX, None)
            });
        }
        all.sort_unstable_by_key(|it| (it.start, Nanos::MAX - it.end));
        let mut last_end = all.first().map_or(0, |it| it.end);
        all.dedup_by(|next, last| {
            let is_inside_last = next.end <= std::mem::replace(&mut last_end, next.end);
            let overlaps = next.start < last.end;
            if overlaps {
                last.end = last.end.max(next.end);
                last.requests += f64::from(!is_inside_last);
            }
            overlaps
        });
        Self(all)
    }

    pub fn at(&self, time: Nanos) -> Option<&TimeRange<'a>> {
        let before = &self.0[..self.0.partition_point(|it| it.start <= time)];
        before.last().filter(|it| time <= it.end)
    }
}

impl TimeRange<'_> {
    /// How often each of the range's requests did something that was done `count` times in it.
    pub fn a_request(&self, count: u64) -> u64 {
        (count as f64 / self.requests).ceil() as u64
    }
}
