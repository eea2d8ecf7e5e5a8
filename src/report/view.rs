//! The report on one profile.

use super::culprit::Culprits;
use super::{
    Cell, Fact, Line, Report, Table, blame, boot, findings, holders, memory, queries, requests,
    source, stuck, summary, time, tree, waits,
};
use crate::analysis::{self, Filter, Grouping, Loads, Scope, Selection, Unit, WaitKind};
use crate::profile::{Annotations, Mode, Profile};
use crate::stack_table::is_profilers;
use serde::Deserialize;

/// The most lines in a table other than the main one.
const SIDE_TABLE_ROWS: usize = 5;

/// The tables that choose their own lines, whatever their share.
const UNTRIMMED: [&str; 4] = ["ages", "deadlocks", "holders", "wait_sites"];

/// One of the profiler's own methods is shown if it ran for this share of the profile's length.
const LEAST_OVERHEAD: f64 = 0.02;

/// Time without a CPU gets a column if some line has this share of it.
const LEAST_CPU_WAIT: f64 = 0.01;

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
    pub waits: bool,
    pub requests: bool,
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
            waits: false,
            requests: false,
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
        if profile.meta.mode == Mode::Heap && self.by.is_some_and(|by| by != Grouping::Class) {
            return Err(
                "a heap snapshot has paths, and no code, so it goes only --by class".into(),
            );
        }
        // Only a pprof file's allocated bytes make plain samples that have objects.
        let is_of_allocations = profile.meta.mode == Mode::Custom && profile.has_objects();
        if !self.allocations && !is_of_allocations {
            return Ok(match self.by {
                Some(Grouping::Gem | Grouping::Require) => {
                    Selection::of_loads(&Loads::new(profile), profile, &self.filter)
                }
                _ => Selection::of(profile, &self.filter),
            });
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
    let is_narrowed = options.by.is_some() || options.filter.state.is_some() || options.allocations;
    let has_findings = !(is_narrowed || options.tree || options.inverted || options.source);
    Ok(Report {
        findings: has_findings
            .then(|| findings::find(&all, &options.filter))
            .flatten(),
        ..facts_and_tables(all, annotations, options)?
    })
}

fn facts_and_tables(
    all: Selection,
    annotations: &Annotations,
    options: &Options,
) -> Result<Report, String> {
    let (profile, mut facts) = (all.profile, summary::facts(&all, annotations));
    if options.waits && (profile.meta.mode != Mode::Wall || options.allocations) {
        let subject = if options.allocations {
            "allocations"
        } else {
            profile.meta.mode.subject()
        };
        return Err(format!(
            "--waits needs wall time, and this report is of {subject}"
        ));
    }
    if options.requests {
        let tables = requests::tables(profile, options, &mut facts);
        if tables.is_empty() {
            let hint = "no requests: the middleware, the Railtie and VernierRs.request record them";
            facts.push(Fact::new("empty", true, "Found", hint));
        }
        return Ok(Report::new(all.unit, facts, tables));
    }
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
        _ if options.waits => {
            let Waiting { mut urgent, rest } =
                waiting(&all, &Culprits::new(profile), options, &mut facts);
            urgent.extend(rest);
            urgent
        }
        Some(scope) if options.by == Some(Grouping::Require) => {
            boot::tables(&all.within(scope), options.rows(), true)
        }
        Some(scope) => time::hottest(
            &all.within(scope),
            options.by.unwrap_or(Grouping::Method),
            options.rows(),
        ),
        None => overview(&all, options, &mut facts),
    };
    if scope == Some(Scope::Gvl) && !wants_tree_or_source && all.unit == Unit::Seconds {
        tables.push(blame::table(
            &Culprits::new(profile),
            &all,
            &options.filter,
            options.rows(),
        ));
    }
    if scope == Some(Scope::Idle) && !wants_tree_or_source && !options.waits {
        tables.push(stuck::parked(&Culprits::new(profile), &all, options.rows()));
    }
    if scope.is_none()
        && options.by.is_none()
        && !options.waits
        && !all.is_of_objects()
        && profile.has_objects()
    {
        let objects = Selection::objects(profile, &options.filter);
        facts.push(summary::objects(&objects));
        tables.push(memory::classes(
            &objects,
            options.rows().min(SIDE_TABLE_ROWS),
        ));
    }
    for table in tables.iter_mut().filter(|_| !wants_tree_or_source) {
        trim(table, all.total().amount, options);
    }
    if scope.is_none() && options.by.is_none() && !options.waits && !all.is_of_objects() {
        let after_deadlocks = usize::from(tables.first().is_some_and(|it| it.key == "deadlocks"));
        let top = requests::tables(profile, options, &mut facts);
        tables.splice(after_deadlocks..after_deadlocks, top);
    }
    if tables.iter().all(|table| table.lines.is_empty()) {
        let hint = if all.items.is_empty() {
            "no samples"
        } else if options.waits {
            "no waits"
        } else if all.is_of_objects() && options.by == Some(Grouping::Class) {
            "no classes, as the file doesn't name them"
        } else {
            "no samples of that kind; --state all has the rest"
        };
        facts.push(Fact::new("empty", true, "Found", hint));
    }
    Ok(Report::new(all.unit, facts, tables))
}

/// Drops what is too small to matter.
fn trim(table: &mut Table, whole: f64, options: &Options) {
    let amount = |line: &Line, key| match table.column(key).map(|index| line.cells[index]) {
        Some(Cell::Amount(amount, _) | Cell::Share(amount)) => Some(amount),
        _ => None,
    };
    let is_small = |line: &Line| {
        let share = match table.key {
            key if UNTRIMMED.contains(&key) => None,
            "by_total" | "requires" => amount(line, "total_share"),
            _ => match line.cells[1] {
                Cell::Share(share) => Some(share),
                _ => None,
            },
        };
        let in_gc = amount(line, "gc").unwrap_or(0.0) / whole;
        share.is_some_and(|share| share + in_gc < options.least_share())
    };
    let kept = crate::memory::collect(table.lines.iter().map(|line| !is_small(line)));
    let lacks_cpu = |line: &Line| {
        amount(line, "cpu_wait") > amount(line, "running").map(|running| LEAST_CPU_WAIT * running)
    };
    if !options.json && !table.lines.iter().any(lacks_cpu) {
        table.remove_column("cpu_wait");
    }
    let mut kept = kept.into_iter();
    table.lines.retain(|_| kept.next() == Some(true));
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
        None if objects.profile.meta.mode == Mode::Heap => vec![
            holders::table(objects, options.rows(), options.json),
            memory::classes(objects, options.rows().div_ceil(2)),
        ],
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

/// The tables about waits, by whether they go before those about running code.
#[derive(Default)]
struct Waiting {
    urgent: Vec<Table>,
    rest: Vec<Table>,
}

fn waiting(
    all: &Selection,
    culprits: &Culprits,
    options: &Options,
    facts: &mut Vec<Fact>,
) -> Waiting {
    let (profile, filter) = (all.profile, &options.filter);
    if profile.meta.mode != Mode::Wall {
        return Waiting::default();
    }
    let (found, deadlocks) = (
        analysis::waits(profile, filter),
        analysis::deadlocks(profile),
    );
    facts.extend(summary::fibers(&found));
    facts.extend(stuck::deadlock_fact(culprits, &deadlocks));
    let active = all.within(Scope::Active).total().amount;
    let limits = match options.waits {
        true => waits::Limits {
            rows: options.rows(),
            details: SIDE_TABLE_ROWS,
            least: options.least_share() * active,
        },
        false => waits::Limits {
            rows: options.rows().min(SIDE_TABLE_ROWS),
            details: 2,
            least: time::LEAST_WAIT * active,
        },
    };
    let mut urgent = vec![stuck::deadlock_table(culprits, &deadlocks, limits.rows)];
    let mut rest = vec![
        waits::table(culprits, &found, &limits),
        stuck::event_loop(culprits, filter, limits.rows, limits.least),
    ];
    let is_nearly_idle = stuck::is_nearly_idle(all);
    if options.waits || is_nearly_idle {
        rest.push(stuck::parked(culprits, all, options.rows()));
    }
    let waited: f64 = found
        .iter()
        .filter(|wait| wait.kind != WaitKind::Thread)
        .map(|wait| wait.seconds)
        .sum();
    if is_nearly_idle || waited > all.within(Scope::Cpu).total().amount {
        urgent.append(&mut rest);
    }
    Waiting { urgent, rest }
}

fn overview(all: &Selection, options: &Options, facts: &mut Vec<Fact>) -> Vec<Table> {
    let (grouping, culprits) = (
        options.by.unwrap_or(Grouping::Method),
        Culprits::new(all.profile),
    );
    let mut tables = time::hottest(&all.within(Scope::Cpu), grouping, options.rows());
    if options.by.is_none() && time::is_library_heavy(&all.within(Scope::Active)) {
        // A framework's own callers would fill the table of totals.
        tables.retain(|table| table.key != "by_total");
        tables.insert(
            0,
            time::application(&all.within(Scope::Active), options.rows().div_ceil(2)),
        );
    }
    if options.by.is_none() {
        // In a program that only waited, the profiler's own start and stop would top the list.
        let least = LEAST_OVERHEAD * all.profile.meta.duration() as f64 / 1e9;
        let is_trifle = |line: &Line| {
            is_profilers(&line.place.name)
                && matches!(line.cells[0], Cell::Amount(own, Unit::Seconds) if own < least)
        };
        for table in tables.iter_mut().filter(|_| !options.json) {
            table.lines.retain(|line| !is_trifle(line));
        }
        let Waiting { urgent, rest } = waiting(all, &culprits, options, facts);
        tables.splice(..0, urgent);
        tables.extend(rest);
    }
    if options.by.is_some() || options.json {
        tables.push(time::waits(
            all,
            grouping,
            options.rows().min(SIDE_TABLE_ROWS),
        ));
    }
    if grouping == Grouping::Label {
        tables.push(time::labels(all, options.rows()));
    }
    if options.by.is_none() {
        tables.push(blame::table(
            &culprits,
            all,
            &options.filter,
            options.rows().min(SIDE_TABLE_ROWS),
        ));
        tables.push(time::labels(all, options.rows().div_ceil(2)));
        tables.extend(queries::tables(all.profile, options, facts));
        if let Some(loading) = boot::select(&Loads::new(all.profile), all.profile, &options.filter)
        {
            tables.extend(boot::tables(&loading, options.rows().div_ceil(2), false));
        }
        if all.profile.threads.len() > 1 && all.profile.meta.mode != Mode::Custom {
            tables.push(time::threads(all, options.rows().div_ceil(2)));
        }
    }
    tables
}
