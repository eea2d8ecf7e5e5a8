//! The report on one profile.

use super::{Cell, Fact, Report, Table, blame, memory, queries, source, summary, time, tree};
use crate::analysis::{Filter, Grouping, Scope, Selection, Unit};
use crate::profile::{Annotations, Mode, Profile};
use serde::Deserialize;

/// The most lines in a table other than the main one.
const SIDE_TABLE_ROWS: usize = 5;

#[derive(Clone, Debug, Deserialize)]
#[serde(default)]
pub struct Options {
    #[serde(flatten)]
    pub filter: Filter,
    /// The most rows in a table. If it isn't set, rows under [`Self::least_share`] are left out
    /// too.
    pub top: Option<usize>,
    pub by: Option<Grouping>,
    pub tree: bool,
    pub inverted: bool,
    pub source: bool,
    /// The least percentage that a branch or a file must have.
    pub threshold: f64,
    /// About the objects that a time profile sampled, and not its time.
    pub allocations: bool,
    /// The report is for JSON, so no line is folded or left out for being small.
    pub json: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            filter: Filter::default(),
            top: None,
            by: None,
            tree: false,
            inverted: false,
            source: false,
            threshold: 1.0,
            allocations: false,
            json: false,
        }
    }
}

impl Options {
    pub fn rows(&self) -> usize {
        self.top.unwrap_or(20)
    }

    /// The least share that a row must have.
    pub fn least_share(&self) -> f64 {
        if self.top.is_some() || self.json {
            0.0
        } else {
            0.001
        }
    }

    /// The samples in every state, or the objects, that the options ask for.
    pub fn select<'a>(&self, profile: &'a Profile) -> Result<Selection<'a>, String> {
        self.filter.check(profile)?;
        if !self.allocations {
            return Ok(Selection::of(profile, &self.filter));
        }
        if !profile.has_objects() {
            return Err(
                "the profile has no allocations: record it with an allocation interval".into(),
            );
        }
        Ok(Selection::objects(profile, &self.filter))
    }
}

pub fn report(
    profile: &Profile,
    annotations: &Annotations,
    options: &Options,
) -> Result<Report, String> {
    let all = options.select(profile)?;
    let mut facts = summary::facts(&all, annotations);
    let wants_tree_or_source = options.tree || options.inverted || options.source;
    let scope = options.filter.state.or((wants_tree_or_source
        || options.by == Some(Grouping::Require))
    .then_some(Scope::Active));
    if let Some(scope) = scope.filter(|_| all.unit == Unit::Seconds) {
        facts.push(Fact::new(
            "scope",
            scope.description(),
            "Showing",
            scope.description(),
        ));
    }

    let mut tables = match scope {
        _ if wants_tree_or_source => {
            trees_and_source(&all.within(scope.unwrap_or(Scope::All)), options)
        }
        _ if all.is_of_objects() => object_tables(&all, options),
        Some(scope) if options.by == Some(Grouping::Require) => {
            vec![time::boot(&all.within(scope), options.rows(), true)]
        }
        Some(scope) => time::hottest(
            &all.within(scope),
            options.by.unwrap_or(Grouping::Method),
            options.rows(),
        ),
        None => overview(&all, options),
    };
    if scope == Some(Scope::Gvl) && !wants_tree_or_source && all.unit == Unit::Seconds {
        tables.push(blame::table(&all, &options.filter, options.rows()));
    }
    if scope.is_none() && options.by.is_none() && !all.is_of_objects() && profile.has_objects() {
        let objects = Selection::objects(profile, &options.filter);
        facts.push(summary::objects(&objects));
        tables.push(memory::classes(
            &objects,
            options.rows().min(SIDE_TABLE_ROWS),
        ));
    }
    for table in tables
        .iter_mut()
        .filter(|table| !wants_tree_or_source && table.key != "ages")
    {
        let column = if ["by_total", "requires"].contains(&table.key) {
            3
        } else {
            1
        };
        let is_small = |cell| matches!(cell, Cell::Share(share) if share < options.least_share());
        table.lines.retain(|line| !is_small(line.cells[column]));
    }
    if tables.iter().all(|table| table.lines.is_empty()) {
        let hint = if all.items.is_empty() {
            "no samples"
        } else if all.is_of_objects() && options.by == Some(Grouping::Class) {
            "no classes, as the file doesn't name them"
        } else {
            "no samples of that kind; --state all has the rest"
        };
        facts.push(Fact::new("empty", true, "Found", hint));
    }
    Ok(Report::new(all.unit, facts, tables))
}

fn trees_and_source(of: &Selection, options: &Options) -> Vec<Table> {
    let least = options.threshold / 100.0;
    let trees = [(options.tree, false), (options.inverted, true)]
        .into_iter()
        .filter(|&(is_wanted, _)| is_wanted);
    let mut tables: Vec<_> = trees
        .map(|(_, is_inverted)| tree::table(of, is_inverted, least, !options.json))
        .collect();
    if options.source {
        crate::memory::extend(&mut tables, source::tables(of, least, options.rows()));
    }
    tables
}

fn object_tables(objects: &Selection, options: &Options) -> Vec<Table> {
    match options.by {
        Some(Grouping::Class) => vec![memory::classes(objects, options.rows())],
        Some(grouping) => vec![memory::sites(objects, grouping, options.rows())],
        None => vec![
            memory::classes(objects, options.rows()),
            memory::sites(
                objects,
                if time::is_library_heavy(objects) {
                    Grouping::App
                } else {
                    Grouping::Line
                },
                options.rows(),
            ),
            memory::ages(objects),
        ],
    }
}

fn overview(all: &Selection, options: &Options) -> Vec<Table> {
    let grouping = options.by.unwrap_or(Grouping::Method);
    let mut tables = time::hottest(&all.within(Scope::Cpu), grouping, options.rows());
    if options.by.is_none() && time::is_library_heavy(&all.within(Scope::Active)) {
        // A framework's own callers would fill the table of totals.
        tables.retain(|table| table.key != "by_total");
        tables.insert(
            0,
            time::application(&all.within(Scope::Active), options.rows().div_ceil(2)),
        );
    }
    tables.push(time::waits(
        all,
        grouping,
        options.rows().min(SIDE_TABLE_ROWS),
    ));
    if grouping == Grouping::Label {
        tables.push(time::labels(all, options.rows()));
    }
    if options.by.is_none() {
        tables.push(blame::table(
            all,
            &options.filter,
            options.rows().min(SIDE_TABLE_ROWS),
        ));
        tables.push(time::labels(all, options.rows().div_ceil(2)));
        tables.push(queries::repeated(
            all.profile,
            &options.filter,
            options.rows().div_ceil(2),
        ));
        tables.push(time::boot(
            &all.within(Scope::Active),
            options.rows().div_ceil(2),
            false,
        ));
        if all.profile.threads.len() > 1 && all.profile.meta.mode != Mode::Custom {
            tables.push(time::threads(all, options.rows().div_ceil(2)));
        }
    }
    tables
}
