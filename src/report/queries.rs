//! Queries that one line of the application made more than once: the mark of an N+1.

use super::{Cell, Table};
use crate::analysis::{Filter, Grouping, Place, keeps_marker};
use crate::profile::{Datum, Detail, Origin, Profile};
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;

const SQL_MARKER: &str = "sql.active_record";

/// Rails's own look-ups of tables, and its `BEGIN` and `COMMIT`.
const HOUSEKEEPING: [&str; 2] = ["SCHEMA", "TRANSACTION"];

/// The most repeated first.
pub fn repeated(profile: &Profile, filter: &Filter, top: usize) -> Table {
    let keeps = filter.samples(profile);
    let (mut sites, mut groups) = (FxHashMap::default(), FxHashMap::<_, (i64, u64)>::default());
    for (thread, marker) in profile
        .threads
        .iter()
        .filter(|thread| filter.keeps_thread(thread))
        .flat_map(|thread| thread.markers.iter().map(move |marker| (thread, marker)))
    {
        let Detail::User(user) = &marker.detail else {
            continue;
        };
        let text = |key| user.data.get(key).and_then(Datum::as_str);
        let Some(sql) = text("sql").filter(|_| user.name == SQL_MARKER) else {
            continue;
        };
        if keeps_marker(thread, marker, &keeps)
            && !HOUSEKEEPING.contains(&text("name").unwrap_or_default())
        {
            let site = sites
                .entry(marker.cause)
                .or_insert_with(|| call_site(profile, marker.cause?))
                .clone();
            let (count, time) = groups.entry((sql, site)).or_default();
            *count += 1;
            *time = time.saturating_add(marker.end.unwrap_or(0).saturating_sub(marker.start));
        }
    }
    let mut rows: Vec<_> = groups
        .into_iter()
        .filter(|&(_, (count, _))| count > 1)
        .collect();
    rows.sort_by_key(|&((sql, _), sums)| (std::cmp::Reverse(sums), sql));
    let line = |((sql, site), (count, time)): ((&str, Option<Place>), (i64, u64))| {
        let name = Vec::from_iter(sql.split_whitespace()).join(" ");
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

/// The innermost line that is the application's own.
fn call_site(profile: &Profile, stack: StackId) -> Option<Place> {
    let mut lines = profile
        .stacks
        .frames_of(stack)
        .filter_map(|frame| Grouping::Line.place(profile, frame));
    lines
        .find(|place| place.origin == Origin::App)
        .map(|place| Place {
            name: String::new(),
            ..place
        })
}
