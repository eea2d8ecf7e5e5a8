//! The default view: the top of every table that has something to say.

use super::waits::Waiting;
use super::{requests, tests};
use crate::analysis::Attribution;
use crate::analysis::{Digest, Grouping, Loads, Row, Scope, Selection, Unit};
use crate::profile::Mode;
use crate::report::options::{Options, SIDE_TABLE_ROWS};
use crate::report::{Fact, Limits, Table};
use crate::report::{activity, blame, boot, holders, memory, queries, ranking, summary, workers};
use crate::stack_table::is_profilers;

/// A method of the profiler's own is shown if it ran for this share of the profile's length.
const LEAST_OVERHEAD: f64 = 0.02;

/// The boot's tables are shown if loading files took this share of the time.
const LEAST_BOOT: f64 = 0.1;
/// The memory of each gem is shown if loading files left this share of what is retained.
const LEAST_BOOT_MEMORY: f64 = 0.3;

pub fn of_time(digest: &Digest, options: &Options, facts: &mut Vec<Fact>) -> Vec<Table> {
    let (profile, all, limits) = (digest.profile, &digest.samples, options.limits());
    let (attribution, few) = (Attribution::new(profile), limits.at_most(SIDE_TABLE_ROWS));
    let (mut tables, mut work) = (Vec::new(), running(all, limits));
    if profile.meta.mode == Mode::Wall {
        let waiting = Waiting::new(digest, &attribution, options, facts);
        tables.push(waiting.deadlocks);
        let at = if waiting.dominates { 0 } else { work.len() };
        work.splice(at..at, waiting.tables);
    }
    if options.json {
        work.push(ranking::blocked(all, Grouping::Method, limits));
    }
    work.push(blame::table(&attribution, digest, few));
    work.push(activity::labels(all, limits.halved()));
    work.extend(queries::tables(digest, options, facts));
    if let Some(loading) = boot::select(&Loads::new(profile), digest) {
        work.extend(boot::tables(&loading, limits.halved(), LEAST_BOOT));
    }
    if profile.threads.len() > 1 && profile.meta.mode != Mode::Custom {
        work.push(activity::threads(&digest.by_thread(), limits.halved()));
    }
    if digest.has_objects() {
        let objects = digest.objects();
        facts.push(summary::objects(&objects));
        work.push(memory::classes(&objects, few));
    }
    tables.extend(tests::tables(digest, options, facts));
    tables.extend(requests::tables(digest, options, facts));
    tables.extend(work);
    tables
}

/// The two rankings of running code.
fn running(all: &Selection, limits: Limits) -> Vec<Table> {
    // In a program that only waited, the profiler's own start and stop would top the list.
    let least = LEAST_OVERHEAD * all.profile.meta.duration() as f64 / 1e9;
    let hides_overhead = !limits.is_verbatim && all.unit == Unit::Seconds;
    let is_shown =
        |row: &Row| !(hides_overhead && is_profilers(&row.place.name) && row.without_gc() < least);
    let (on_cpu, active) = (all.within(Scope::Cpu), all.within(Scope::Active));
    let hottest = ranking::hottest(&on_cpu, Grouping::Method, limits, is_shown);
    // A framework's own callers would fill the table of totals.
    if ranking::is_library_heavy(&active) {
        let application = ranking::application(&active, limits.halved(), is_shown);
        vec![application, hottest]
    } else {
        vec![hottest, ranking::by_total(&on_cpu, limits.halved())]
    }
}

pub fn of_objects(digest: &Digest, objects: &Selection, options: &Options) -> Vec<Table> {
    let limits = options.limits();
    let mut tables = by_mode(objects, limits);
    if objects.profile.meta.mode == Mode::Retained {
        let loads = Loads::new(objects.profile);
        let loading = boot::select(&loads, digest);
        let by_gem =
            loading.and_then(|it| boot::memory_by_gem(&loads, &it, limits, LEAST_BOOT_MEMORY));
        tables.splice(..0, by_gem);
    }
    let few = if options.json {
        Limits {
            rows: usize::MAX,
            ..limits
        }
    } else {
        limits.at_most(SIDE_TABLE_ROWS)
    };
    tables.extend(workers::tables(objects.profile, few));
    tables
}

fn by_mode(objects: &Selection, limits: Limits) -> Vec<Table> {
    if objects.profile.meta.mode == Mode::Heap {
        let classes = memory::classes(objects, limits.halved());
        return vec![holders::table(objects, limits), classes];
    }
    if objects.profile.meta.mode == Mode::Malloc {
        let libraries = memory::classes(objects, limits.at_most(SIDE_TABLE_ROWS));
        return vec![
            memory::native_sites(objects, limits),
            libraries,
            memory::ages(objects),
        ];
    }
    let grouping = match ranking::is_library_heavy(objects) {
        true => Grouping::App,
        false => Grouping::Line,
    };
    vec![
        memory::classes(objects, limits),
        memory::sites(objects, grouping, limits),
        memory::ages(objects),
    ]
}
