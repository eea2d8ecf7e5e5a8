//! The report on two sides, each of one or more profiles.

mod facts;
mod failure;

use super::time::noun;
use super::{Cell, Fact, Report, Table, account, holders, view};
use crate::analysis::{Comparison, Difference, Grouping, Place, RouteChange, Scope, Unit};
use crate::memory::Grow;
use crate::profile::{Mode, Origin, Profile};
use crate::stack_table::Placeholder;
use rustc_hash::FxHashMap;
use serde::Deserialize;

const COLUMNS: [(&str, &str); 5] = [
    ("change", "change"),
    ("growth", ""),
    ("noise", ""),
    ("before", "before"),
    ("after", "after"),
];

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Options {
    #[serde(flatten)]
    pub view: view::Options,
    /// Scales each profile to the first side's length.
    pub normalize: bool,
    /// A percentage of the first side's total.
    pub fail_above: Option<f64>,
}

/// A table's key, what its rows are, and the rows.
struct Ranking {
    key: &'static str,
    noun: &'static str,
    rows: Vec<(Place, Difference)>,
}

impl Options {
    pub fn compare<'a>(
        &self,
        before: &[&'a Profile],
        after: &[&'a Profile],
    ) -> Result<Comparison<'a>, String> {
        let all = [before, after].concat();
        for pair in all.windows(2) {
            pair[0].meta.mode.check_mix(pair[1].meta.mode)?;
        }
        if all.len() > 2 && all[0].meta.mode == Mode::Heap {
            return Err("heap snapshots are compared one with one".into());
        }
        let scope = self.view.filter.state.unwrap_or(Scope::Active);
        let select = |runs: &[&'a Profile]| -> Result<Vec<_>, String> {
            runs.iter()
                .map(|run| Ok(self.view.select(run)?.within(scope)))
                .collect()
        };
        Comparison::new(
            [select(before)?, select(after)?],
            &self.view.filter,
            self.normalize,
        )
    }

    fn rankings(&self, comparison: &Comparison) -> Vec<Ranking> {
        let by = |grouping| Ranking {
            key: noun(grouping),
            noun: noun(grouping),
            rows: comparison.by(grouping, matches!(grouping, Grouping::Line | Grouping::App)),
        };
        match self.view.by {
            Some(grouping) => vec![by(grouping)],
            None if comparison.meta().mode == Mode::Heap => vec![by(Grouping::Class)],
            None if comparison.firsts()[0].is_of_objects() => {
                vec![by(Grouping::Class), by(Grouping::Line)]
            }
            None => vec![application(comparison), by(Grouping::Method)],
        }
    }
}

/// The report, and why the comparison fails if it does.
pub fn report(comparison: &Comparison, options: &Options) -> (Report, Option<String>) {
    let (view, rankings) = (&options.view, options.rankings(comparison));
    let failure = options
        .fail_above
        .and_then(|limit| failure::find(comparison, &rankings, limit));
    let mut facts = facts::all(comparison);
    facts.push(Fact::new("failure", failure.clone(), "", ""));

    let mut tables = vec![routes(&comparison.routes, view)];
    if comparison.meta().mode == Mode::Heap && view.by.is_none() {
        tables.push(holders::changes(comparison, view.rows(), view.json));
    }
    if let [Some(before), Some(after)] = comparison.firsts().map(|it| it.profile.meta.memory)
        && comparison.sides.iter().all(|runs| runs.len() == 1)
    {
        let (fact, table) = account::change(before, after, comparison.total().change.amount());
        facts.push(fact);
        tables.push(table);
    }
    let names = [
        Placeholder::GvlWait.name(),
        "(waiting for a CPU)",
        "(waiting for other threads)",
    ];
    let waits = Ranking {
        key: "scheduling",
        noun: "waits beside the work",
        rows: names
            .map(|name| Place::named(name, Origin::Profiler))
            .into_iter()
            .zip(comparison.waits())
            .collect(),
    };
    tables.extend(
        rankings
            .into_iter()
            .chain([waits])
            .map(|it| table(it, comparison, view)),
    );
    (Report::new(comparison.unit(), facts, tables), failure)
}

/// An edit moves every line below it. So a row is a method, placed at the line that changed most.
fn application(comparison: &Comparison) -> Ranking {
    let mut rows = comparison.by(Grouping::App, false);
    if rows.iter().all(|(place, _)| place.origin != Origin::App) {
        rows.clear();
    }
    // By method, and by whether they grew.
    let mut lines = FxHashMap::<(Place, bool), (f64, i32)>::default();
    for (place, Difference { change, .. }) in comparison.by(Grouping::App, true) {
        lines.make_room(1);
        let own = (change.amount().abs(), place.line);
        let largest = lines
            .entry((place.stable(false), change.amount() > 0.0))
            .or_insert(own);
        *largest = if own > *largest { own } else { *largest };
    }
    for (place, difference) in &mut rows {
        let key = (place.clone(), difference.change.amount() > 0.0);
        place.line = lines.get(&key).map_or(0, |it| it.1);
    }
    Ranking {
        key: "application",
        noun: "lines of the application, with their libraries,",
        rows,
    }
}

fn cells(difference: &Difference, unit: Unit) -> Vec<Cell> {
    let (change, is_noise) = (difference.change, difference.is_noise());
    let (before, after) = (change.before.amount, change.after.amount);
    vec![
        Cell::Change(change.amount(), unit, is_noise),
        if before > 0.0 {
            Cell::Growth(change.amount() / before)
        } else {
            Cell::Empty
        },
        Cell::Flag(is_noise, "~"),
        Cell::Amount(before, unit),
        Cell::Amount(after, unit),
    ]
}

fn table(ranking: Ranking, comparison: &Comparison, options: &view::Options) -> Table {
    let (unit, has_objects) = (comparison.unit(), comparison.unit() == Unit::Bytes);
    let line = |(place, difference): (Place, Difference)| {
        let objects = difference.change.after.objects - difference.change.before.objects;
        let objects =
            has_objects.then(|| Cell::Change(objects, Unit::Objects, difference.is_noise()));
        (
            cells(&difference, unit)
                .into_iter()
                .chain(objects)
                .collect(),
            place,
        )
    };
    let columns = Vec::from_iter(
        COLUMNS
            .into_iter()
            .chain(has_objects.then_some(("objects", "objects"))),
    );
    let least = options.least_share() * comparison.total().change.before.amount;
    let changed = ranking
        .rows
        .into_iter()
        .filter(|(_, it)| it.change.amount().abs() > least);
    let top = options
        .rows()
        .div_ceil(if ranking.key == "application" { 2 } else { 1 });
    let title = format!("{} that changed (~ is within noise)", ranking.noun);
    Table::new(ranking.key, title, &columns, changed.take(top).map(line))
}

fn routes(routes: &[RouteChange], options: &view::Options) -> Table {
    let line = |route: &RouteChange| {
        let mut cells = cells(&route.difference, Unit::Seconds);
        cells.extend(route.counts.map(|count| Cell::Amount(count, Unit::Samples)));
        let [before, after] = route.queries;
        cells.push(before.zip(after).map_or(Cell::Empty, |(old, new)| {
            Cell::Change(new - old, Unit::Samples, (new - old).abs() < 0.5)
        }));
        (cells, Place::named(&route.name, Origin::App))
    };
    let more = [
        ("count_before", "count"),
        ("count_after", "then"),
        ("queries", "queries"),
    ];
    let lines = routes.iter().take(options.rows().div_ceil(2)).map(line);
    let mut table = Table::new(
        "routes",
        "one request's cost",
        &[&COLUMNS[..], &more].concat(),
        lines,
    );
    if routes.iter().all(|route| route.queries.contains(&None)) {
        table.remove_column("queries");
    }
    table
}
