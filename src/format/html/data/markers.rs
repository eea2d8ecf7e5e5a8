//! The event table of queries, views and the program's own markers.

use super::Builder;
use super::event_table::{Entry, EventTable};
use crate::analysis::{Grouping, Place};
use crate::memory::{self, Grow};
use crate::profile::{Datum, Detail, Marker, Origin, UserMarker};
use crate::record::sql::Spellings;
use crate::report::queries::{self, Requests, is_query};
use crate::rows::Rows;
use rustc_hash::FxHashMap;
use std::cell::LazyCell;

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

/// A key is an index into the columns `marks`. `most` counts how often the request has made the
/// query so far.
pub fn all(builder: &mut Builder) -> EventTable<3> {
    let profile = builder.profile;
    let call_sites = LazyCell::new(|| queries::call_sites(profile));
    let (mut marks, mut known, mut entries) = (Rows::default(), FxHashMap::default(), Vec::new());
    let mut spellings = Spellings::default();
    let threads = profile.threads.iter().enumerate();
    for (index, thread) in threads.filter(|_| !profile.meta.mode.is_of_memory()) {
        let (requests, mut repeats) = (Requests::of(thread), FxHashMap::<_, u64>::default());
        for marker in &thread.markers {
            let Detail::User(user) = &marker.detail else {
                continue;
            };
            let site = marker.cause.filter(|_| is_query(&user.name));
            let site = site.and_then(|stack| call_sites[stack.index()]);
            known.make_room(1);
            // Equal notifications share one payload.
            let (kind, place) = *known
                .entry((std::sync::Arc::as_ptr(user), site))
                .or_insert_with(|| {
                    let site =
                        site.and_then(|it| Grouping::Line.place(profile, profile.stacks[it]));
                    let has_room = marks.len() < MOST_KINDS;
                    let (kind, place) = describe(builder, user, site, has_room, &mut spellings);
                    (kind, builder.places.index(&place))
                });
            let mut number = 0;
            if matches!(kind, Kind::Query | Kind::CachedQuery) && requests.may_count(marker.start) {
                repeats.make_room(1);
                let count = repeats
                    .entry((place, requests.at(marker.start)))
                    .or_default();
                *count += 1;
                number = *count;
            }
            let Marker { start, end, .. } = *marker;
            let span = builder.time(start)..builder.time(end.unwrap_or(start));
            let values = [1, end.unwrap_or(0).saturating_sub(start), number];
            let (labels, key) = (thread.labels_of(marker), marks.index((kind, place)));
            memory::push(
                &mut entries,
                Entry::new(index, labels, key.into(), span, values),
            );
        }
    }
    (builder.columns).add("marks.kind", marks.iter().map(|&(kind, _)| kind as i64));
    (builder.columns).add("marks.place", marks.iter().map(|&(_, place)| place));
    EventTable::new("markers", ["count", "time", "most"], entries)
}

fn describe<'a>(
    builder: &Builder,
    user: &'a UserMarker,
    site: Option<Place>,
    has_room: bool,
    spellings: &mut Spellings<'a>,
) -> (Kind, Place) {
    let view = user.data.get("identifier").and_then(Datum::as_str);
    if let Some(sql) = queries::statement(user).filter(|_| is_query(&user.name)) {
        let is_cached = user.data.get("cached") == Some(&Datum::Bool(true));
        let place = queries::query_place(spellings.first(sql), site);
        (
            if is_cached {
                Kind::CachedQuery
            } else {
                Kind::Query
            },
            place,
        )
    } else if let Some(file) = view.filter(|_| queries::is_view(&user.name)) {
        let (origin, name) = builder.profile.meta.roots.locate(file);
        (Kind::View, Place::named(name, origin))
    } else {
        let is_telling =
            |(key, _): &&(Datum, Datum)| !matches!(key.as_str(), Some("type" | "entryType"));
        let mut texts = user.data.entries().iter().filter(is_telling);
        let detail = texts.find_map(|(_, value)| value.as_str());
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
