//! The tables of a comparison.

use crate::analysis::{Comparison, Difference, Grouping, Place, RouteChange, Unit};
use crate::profile::Origin;
use crate::report::ranking::noun;
use crate::report::{Cell, Limits, Line, Schema, Table};
use crate::stack_table::Placeholder;
use rustc_hash::FxHashMap;

pub const ROUTES: &str = "routes";

/// Places, in order of how much they changed.
pub struct Ranking {
    key: &'static str,
    /// What the rows are, for the title.
    noun: &'static str,
    /// The table gets half as many rows as the others.
    is_brief: bool,
    pub rows: Vec<(Place, Difference)>,
}

impl Ranking {
    pub fn by(comparison: &Comparison, grouping: Grouping) -> Self {
        Self {
            key: noun(grouping),
            noun: noun(grouping),
            is_brief: false,
            rows: comparison.by(grouping, matches!(grouping, Grouping::Line | Grouping::App)),
        }
    }

    /// An edit moves every line below it. So a row is a method, placed at the line that changed
    /// most.
    pub fn application(comparison: &Comparison) -> Self {
        let mut rows = comparison.by(Grouping::App, false);
        if rows.iter().all(|(place, _)| place.origin != Origin::App) {
            rows.clear();
        }
        // By method, and by whether the line grew: the largest change, and its line.
        let mut lines = FxHashMap::<(Place, bool), (f64, i32)>::default();
        for (place, Difference { change, .. }) in comparison.by(Grouping::App, true) {
            let own = (change.amount().abs(), place.line);
            let key = (place.stable(false), change.amount() > 0.0);
            let largest = lines.entry(key).or_insert(own);
            *largest = if own > *largest { own } else { *largest };
        }
        for (place, difference) in &mut rows {
            let key = (place.clone(), difference.change.amount() > 0.0);
            place.line = lines.get(&key).map_or(0, |it| it.1);
        }
        Self {
            key: "application",
            noun: "lines of the application, with their libraries,",
            is_brief: true,
            rows,
        }
    }

    pub fn waits(comparison: &Comparison) -> Self {
        let gvl = Placeholder::GvlWait.name();
        let names = [gvl, "(waiting for a CPU)", "(waiting for other threads)"];
        let places = names.map(|name| Place::named(name, Origin::Profiler));
        Self {
            key: "scheduling",
            noun: "waits beside the work",
            is_brief: false,
            rows: places.into_iter().zip(comparison.waits()).collect(),
        }
    }

    pub fn table(self, comparison: &Comparison, limits: Limits) -> Table {
        let limits = if self.is_brief {
            limits.halved()
        } else {
            limits
        };
        let least = limits.least_share * comparison.total().change.before.amount;
        let changed = (self.rows.into_iter()).filter(|(_, it)| it.change.amount().abs() > least);
        let objects = |(_, it): &(Place, Difference)| {
            let count = it.change.after.objects - it.change.before.objects;
            Cell::Change(count, Unit::Objects, it.is_noise())
        };
        let title = format!("{} that changed (~ is within noise)", self.noun);
        let unit = comparison.unit();
        changes::<(Place, Difference)>(self.key, &title, unit, |row| &row.1)
            .column_if(unit == Unit::Bytes, "objects", "objects", objects)
            .table(changed.take(limits.rows), |row| Line::about(row.0))
    }
}

pub fn change(difference: &Difference, unit: Unit) -> Cell {
    Cell::Change(difference.change.amount(), unit, difference.is_noise())
}

pub fn growth(Difference { change, .. }: &Difference) -> Cell {
    Cell::Growth(change.amount() / change.before.amount).only_if(change.before.amount > 0.0)
}

/// The columns that each of these tables begins with.
fn changes<'a, R: 'a>(
    key: &'static str,
    title: &str,
    unit: Unit,
    of: fn(&R) -> &Difference,
) -> Schema<'a, R> {
    let amount = move |amount| Cell::Amount(amount, unit);
    Schema::new(key, title)
        .column("change", "change", move |row| change(of(row), unit))
        .column("growth", "", move |row| growth(of(row)))
        .column("noise", "", move |row| Cell::Flag(of(row).is_noise(), "~"))
        .column("before", "before", move |row| {
            amount(of(row).change.before.amount)
        })
        .column("after", "after", move |row| {
            amount(of(row).change.after.amount)
        })
}

pub fn routes(routes: &[RouteChange], limits: Limits) -> Table {
    let has_queries = routes.iter().any(|route| !route.queries.contains(&None));
    let queries = |route: &&RouteChange| match route.queries {
        [Some(old), Some(new)] => Cell::Change(new - old, Unit::Samples, (new - old).abs() < 0.5),
        _ => Cell::Empty,
    };
    let subject = |route: &RouteChange| Line::about(Place::named(&route.name, Origin::App));
    let title = match routes.iter().any(|route| route.is_test) {
        true => "one test's or request's cost",
        false => "one request's cost",
    };
    changes::<&RouteChange>(ROUTES, title, Unit::Seconds, |route| &route.difference)
        .column("count_before", "count", |it| Cell::count(it.counts[0]))
        .column("count_after", "then", |it| Cell::count(it.counts[1]))
        .column_if(has_queries, "queries", "queries", queries)
        .table(routes.iter().take(limits.rows), subject)
}
