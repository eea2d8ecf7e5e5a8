//! Tables of where the time went.

use super::{Cell, Table};
use crate::analysis::{Grouping, Item, Place, Row, Scope, Selection, Unit, rank};
use crate::profile::{LabelsId, Origin, ProcessNames, State};
use crate::stack_table::is_profilers;
use crate::{memory, sort};
use std::collections::BTreeMap;

/// A state, with idle waits told from the others.
pub struct Activity {
    pub key: &'static str,
    pub heading: &'static str,
    pub phrase: &'static str,
}

pub const ACTIVITIES: [Activity; 7] = [
    Activity {
        key: "running",
        heading: "running",
        phrase: "running",
    },
    Activity {
        key: "gc",
        heading: "GC",
        phrase: "in GC",
    },
    Activity {
        key: "native",
        heading: "no GVL",
        phrase: "computing without the GVL",
    },
    Activity {
        key: "cpu_wait",
        heading: "no CPU",
        phrase: "with the GVL but no CPU",
    },
    Activity {
        key: "gvl_wait",
        heading: "GVL wait",
        phrase: "waiting for the GVL",
    },
    Activity {
        key: "blocked",
        heading: "blocked",
        phrase: "blocked",
    },
    Activity {
        key: "idle",
        heading: "idle",
        phrase: "idle",
    },
];

const OWN_AND_TOTAL: [(&str, &str); 5] = [
    ("self", "self"),
    ("self_share", ""),
    ("gc", "GC"),
    ("total", "total"),
    ("total_share", ""),
];

/// A wait that is less of the time than this isn't shown unasked.
pub const LEAST_WAIT: f64 = 0.01;
const LEAST_IN_LIBRARIES: f64 = 0.25;

/// An index into [`ACTIVITIES`].
pub fn activity(state: State, is_idle: bool) -> usize {
    match state {
        State::Running => 0,
        State::Gc => 1,
        State::Native => 2,
        State::Stalled => 4,
        State::Blocked => 5 + usize::from(is_idle),
    }
}

/// An item's amount, by index into [`ACTIVITIES`].
pub fn activities(item: &Item) -> impl Iterator<Item = (usize, f64)> {
    let activity = activity(item.state, item.is_idle);
    let cpu_wait = (item.cpu_wait > 0.0).then_some((3, item.cpu_wait));
    cpu_wait
        .into_iter()
        .chain([(activity, (item.tally.amount - item.cpu_wait).max(0.0))])
}

pub fn by_activity(items: &[Item]) -> [f64; ACTIVITIES.len()] {
    let mut amounts = [0.0; ACTIVITIES.len()];
    for (activity, amount) in items.iter().flat_map(activities) {
        amounts[activity] += amount;
    }
    amounts
}

/// Whether GC gets a column beside self time, and so isn't in it. With nothing else to tell it
/// from, it needs none.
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

pub fn table(
    key: &'static str,
    title: String,
    of: &Selection,
    rows: impl IntoIterator<Item = Row>,
) -> Table {
    let whole = of.total().amount;
    let has_gc = has_gc_column(of);
    let pair = |amount| [Cell::Amount(amount, of.unit), Cell::share(amount, whole)];
    let line = |row: Row| {
        let own = if has_gc {
            row.without_gc()
        } else {
            row.own.amount
        };
        let gc = [Cell::Amount(row.gc, of.unit)];
        ([&pair(own)[..], &gc, &pair(row.total)].concat(), row.place)
    };
    let mut table = Table::new(key, title, &OWN_AND_TOTAL, rows.into_iter().map(line));
    if !has_gc {
        table.remove_column("gc");
    }
    table
}

/// The first of the ranked rows that have time of their own. Their GC counts in choosing them, and
/// self time orders them.
fn with_most_own(rows: &[Row], top: usize) -> Vec<Row> {
    let own = rows.iter().filter(|row| row.own.amount > 0.0);
    let mut chosen = memory::collect(own.take(top).cloned());
    sort::descending(&mut chosen, |row| row.without_gc());
    chosen
}

/// The places with the most time of their own, and for methods, the callers with the most under
/// them.
pub fn hottest(of: &Selection, grouping: Grouping, top: usize) -> Vec<Table> {
    let rows = rank(of, grouping);
    let own = with_most_own(&rows, top);
    let mut tables = vec![table(
        "hottest",
        format!("hottest {}", noun(grouping)),
        of,
        own,
    )];
    if grouping == Grouping::Method {
        tables.push(by_total(of, rows, top.div_ceil(2)));
    }
    tables
}

/// A framework's frames are under every sample and would fill the table. So from each group of
/// methods with the same total, it keeps up to three of the application's, or else the first.
fn by_total(of: &Selection, mut rows: Vec<Row>, top: usize) -> Table {
    rows.retain(|row| !is_profilers(&row.place.name));
    sort::descending(&mut rows, |row| row.total);
    let mut kept = Vec::new();
    for chain in rows.chunk_by(|a, b| b.total >= a.total * 0.9999) {
        let own = chain.iter().filter(|row| row.place.origin == Origin::App);
        let before = kept.len();
        memory::extend(&mut kept, own.take(3).cloned());
        if kept.len() == before {
            memory::extend(&mut kept, chain.first().cloned());
        }
    }
    table(
        "by_total",
        "methods by total time".into(),
        of,
        kept.into_iter().take(top),
    )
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
    rows.iter().any(|row| row.place.origin == Origin::App)
        && in_libraries > LEAST_IN_LIBRARIES * of.total().amount
}

/// The application's hottest lines, counting waits such as those for a database.
pub fn application(active: &Selection, top: usize) -> Table {
    let rows = with_most_own(&rank(active, Grouping::App), top);
    table(
        "application",
        "the application's lines, with the libraries that they call".into(),
        active,
        rows,
    )
}

/// The longest waits. Idle ones are left out, since a pool's threads would fill the table.
pub fn waits(all: &Selection, grouping: Grouping, top: usize) -> Table {
    let (waits, least) = (
        all.within(Scope::Blocked),
        LEAST_WAIT * all.within(Scope::Active).total().amount,
    );
    let long = rank(&waits, grouping)
        .into_iter()
        .filter(|row| row.own.amount > least)
        .take(top);
    table(
        "waits",
        format!("{} that were blocked longest", noun(grouping)),
        &waits,
        long,
    )
}

/// Each set of labels, and its time in each state, the busiest first.
pub fn labels(all: &Selection, top: usize) -> Table {
    let mut sums = BTreeMap::<_, [f64; ACTIVITIES.len()]>::new();
    for item in all
        .items
        .iter()
        .filter(|item| item.labels != LabelsId::default())
    {
        for (activity, amount) in activities(item) {
            sums.entry(item.labels).or_default()[activity] += amount;
        }
    }
    let row = |(id, amounts)| (amounts, all.profile.labels.describe(id));
    activity_table(
        "labels",
        all,
        memory::collect(sums.into_iter().map(row)),
        top,
    )
}

/// The busiest threads first. Those past `top` share a line.
pub fn threads(all: &Selection, top: usize) -> Table {
    let has_processes = all.profile.process_count() > 1;
    let processes = ProcessNames::of(all.profile);
    let row = |items: &[Item]| {
        let thread = &all.profile.threads[items[0].thread as usize];
        let name = &thread.identity.name;
        (
            by_activity(items),
            if has_processes {
                format!("{name} [{}]", processes.get(thread.process()))
            } else {
                name.clone()
            },
        )
    };
    let rows = memory::collect(all.items.chunk_by(|a, b| a.thread == b.thread).map(row));
    activity_table("threads", all, rows, top)
}

fn activity_table(
    key: &'static str,
    all: &Selection,
    mut rows: Vec<([f64; ACTIVITIES.len()], String)>,
    top: usize,
) -> Table {
    let busy =
        |amounts: &[f64; ACTIVITIES.len()]| amounts[..ACTIVITIES.len() - 1].iter().sum::<f64>();
    sort::descending(&mut rows, |row| busy(&row.0));
    if rows.len() > top.saturating_add(1) {
        let rest = &rows[top..];
        let sums = std::array::from_fn(|index| rest.iter().map(|row| row.0[index]).sum());
        rows[top] = (sums, format!("({} more)", rest.len()));
        rows.truncate(top + 1);
    }
    let line = |(amounts, name): ([f64; ACTIVITIES.len()], String)| {
        (
            amounts
                .map(|amount| Cell::Amount(amount, all.unit))
                .to_vec(),
            Place::named(name, Origin::Profiler),
        )
    };
    let columns = ACTIVITIES.map(|activity| (activity.key, activity.heading));
    Table::new(key, key, &columns, rows.into_iter().map(line))
}
