//! The queries that one line made more than once in a request, which is the mark of an N+1, and the
//! views.

use super::cell::counted;
use super::options::Options;
use super::{Cell, Fact, Line, Schema, Table};
use crate::analysis::digest::{Queries, Sent};
use crate::analysis::{Digest, Place};
use crate::profile::Origin;
use crate::{memory, sort};
use serde_json::json;
use std::cmp::Reverse;

pub fn tables(digest: &Digest, options: &Options, facts: &mut Vec<Fact>) -> [Table; 2] {
    let (queries, limits) = (&digest.sums.queries, options.limits().halved());
    facts.extend(totals(queries.total));
    [
        repeated(queries, limits.rows),
        views(digest, limits.halved().rows),
    ]
}

pub fn queries_schema() -> Schema<'static, (Place, Sent)> {
    Schema::<(Place, Sent)>::new("queries", "repeated queries")
        .prose()
        .column("count", "sent", |(_, it)| Cell::Number(it.count))
        .column("total", "total", |(_, it)| Cell::seconds(it.time))
        .column("most", "most a request", |(_, it)| Cell::Number(it.most))
        .column("cached", "cached", |(_, it)| Cell::Number(it.cached))
}

pub fn views_schema() -> Schema<'static, (Place, Sent)> {
    Schema::<(Place, Sent)>::new("views", "views, with those inside them")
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

/// The repeated queries that took longest.
fn repeated(queries: &Queries, top: usize) -> Table {
    let mut rows = Vec::from_iter(queries.by_site.iter().filter(|(_, sent)| sent.most > 1));
    sort::by_key(&mut rows, |&((sql, _), sent)| (Reverse(sent.time), sql));
    let rows = rows.into_iter().take(top);
    let rows = rows.map(|((sql, site), &sent)| (query_place(sql, site.clone()), sent));
    queries_schema().table(rows, |row| Line::about(row.0))
}

fn totals(sent: Sent) -> Option<Fact> {
    let (time, count, cached) = (Cell::seconds(sent.time), sent.count, sent.cached);
    let mut text = format!("{} in {time}", counted(count as u64, "query", "queries"));
    if cached > 0 {
        let cached = Cell::count(cached as f64);
        text += &format!(", and {cached} from the query cache");
    }
    let value = json!({ "count": count, "cached": cached, "seconds": time.to_json() });
    (count + cached > 0).then(|| Fact::new("sql", value, "SQL", text))
}

/// The slowest views.
fn views(digest: &Digest, top: usize) -> Table {
    let mut rows = Vec::from_iter(digest.sums.markers.views.iter());
    sort::by_key(&mut rows, |&(file, sent)| (Reverse(sent.time), file));
    let rows = rows.into_iter().take(top).map(|(file, &sent)| {
        let (origin, name) = digest.profile.meta.roots.locate(file);
        (Place::named(name, origin), sent)
    });
    views_schema().table(rows, |row| Line::about(row.0))
}
