//! Queries that one line of the application made more than once: the mark of an N+1.

use super::{Cell, Table};
use crate::analysis::{Filter, Grouping, Place, innermost_frames, keeps_marker};
use crate::memory::{self, Grow};
use crate::profile::{Datum, Detail, Origin, Profile};
use crate::stack_table::FrameId;
use rustc_hash::FxHashMap;
use std::cell::LazyCell;

const SQL_MARKER: &str = "sql.active_record";

/// Rails's own look-ups of tables, and its `BEGIN` and `COMMIT`.
const IGNORED_QUERIES: [&str; 2] = ["SCHEMA", "TRANSACTION"];

/// The most repeated first.
pub fn repeated(profile: &Profile, filter: &Filter, top: usize) -> Table {
    let (keeps_thread, keeps) = (filter.threads(), filter.samples(profile));
    let call_sites = LazyCell::new(|| call_sites(profile));
    let mut groups = FxHashMap::<_, (i64, u64)>::default();
    let threads = profile.threads.iter().filter(|thread| keeps_thread(thread));
    let markers =
        threads.flat_map(|thread| thread.markers.iter().map(move |marker| (thread, marker)));
    for (thread, marker) in markers {
        let Detail::User(user) = &marker.detail else {
            continue;
        };
        let text = |key| user.data.get(key).and_then(Datum::as_str);
        let Some(sql) = text("sql").filter(|_| user.name == SQL_MARKER) else {
            continue;
        };
        if keeps_marker(thread, marker, &keeps)
            && !IGNORED_QUERIES.contains(&text("name").unwrap_or_default())
        {
            let frame = marker.cause.and_then(|stack| call_sites[stack.index()]);
            let line = frame.and_then(|frame| Grouping::Line.place(profile, profile.stacks[frame]));
            let site = line.map(|place| Place {
                name: String::new(),
                ..place
            });
            groups.make_room(1);
            let (count, time) = groups.entry((sql, site)).or_default();
            *count += 1;
            *time = time.saturating_add(marker.end.unwrap_or(0).saturating_sub(marker.start));
        }
    }
    let mut rows = memory::collect(groups.into_iter().filter(|&(_, (count, _))| count > 1));
    memory::require(size_of_val(&*rows));
    rows.sort_by_key(|&((sql, _), sums)| (std::cmp::Reverse(sums), sql));
    let line = |((sql, site), (count, time)): ((&str, Option<Place>), (i64, u64))| {
        let name = memory::collect(sql.split_whitespace()).join(" ");
        (
            vec![Cell::Number(count), Cell::seconds(time)],
            Place {
                name,
                ..site.unwrap_or(Place::named("", Origin::Profiler))
            },
        )
    };
    let columns = [("count", "times"), ("total", "total")];
    Table {
        is_prose: true,
        ..Table::new(
            "queries",
            "repeated queries",
            &columns,
            rows.into_iter().take(top).map(line),
        )
    }
}

/// By stack, the innermost line that is the application's own.
fn call_sites(profile: &Profile) -> Vec<Option<FrameId>> {
    innermost_frames(&profile.stacks, |frame| {
        let line = Grouping::Line.place(profile, frame);
        line.is_some_and(|place| place.origin == Origin::App)
    })
}
