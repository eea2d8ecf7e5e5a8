//! Time by activity, and the tables that split each thread's or label's time that way.

use super::{Cell, Limits, Line, Schema, Table};
use crate::analysis::{Item, Place, Selection, Unit};
use crate::profile::{LabelsId, Origin, ProcessNames, State};
use crate::sort;
use std::collections::BTreeMap;

pub const THREADS: &str = "threads";

/// Time without a CPU gets a column if some row has this much of it, as a share of its running
/// time.
const LEAST_CPU_WAIT: f64 = 0.01;

/// A state, with idle waits and time without a CPU set apart. As a number, it indexes [`Times`].
#[derive(Clone, Copy, PartialEq)]
pub enum Activity {
    Running,
    Gc,
    Native,
    CpuWait,
    GvlWait,
    Blocked,
    Idle,
}

pub type Times = [f64; ACTIVITIES.len()];

/// In order: each activity, its key in JSON, its column's heading, and its words in a sentence.
pub const ACTIVITIES: [(Activity, &str, &str, &str); 7] = {
    use Activity::*;
    [
        (Running, "running", "running", "running"),
        (Gc, "gc", "GC", "in GC"),
        (Native, "native", "no GVL", "computing without the GVL"),
        (CpuWait, "cpu_wait", "no CPU", "with the GVL but no CPU"),
        (GvlWait, "gvl_wait", "GVL wait", "waiting for the GVL"),
        (Blocked, "blocked", "blocked", "blocked"),
        (Idle, "idle", "idle", "idle"),
    ]
};

impl Activity {
    pub fn of(state: State, is_idle: bool) -> Self {
        match state {
            State::Running => Self::Running,
            State::Gc => Self::Gc,
            State::Native => Self::Native,
            State::GvlWait => Self::GvlWait,
            State::Blocked if is_idle => Self::Idle,
            State::Blocked => Self::Blocked,
        }
    }
}

fn add(times: &mut Times, item: &Item) {
    times[Activity::CpuWait as usize] += item.cpu_wait.max(0.0);
    times[Activity::of(item.state, item.is_idle) as usize] +=
        (item.tally.amount - item.cpu_wait).max(0.0);
}

pub fn by_activity(items: &[Item]) -> Times {
    let mut times = Times::default();
    items.iter().for_each(|item| add(&mut times, item));
    times
}

/// All the time that wasn't idle.
pub fn busy(times: &Times) -> f64 {
    times[..Activity::Idle as usize].iter().sum()
}

/// A row is its times and its name. Only the activities that `is_shown` accepts get a column.
pub fn schema(
    key: &'static str,
    unit: Unit,
    is_shown: impl Fn(Activity) -> bool,
) -> Schema<'static, (Times, String)> {
    let mut schema = Schema::<(Times, String)>::new(key, key);
    for (activity, key, heading, _) in ACTIVITIES {
        schema = schema.column_if(is_shown(activity), key, heading, move |row| {
            Cell::Amount(row.0[activity as usize], unit)
        });
    }
    schema
}

pub fn subject((_, name): (Times, String)) -> Line {
    Line::about(Place::named(name, Origin::Profiler))
}

pub fn labels(all: &Selection, limits: Limits) -> Table {
    let mut sums = BTreeMap::<_, Times>::new();
    for item in &all.items {
        add(sums.entry(item.labels).or_default(), item);
    }
    sums.remove(&LabelsId::default());
    let row = |(id, times)| (times, all.profile.labels.describe(id));
    table("labels", all, sums.into_iter().map(row).collect(), limits)
}

/// Every item must have its thread.
pub fn threads(all: &Selection, limits: Limits) -> Table {
    let has_processes = all.profile.process_count() > 1;
    let processes = ProcessNames::of(all.profile);
    let mut sums = BTreeMap::<_, Times>::new();
    for item in &all.items {
        add(sums.entry(item.thread).or_default(), item);
    }
    let rows = sums.into_iter().map(|(index, times)| {
        let thread = &all.profile.threads[index as usize];
        let mut name = thread.identity.name.clone();
        name.extend(has_processes.then(|| format!(" [{}]", processes.get(thread.process()))));
        (times, name)
    });
    table(THREADS, all, rows.collect(), limits)
}

/// The busiest rows come first. Those past the limit share a line.
fn table(
    key: &'static str,
    all: &Selection,
    mut rows: Vec<(Times, String)>,
    limits: Limits,
) -> Table {
    sort::descending(&mut rows, |row| busy(&row.0));
    if rows.len() > limits.rows.saturating_add(1) {
        let rest = rows.split_off(limits.rows);
        let sums = std::array::from_fn(|index| rest.iter().map(|row| row.0[index]).sum());
        rows.push((sums, format!("({} more)", rest.len())));
    }
    let lacks_cpu = rows.iter().any(|(times, _)| {
        times[Activity::CpuWait as usize] > LEAST_CPU_WAIT * times[Activity::Running as usize]
    });
    let is_shown = |activity| activity != Activity::CpuWait || lacks_cpu || limits.is_verbatim;
    schema(key, all.unit, is_shown).table(rows, subject)
}
