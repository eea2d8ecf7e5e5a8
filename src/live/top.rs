//! One screen of `top`: the last few seconds of some processes, and their requests in flight.

use super::threads::{Stacks, Threads};
use super::{Answer, describe, dump, rss};
use crate::analysis::requests::finished;
use crate::analysis::{Filter, Grouping, Item, Place, Row, Scope, Selection, Unit, rank};
use crate::profile::{Origin, Profile};
use crate::remote::ThreadStatus;
use crate::report::activity::{self, Times, by_activity};
use crate::report::cell::counted;
use crate::report::terminal::{Terminal, keep_start};
use crate::report::{Cell, Fact, Line, Report, Schema, Table, footprint, ranking};
use crate::rows::largest_first;
use crate::sort;
use crate::stack_table::is_profilers;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use std::cmp::Ordering;

/// The most rows of a table, where the screen has no height.
const PLAIN_ROWS: usize = 10;

/// A state gets a column if it has this share of the time that wasn't idle.
const LEAST_STATE: f64 = 0.002;

/// What each thread is doing, by its process's id and its own.
type Activities = FxHashMap<(u32, u64), String>;

/// The labels that say which kind of request a sample is of, the best first.
const ROUTE_LABELS: [&str; 3] = ["route", "job", "request"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Options {
    pub thread: Option<String>,
    pub route: Option<String>,
    /// Methods are in order of total time, and not of their own.
    pub by_total: bool,
    /// Methods' times include their waits, except idle ones.
    pub with_waits: bool,
    pub height: Option<usize>,
}

pub struct Screen {
    pub text: String,
    /// The threads and the routes that the user can pick, the busiest first.
    pub threads: Vec<String>,
    pub routes: Vec<String>,
}

pub fn render(
    profile: Option<&Profile>,
    answers: &[Answer],
    options: &Options,
    terminal: Terminal,
) -> Screen {
    let (mut facts, mut in_flight) = (vec![processes(answers, terminal)], Vec::new());
    let mut now = Activities::default();
    for answer in answers {
        let stacks = Stacks::of(answer);
        let threads = Threads::new(&answer.dump, &stacks);
        let pid = (answers.len() > 1).then(|| format!(" [{}]", answer.process.pid));
        let pid = pid.unwrap_or_default();
        let alarms = dump::alarms(&threads).into_iter();
        facts.extend(alarms.map(|fact| Fact::new("", (), fact.label, fact.text + &pid)));
        now.extend(threads.in_order().into_iter().filter_map(|index| {
            let id = answer.dump.threads[index].native_id?;
            Some(((answer.process.pid, id), activity(&threads, index)))
        }));
        in_flight.extend(requests_in_flight(&threads, &pid, options));
    }
    sort::descending(&mut in_flight, |row| row.0.unwrap_or(f64::MAX));
    let title = counted(in_flight.len() as u64, "request", "requests") + " in flight";
    let schema = Schema::<(Option<f64>, Place)>::new("", title).prose();
    let schema = schema.column("", "so far", |row| row.0.map_or(Cell::Empty, Cell::time));
    let mut tables = vec![schema.table(in_flight, |row| Line::about(row.1))];

    let (mut threads, mut routes) = (Vec::new(), Vec::new());
    if let Some(profile) = profile {
        let all = Selection::of(profile, &Filter::default());
        footprint::require([(profile, all.items.len())], 0);
        facts.push(load(&all, answers.len()));
        let route_of = routes_by_labels(profile);
        let name_of = |index: u32| &*profile.threads[index as usize].identity.name;
        threads = busiest(&all, |thread, _| Some(name_of(thread)));
        routes = busiest(&all, |_, labels| route_of[labels]);
        let picked = all.filter_map(|item| {
            let route = route_of[usize::from(item.labels.0)];
            options.picks(name_of(item.thread), route).then_some(item)
        });
        tables.extend(hottest(&picked, options));
        tables.push(thread_states(&picked, &now, answers.len() > 1));
    }
    facts.push(showing(options));

    let mut report = Report::new(Unit::Seconds, facts, Vec::new());
    let heading = terminal.render(&report).lines().count();
    tables.retain(|table| !table.lines.is_empty());
    share_rows(
        &mut tables,
        options.height.map(|it| it.saturating_sub(heading)),
    );
    report.tables = tables;
    Screen {
        text: terminal.render(&report),
        threads,
        routes,
    }
}

impl Options {
    /// A thread is picked by a part of its name, and a route by all of it.
    fn picks(&self, thread: &str, route: Option<&str>) -> bool {
        self.thread.as_ref().is_none_or(|it| thread.contains(it))
            && self.route.as_deref().is_none_or(|it| Some(it) == route)
    }
}

fn processes(answers: &[Answer], terminal: Terminal) -> Fact {
    if let [only] = answers {
        let text = keep_start(&describe(&only.process), terminal.room("Deadlock  ".len()));
        return Fact::new("", (), "Process", text);
    }
    let size = |answer: &Answer| {
        let bytes = answer.process.rss.unwrap_or(0);
        format!("{} ({})", answer.process.pid, rss(bytes))
    };
    let sizes = Vec::from_iter(answers.iter().map(size));
    Fact::new("", (), "Processes", sizes.join(", "))
}

fn route_in<'a>(labels: impl Iterator<Item = (&'a String, &'a String)> + Clone) -> Option<&'a str> {
    let value = |wanted| labels.clone().find(|&(name, _)| name == wanted);
    Some(ROUTE_LABELS.into_iter().find_map(value)?.1)
}

fn routes_by_labels(profile: &Profile) -> Vec<Option<&str>> {
    let sets = profile.labels.all().iter();
    (sets.map(|set| route_in(set.iter().map(|(name, value)| (name, value))))).collect()
}

/// `name` is given a thread's index and a set of labels' index.
fn busiest<'a>(all: &Selection, name: impl Fn(u32, usize) -> Option<&'a str>) -> Vec<String> {
    let amounts = all.items.iter().filter_map(|item| {
        let amount = if item.is_idle { 0.0 } else { item.tally.amount };
        Some((name(item.thread, item.labels.0.into())?, amount))
    });
    let names = largest_first(amounts).into_iter();
    names.map(|(name, _)| name.into()).collect()
}

fn activity(threads: &Threads, index: usize) -> String {
    let has_holder = !threads.holders(index).is_empty();
    match threads.dump.threads[index].status {
        // The GVL has no holder only because the thread that sends the dumps took it.
        ThreadStatus::GvlWait if !has_holder => "runnable".into(),
        _ => threads.activity(index),
    }
}

/// Each request's seconds so far, and the line that it is at.
fn requests_in_flight(
    threads: &Threads,
    pid: &str,
    options: &Options,
) -> Vec<(Option<f64>, Place)> {
    let row = |index: usize| {
        let thread = &threads.dump.threads[index];
        let request = thread.request.as_ref()?;
        let is_picked = options.picks(&threads.name(index), route_in(thread.labels.iter()));
        let place = Place {
            name: format!("{}{pid}, {}", request.name, activity(threads, index)),
            ..threads.line(index)?
        };
        is_picked.then_some((request.seconds, place))
    };
    threads.in_order().into_iter().filter_map(row).collect()
}

/// How busy the GVL and the GC were, as shares of a process's time.
fn load(all: &Selection, process_count: usize) -> Fact {
    let length = all.profile.meta.duration() as f64 / 1e9;
    let [running, gc, _, cpu_wait, gvl_wait, ..] = by_activity(&all.items);
    let percent = |time: f64| (100.0 * time / length / process_count as f64).min(100.0);
    let served = finished(all.profile, &Filter::default());
    let count: f64 = served.iter().map(|it| it.request.count()).sum();
    let parts = [
        Some(format!("GVL held {:.0}%", percent(running + gc + cpu_wait))),
        Some(format!("{:.1} threads waiting for it", gvl_wait / length)),
        Some(format!("GC {:.0}%", percent(gc))),
        (percent(cpu_wait) >= 5.0).then(|| format!("no CPU {:.0}%", percent(cpu_wait))),
        (count > 0.0).then(|| format!("{:.1} requests a second", count / length)),
    ];
    let text = Vec::from_iter(parts.into_iter().flatten()).join(", ");
    Fact::new("", (), "Lately", format!("{text}, over {length:.0} s"))
}

fn showing(options: &Options) -> Fact {
    let parts = [
        options.thread.as_ref().map(|it| format!("thread {it}")),
        options.route.as_ref().map(|it| format!("route {it}")),
    ];
    let parts = Vec::from_iter(parts.into_iter().flatten());
    Fact::new("", (), "Showing", parts.join(", "))
}

fn hottest(picked: &Selection, options: &Options) -> [Table; 2] {
    let ranked = |of: &Selection, grouping, title: &str| {
        let key = |row: &Row| match options.by_total {
            true => row.total,
            false => row.own.amount,
        };
        let mut rows = rank(of, grouping);
        let is_wrapper = |row: &Row| row.own.amount == 0.0 && is_profilers(&row.place.name);
        let outside = grouping.outside();
        rows.retain(|row| {
            key(row) > 0.0 && !is_wrapper(row) && Some(&row.place) != outside.as_ref()
        });
        // Of methods with the same total, most are a framework's, around one of the application's.
        let is_app = |row: &Row| row.place.origin == Origin::App;
        sort::by(&mut rows, |a, b| {
            key(b).total_cmp(&key(a)).then(is_app(b).cmp(&is_app(a)))
        });
        rows.dedup_by(|next, kept| options.by_total && next.total == kept.total && !is_app(next));
        let order = if options.by_total { "total" } else { "self" };
        ranking::table("", &format!("{title}, by {order}"), of, rows)
    };
    let active = picked.within(Scope::Active);
    let methods = match options.with_waits {
        true => ranked(&active, Grouping::Method, "methods, with their waits"),
        false => ranked(
            &picked.within(Scope::Cpu),
            Grouping::Method,
            "methods on a CPU",
        ),
    };
    let lines = ranked(
        &active,
        Grouping::App,
        "the application's lines, with waits",
    );
    [lines, methods]
}

/// Each thread's time in each state, and what it is doing now. Those that used most
/// CPU come first.
fn thread_states(picked: &Selection, now: &Activities, has_processes: bool) -> Table {
    let row = |items: &[Item]| {
        let thread = &picked.profile.threads[items[0].thread as usize];
        let mut name = thread.identity.name.clone();
        name.extend(has_processes.then(|| format!(" [{}]", thread.pid)));
        name.extend((now.get(&(thread.pid, thread.tid))).map(|it| format!(", now {it}")));
        (by_activity(items), name)
    };
    let mut rows = Vec::from_iter(picked.items.chunk_by(|a, b| a.thread == b.thread).map(row));
    let weight = |[running, gc, native, cpu_wait, gvl_wait, blocked, _]: Times| {
        (running + gc + native + cpu_wait + gvl_wait, blocked)
    };
    sort::by(&mut rows, |a, b| {
        weight(b.0)
            .partial_cmp(&weight(a.0))
            .unwrap_or(Ordering::Equal)
    });
    let totals = by_activity(&picked.items);
    let least = LEAST_STATE * activity::busy(&totals);
    activity::schema("threads", Unit::Seconds, |it| totals[it as usize] > least)
        .prose()
        .table(rows, activity::subject)
}

/// Deals out the screen's lines, one to each table in turn. A table that is cut says so.
fn share_rows(tables: &mut Vec<Table>, height: Option<usize>) {
    // Each table has a blank line and a heading.
    tables.truncate(height.map_or(usize::MAX, |height| height / 3));
    let room = height.map_or(usize::MAX, |height| height - 2 * tables.len());
    let most = height.unwrap_or(PLAIN_ROWS);
    let turns = (0..most).flat_map(|row| {
        let lengths = tables.iter().map(|table| table.lines.len()).enumerate();
        lengths.filter_map(move |(index, length)| (row < length).then_some(index))
    });
    let mut rows = vec![0; tables.len()];
    turns.take(room).for_each(|index| rows[index] += 1);
    for (table, rows) in tables.iter_mut().zip(rows) {
        if rows < table.lines.len() {
            table.title += &format!(" ({rows} of {})", table.lines.len());
            table.lines.truncate(rows);
        }
    }
}
