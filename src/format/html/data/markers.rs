//! The event table of queries, views and the program's own markers.

use super::columns::Columns;
use super::event_table::{Entry, EventTable};
use super::part::Part;
use crate::analysis::notifications::{self, TimeRanges};
use crate::analysis::{Grouping, Idleness, Place};
use crate::memory::Grow;
use crate::profile::{Datum, Detail, Marker, Origin, Roots, UserMarker};
use crate::record::sql::Spellings;
use crate::report::queries;
use crate::rows::Rows;
use rustc_hash::FxHashMap;
use std::cell::LazyCell;
use std::sync::Arc;

/// Past this many kinds, any other marker has only its name.
const MOST_KINDS: usize = 5000;
const LONGEST_DETAIL: usize = 120;

/// The column `marks.kind` has indexes into this.
pub const KINDS: [Kind; 4] = [Kind::Query, Kind::CachedQuery, Kind::View, Kind::Other];

#[derive(Clone, Copy, PartialEq, Eq, Hash, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    Query,
    CachedQuery,
    View,
    Other,
}

pub struct Markers {
    /// A key is an index into `marks`. `most` counts how often the request has made the query so far.
    pub table: EventTable<3>,
    /// A kind, and a place.
    marks: Rows<(Kind, i64)>,
    spellings: Spellings,
    /// By thread and place, the queries since the thread's last request ended in an earlier part.
    unfinished: FxHashMap<usize, FxHashMap<i64, u64>>,
}

impl Default for Markers {
    fn default() -> Self {
        Self {
            table: EventTable::new("markers", ["count", "time", "most"]),
            marks: Rows::default(),
            spellings: Spellings::default(),
            unfinished: FxHashMap::default(),
        }
    }
}

impl Markers {
    pub fn add(&mut self, part: &mut Part) {
        let (profile, mut known) = (part.profile, FxHashMap::default());
        let (idleness, mut repeating) = (Idleness::new(profile), FxHashMap::default());
        let call_sites = LazyCell::new(|| notifications::call_sites(profile));
        let threads = profile.threads.iter().zip(TimeRanges::all(profile));
        let threads = threads.filter(|_| !profile.meta.mode.is_of_memory());
        for (index, (thread, ranges)) in threads.enumerate() {
            let mut repeats = FxHashMap::<_, u64>::default();
            let mut unfinished = self.unfinished.remove(&index).unwrap_or_default();
            let ended = thread
                .finished_requests()
                .map(|it| it.end)
                .max()
                .unwrap_or(0);
            if let Some(start) = thread.requests.iter().map(|it| it.start).min() {
                let is_continued = thread.samples.first().is_some_and(|it| start < it.time);
                let earlier = unfinished.drain().filter(|_| is_continued);
                repeats.extend(earlier.map(|(place, count)| ((place, start), count)));
            }
            for marker in &thread.markers {
                let Detail::User(user) = &marker.detail else {
                    continue;
                };
                let site = marker.cause.filter(|_| notifications::is_query(user));
                let site = site.and_then(|stack| call_sites[stack.index()]);
                known.make_room(1);
                // Equal notifications share one payload.
                let key = *known.entry((Arc::as_ptr(user), site)).or_insert_with(|| {
                    let site =
                        site.and_then(|it| Grouping::Line.place(profile, profile.stacks[it]));
                    let (kind, place) = self.describe(&profile.meta.roots, user, site);
                    self.marks.index((kind, part.places.index(&place)))
                });
                let (kind, place) = self.marks[key as usize];
                let is_query = matches!(kind, Kind::Query | Kind::CachedQuery);
                if is_query && marker.start > ended {
                    unfinished.make_room(1);
                    *unfinished.entry(place).or_default() += 1;
                }
                let may_repeat = |stack| {
                    *(repeating.entry(stack)).or_insert_with(|| !idleness.looks_for_work(stack))
                };
                let counts = is_query && marker.cause.is_none_or(may_repeat);
                let range = counts.then(|| ranges.at(marker.start)).flatten();
                let number = range.map_or(0, |range| {
                    repeats.make_room(1);
                    let count = repeats.entry((place, range.start)).or_default();
                    *count += 1;
                    range.a_request(*count)
                });
                let Marker { start, end, .. } = *marker;
                let span = part.time(start)..part.time(end.unwrap_or(start));
                let values = [1, end.unwrap_or(0).saturating_sub(start), number];
                let labels = thread.labels_of(marker);
                (self.table).push(Entry::new(index, labels, key.into(), span, values));
            }
            self.unfinished.make_room(1);
            self.unfinished.insert(index, unfinished);
        }
    }

    pub fn finish(&self, columns: &mut Columns) {
        columns.add("marks.kind", self.marks.iter().map(|it| it.0 as i64));
        columns.add("marks.place", self.marks.iter().map(|it| it.1));
    }

    fn describe(&mut self, roots: &Roots, user: &UserMarker, site: Option<Place>) -> (Kind, Place) {
        if let Some((sql, is_cached)) = notifications::statement(user) {
            let kind = match is_cached {
                true => Kind::CachedQuery,
                false => Kind::Query,
            };
            (kind, queries::query_place(&self.spellings.first(sql), site))
        } else if let Some(file) = notifications::view(user) {
            let (origin, name) = roots.locate(file);
            (Kind::View, Place::named(name, origin))
        } else {
            let is_telling =
                |(key, _): &&(Datum, Datum)| !matches!(key.as_str(), Some("type" | "entryType"));
            let mut texts = user.data.entries().iter().filter(is_telling);
            let detail = texts.find_map(|(_, value)| value.as_str());
            let has_room = self.marks.len() < MOST_KINDS;
            let name = match detail.filter(|&detail| has_room && detail != user.name) {
                Some(detail) => {
                    let detail = String::from_iter(detail.chars().take(LONGEST_DETAIL));
                    format!("{}: {detail}", user.name)
                }
                None => user.name.clone(),
            };
            (Kind::Other, Place::named(name, Origin::Profiler))
        }
    }
}
