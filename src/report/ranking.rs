//! Tables that rank methods, lines or files by their time.

use super::options::SIDE_TABLE_ROWS;
use super::{Limits, Line, Scale, Schema, Table};
use crate::analysis::{Grouping, Item, Row, Scope, Selection, Unit, rank};
use crate::profile::{Origin, State};
use crate::sort;
use crate::stack_table::is_profilers;

pub const HOTTEST: &str = "hottest";
pub const BY_TOTAL: &str = "by_total";

/// A wait with a smaller share of the active time is shown only on request.
pub const LEAST_WAIT: f64 = 0.01;
const LEAST_IN_LIBRARIES: f64 = 0.25;
/// With a smaller share under the application's lines, a table of them explains nothing.
const LEAST_IN_APPLICATION: f64 = 0.02;

/// Whether GC is taken out of self time, into a column of its own. That needs other time beside it.
pub fn has_gc_column(of: &Selection) -> bool {
    let is_cpu = |item: &Item| item.state.uses_cpu();
    of.unit == Unit::Seconds
        && of.items.iter().any(is_cpu)
        && of.items.iter().any(|item| item.state != State::Gc)
}

pub fn noun(grouping: Grouping) -> &'static str {
    match grouping {
        Grouping::Method => "methods",
        Grouping::Line | Grouping::Frame => "lines",
        Grouping::App => "lines of the application",
        Grouping::Label => "labels",
        Grouping::File => "files",
        Grouping::Gem => "gems",
        Grouping::Class => "classes",
        Grouping::Require => "required files",
    }
}

pub fn schema(key: &'static str, title: &str, scale: Scale, has_gc: bool) -> Schema<'static, Row> {
    let own = move |row: &Row| match has_gc {
        true => row.without_gc(),
        false => row.own.amount,
    };
    Schema::<Row>::new(key, title)
        .column("self", "self", move |row| scale.amount(own(row)))
        .column("self_share", "", move |row| scale.share(own(row)))
        .column_if(has_gc, "gc", "GC", move |row| scale.amount(row.gc))
        .column("total", "total", move |row| scale.amount(row.total))
        .column("total_share", "", move |row| scale.share(row.total))
}

pub fn table(
    key: &'static str,
    title: &str,
    of: &Selection,
    rows: impl IntoIterator<Item = Row>,
) -> Table {
    schema(key, title, Scale::of(of), has_gc_column(of)).table(rows, |row| Line::about(row.place))
}

/// The places with the most time of their own. GC counts in choosing them, but not in their order.
/// The application's lines come before the rows for what is in none of them.
fn with_most_own(of: &Selection, grouping: Grouping, limits: Limits) -> Vec<Row> {
    let rows = rank(of, grouping)
        .into_iter()
        .filter(|row| row.own.amount > 0.0);
    let mut rows = Vec::from_iter(limits.pick(rows, of.total().amount, |row| row.own.amount));
    sort::descending(&mut rows, Row::without_gc);
    if grouping == Grouping::App {
        sort::by_key(&mut rows, |row| row.place.origin != Origin::App);
    }
    rows
}

pub fn hottest(
    of: &Selection,
    grouping: Grouping,
    limits: Limits,
    is_shown: impl Fn(&Row) -> bool,
) -> Table {
    let rows = with_most_own(of, grouping, limits)
        .into_iter()
        .filter(is_shown);
    table(HOTTEST, &format!("hottest {}", noun(grouping)), of, rows)
}

/// A framework's frames are under every sample and would fill the table. So of the methods with the
/// same total, this keeps up to three of the application's, or else the first.
pub fn by_total(of: &Selection, limits: Limits) -> Table {
    let mut rows = rank(of, Grouping::Method);
    let roots = &of.profile.meta.roots;
    rows.retain(|Row { place, .. }| {
        !is_profilers(&place.name) && !roots.is_launcher(&place.name, &place.path)
    });
    sort::descending(&mut rows, |row| row.total);
    let is_app = |row: &&Row| row.place.origin == Origin::App;
    let chains = rows.chunk_by(|a, b| b.total >= a.total * 0.9999);
    let kept = chains.flat_map(|chain| {
        let first = chain
            .first()
            .filter(|_| !chain.iter().any(|row| is_app(&row)));
        chain.iter().filter(is_app).take(3).chain(first)
    });
    let rows = limits.pick(kept.cloned(), of.total().amount, |row| row.total);
    table(BY_TOTAL, "methods by total time", of, rows)
}

/// Whether libraries did so much of the work that a list of methods would show little of the
/// application.
pub fn is_library_heavy(of: &Selection) -> bool {
    let rows = rank(of, Grouping::Gem);
    let in_libraries: f64 = rows
        .iter()
        .filter(|row| {
            matches!(
                row.place.origin,
                Origin::Gem | Origin::Rails | Origin::Stdlib
            )
        })
        .map(|row| row.own.amount)
        .sum();
    let in_application = || -> f64 {
        let lines = rank(of, Grouping::App).into_iter();
        let own = lines.filter(|row| row.place.origin == Origin::App);
        own.map(|row| row.own.amount).sum()
    };
    let whole = of.total().amount;
    in_libraries > LEAST_IN_LIBRARIES * whole && in_application() > LEAST_IN_APPLICATION * whole
}

/// The application's hottest lines, counting waits such as those for a database.
pub fn application(active: &Selection, limits: Limits, is_shown: impl Fn(&Row) -> bool) -> Table {
    let rows = with_most_own(active, Grouping::App, limits).into_iter();
    let title = "the application's lines, with the libraries that they call";
    table("application", title, active, rows.filter(is_shown))
}

/// The longest waits. Idle waits are left out, since a pool's threads would fill the table.
pub fn blocked(all: &Selection, grouping: Grouping, limits: Limits) -> Table {
    let blocked = all.within(Scope::Blocked);
    let least = LEAST_WAIT * all.within(Scope::Active).total().amount;
    let long = rank(&blocked, grouping)
        .into_iter()
        .filter(|row| row.own.amount > least);
    let title = format!("{} that were blocked longest", noun(grouping));
    table(
        "waits",
        &title,
        &blocked,
        long.take(limits.rows.min(SIDE_TABLE_ROWS)),
    )
}
