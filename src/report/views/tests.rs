//! `--tests`: where a test suite's time went.

use crate::analysis::digest::Factory;
use crate::analysis::digest::suite::{Phase, Suite, TestFile};
use crate::analysis::{Digest, Place};
use crate::profile::{Origin, Request, WaitKind};
use crate::report::cell::counted;
use crate::report::options::{Options, SIDE_TABLE_ROWS, View};
use crate::report::table::TimeTable;
use crate::report::{Cell, Fact, Limits, Line, Schema, Table};
use crate::sort;
use serde_json::json;

pub const PHASES_KEY: &str = "test_phases";
pub const FILES_KEY: &str = "test_files";

/// Each phase, its key, its column's heading, and its row's name.
const PHASES: [(Phase, &str, &str, &str); Phase::COUNT] = [
    (Phase::Loading, "loading", "", "loading"),
    (
        Phase::Context,
        "context",
        "context",
        "hooks of a context or the suite",
    ),
    (
        Phase::SetUp,
        "set_up",
        "set-up",
        "set-up and teardown of each test",
    ),
    (Phase::Let, "let", "let", "let"),
    (Phase::Body, "body", "body", "body"),
    (Phase::Sleep, "sleep", "sleep", "sleeps"),
    (Phase::Between, "between", "", "between tests"),
];

const SPLIT: TimeTable = TimeTable {
    key: PHASES_KEY,
    title: "the suite's time",
    column: "time",
};

/// The overview gets only the top of each table.
pub fn tables(digest: &Digest, options: &Options, facts: &mut Vec<Fact>) -> Vec<Table> {
    let suite = &digest.sums.suite;
    if suite.is_empty() {
        return Vec::new();
    }
    facts.push(fact(suite));
    let limits = match options.view {
        View::Tests if options.json || options.top.is_some() => options.limits(),
        View::Tests => options.limits().halved(),
        _ => options.limits().at_most(SIDE_TABLE_ROWS),
    };
    vec![
        split(suite, limits),
        files(suite, limits),
        slowest(suite, limits),
        factories(digest, limits),
    ]
}

fn fact(suite: &Suite) -> Fact {
    let files = suite.files.values.iter();
    let tests = files.clone().map(|file| file.tests).sum::<f64>() as u64;
    let time = Cell::time(files.clone().map(|file| file.seconds).sum());
    let files = files.filter(|file| file.tests > 0.0).count() as u64;
    let text = format!(
        "{} in {}, which took {time}",
        Cell::count(tests as f64),
        counted(files, "file", "files")
    );
    let value = json!({ "count": tests, "files": files, "seconds": time.to_json() });
    Fact::new("tests", value, "Tests", text)
}

fn split(suite: &Suite, limits: Limits) -> Table {
    let rows = PHASES.map(|(phase, key, _, name)| (key, name, suite.phases[phase as usize]));
    let rows = rows
        .into_iter()
        .filter(|row| limits.is_verbatim || row.2 > 0.0);
    let mut table = SPLIT.schema(suite.phases.iter().sum()).table(
        rows.clone()
            .map(|(_, name, seconds)| (Place::named(name, Origin::Profiler), seconds)),
        |row| Line::about(row.0),
    );
    for (line, (key, ..)) in table.lines.iter_mut().zip(rows) {
        line.tags.push(("phase", key.into()));
    }
    table
}

fn files(suite: &Suite, limits: Limits) -> Table {
    type Row<'a> = (&'a String, &'a TestFile);
    let mut rows = Vec::from_iter(suite.files.iter());
    sort::descending(&mut rows, |row| row.1.seconds);
    rows.truncate(limits.rows);
    let any =
        |test: &dyn Fn(&TestFile) -> bool| limits.is_verbatim || rows.iter().any(|row| test(row.1));
    let mut schema = Schema::<Row>::new(FILES_KEY, "slowest files")
        .column("seconds", "took", |row| Cell::time(row.1.seconds))
        .column("tests", "tests", |row| Cell::count(row.1.tests));
    for (phase, key, heading, _) in PHASES.into_iter().filter(|it| !it.2.is_empty()) {
        let is_shown = any(&|file| file.phases[phase as usize] > 0.0);
        schema = schema.column_if(is_shown, key, heading, move |(_, file)| {
            Cell::share(file.phases[phase as usize], file.phases.iter().sum())
        });
    }
    let queries = |row: &Row| row.1.queries.map_or(Cell::Empty, Cell::count);
    let schema = schema.column_if(
        any(&|file| file.queries > Some(0.0)),
        "queries",
        "queries",
        queries,
    );
    schema.table(rows, |row| Line::about(Place::named(row.0, Origin::App)))
}

fn slowest(suite: &Suite, limits: Limits) -> Table {
    let rows = suite.slowest.iter().take(limits.rows);
    let any = |test: fn(&Request) -> bool| limits.is_verbatim || rows.clone().any(test);
    fn slept(test: &Request) -> u64 {
        test.waits.0[WaitKind::Sleep as usize]
    }
    let queries = |it: &&Request| it.queries.map_or(Cell::Empty, |it| Cell::count(it as f64));
    Schema::<&Request>::new("slowest_tests", "slowest tests")
        .prose()
        .column("seconds", "took", |it| Cell::seconds(it.length()))
        .column_if(any(|it| slept(it) > 0), "sleep", "sleep", |it| {
            Cell::seconds(slept(it))
        })
        .column_if(
            any(|it| it.queries > Some(0)),
            "queries",
            "queries",
            queries,
        )
        .column("allocations", "objects", |it| {
            Cell::count(it.allocations as f64)
        })
        .table(rows.clone(), |test| {
            let line = test
                .action
                .as_deref()
                .and_then(|it| it.rsplit(':').next()?.parse().ok());
            let place = Place {
                file: test.name.to_string(),
                line: line.unwrap_or(0),
                ..Place::named(test.id.as_deref().unwrap_or_default(), Origin::App)
            };
            Line {
                tags: vec![("id", json!(test.id))],
                ..Line::about(place)
            }
        })
}

fn factories(digest: &Digest, limits: Limits) -> Table {
    type Row<'a> = (&'a (String, String), &'a Factory);
    let mut rows = Vec::from_iter(digest.sums.factories.all.iter());
    sort::descending(&mut rows, |row| row.1.seconds);
    Schema::<Row>::new(
        "factories",
        "factories and fixtures; direct calls are the tests' own",
    )
    .column("seconds", "took", |row| Cell::time(row.1.seconds))
    .column("count", "calls", |row| Cell::count(row.1.calls))
    .column("direct_seconds", "direct", |row| {
        Cell::time(row.1.direct_seconds)
    })
    .column("direct_count", "calls", |row| {
        Cell::count(row.1.direct_calls)
    })
    .table(
        rows.into_iter().take(limits.rows),
        |((name, strategy), _)| Line {
            tags: vec![("factory", json!(name)), ("strategy", json!(strategy))],
            ..Line::about(Place::named(format!("{strategy} {name}"), Origin::App))
        },
    )
}
