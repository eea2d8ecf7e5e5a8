//! What a page's script sums and draws. `script/data.js` reads it.
//!
//! Every name, and every rule that gives a stack its row, is worked out here. The script only picks
//! entries and adds them up, so that its figures are the terminal's.

mod columns;
mod comparison;
mod event_table;
mod markers;
mod requests;
mod samples;
mod schema;
mod tree;
mod waits;

pub use comparison::of_comparisons;
pub use schema::SCOPES;

use crate::analysis::{Filter, Grouping, Selection, Unit};
use crate::os::local_time;
use crate::profile::{Datum, Mode, ProcessNames, Profile};
use crate::report::attribution::Attribution;
use crate::report::printable;
use crate::{MILLISECOND, Nanos, memory};
use columns::{Columns, Packed};
use event_table::{Coarsen, Kept};
use serde::Serialize;
use std::io;
use tree::{Places, Tree};

/// How many samples' worth of entries keep a page under 5 MB, and the least that a large tree
/// leaves.
const MOST_ENTRIES: usize = 300_000;
const LEAST_ENTRIES: usize = 60_000;
/// This many nodes take the room of one entry.
const NODES_AN_ENTRY: usize = 4;
/// Coarsening begins with no more steps than this.
const MOST_STEPS: u64 = 4096;
/// Where most stacks differ, a longer step saves little. The page may grow to keep this many steps.
const FEW_STEPS: u64 = 64;
/// The most readings in a track of RSS.
const MOST_READINGS: usize = 2000;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Data {
    mode: Mode,
    unit: Option<Unit>,
    /// The objects' unit, if there are any objects.
    object_unit: Option<Unit>,
    schema: serde_json::Value,
    /// The nanoseconds that a sample's weight of one stands for, and the time between samples.
    interval: Nanos,
    period: Nanos,
    /// Zero if the profile has no timeline.
    duration: Nanos,
    /// The nanoseconds in a step of a coarsened profile, or zero.
    step: i64,
    is_blame_estimated: bool,
    pub is_of_request: bool,
    /// The start, in milliseconds on the clock of the machine that wrote the page.
    local_start: Option<f64>,
    /// A name, a process's id and a native id.
    threads: Vec<(String, String, u64)>,
    labels: Vec<Vec<[String; 2]>>,
    /// The places for weight that is in no line of code, and in none of the application.
    outside: [i64; 2],
    class_count: usize,
    /// By process: its id, and each reading's time and bytes.
    rss: Vec<(String, Vec<[f64; 2]>)>,
    /// Each part of RSS at the end, and its bytes.
    memory: Vec<(&'static str, u64)>,
    /// In a comparison, the keys of the states that were compared.
    scopes: Vec<&'static str>,
    routes: Vec<requests::Route>,
    strings: Vec<String>,
    columns: Option<Packed>,
}

/// What the parts of a page's data add to as they go.
struct Builder<'a> {
    profile: &'a Profile,
    attribution: Attribution<'a>,
    places: Places,
    tree: Tree,
    columns: Columns,
}

impl Builder<'_> {
    /// Nanoseconds since the start, or zero without a timeline.
    fn time(&self, time: Nanos) -> i64 {
        match has_timeline(self.profile) {
            true => time.wrapping_sub(self.profile.meta.started_at) as i64,
            false => 0,
        }
    }
}

fn has_timeline(profile: &Profile) -> bool {
    profile.meta.mode.is_timed() && !profile.meta.lacks_times && profile.meta.duration() > 0
}

pub fn of_profile(profile: &Profile) -> io::Result<Data> {
    let mut builder = Builder {
        profile,
        attribution: Attribution::new(profile),
        places: Places::default(),
        tree: Tree::default(),
        columns: Columns::default(),
    };
    let objects = Selection::objects(profile, &Filter::default());
    let mut data = describe(profile, &objects);
    let mut samples = samples::of_time(&mut builder);
    let (mut allocations, class_count) = samples::of_objects(&mut builder, &objects);
    drop(objects);
    let (mut blame, is_blame_exact) = waits::blame(&mut builder);
    let [mut fibers, mut holders] = waits::sites(&mut builder);
    let mut markers = markers::all(&mut builder);

    let room = MOST_ENTRIES.saturating_sub(builder.tree.len() / NODES_AN_ENTRY);
    let room = room.max(LEAST_ENTRIES);
    let mut tables: Vec<&mut dyn Coarsen> = vec![
        &mut samples,
        &mut allocations,
        &mut blame,
        &mut fibers,
        &mut holders,
        &mut markers,
    ];
    let is_coarse = size_of_all(&tables) + requests::size(profile) > room;
    let (mut requests, kept) = requests::all(&mut builder, is_coarse.then_some(room / 4));
    tables.push(&mut requests);
    if data.duration == 0 {
        (tables.iter_mut()).for_each(|table| table.coarsen(1, &Kept::default()));
    } else if is_coarse {
        data.step = coarsen(&mut tables, data.duration, room, &kept);
    }

    data.routes = requests::routes(&builder);
    let Builder {
        mut places,
        tree,
        mut columns,
        ..
    } = builder;
    tables.iter().for_each(|table| table.write(&mut columns));
    data.outside = [Grouping::Line, Grouping::App].map(|it| places.optional(it.outside()));
    (data.class_count, data.is_blame_estimated) = (class_count, !is_blame_exact);
    data.finish(places, &tree, columns)
}

fn size_of_all(tables: &[&mut dyn Coarsen]) -> usize {
    tables.iter().map(|table| table.size()).sum()
}

/// Doubles the step until the tables fit, or one step covers the profile. Returns the step.
fn coarsen(tables: &mut [&mut dyn Coarsen], duration: Nanos, room: usize, kept: &Kept) -> i64 {
    let duration = duration.min(1 << 60);
    let mut step = MILLISECOND * (duration / MOST_STEPS / MILLISECOND).next_power_of_two();
    loop {
        (tables.iter_mut()).for_each(|table| table.coarsen(step as i64, kept));
        let room = if step * FEW_STEPS < duration {
            room
        } else {
            3 * room
        };
        if size_of_all(tables) <= room || step >= duration {
            return step as i64;
        }
        step *= 2;
    }
}

fn describe(profile: &Profile, objects: &Selection) -> Data {
    let meta = &profile.meta;
    let text = |text: &String| String::from(printable(text));
    let (threads, processes) = (profile.threads.iter(), ProcessNames::of(profile));
    let sets = profile.labels.all().iter();
    Data {
        schema: schema::describe(objects),
        mode: meta.mode,
        unit: match meta.mode {
            Mode::Wall | Mode::Cpu => Some(Unit::Seconds),
            Mode::Custom => Some(Unit::Samples),
            Mode::Retained | Mode::Heap => None,
        },
        object_unit: (profile.has_objects() || meta.mode.is_of_memory()).then_some(objects.unit),
        interval: meta.interval,
        period: meta.period,
        duration: if has_timeline(profile) {
            meta.duration()
        } else {
            0
        },
        local_start: (meta.unix_started_at > 0).then(|| {
            let offset = local_time::offset(meta.unix_started_at);
            meta.unix_started_at as f64 / 1e6 + 1e3 * offset as f64
        }),
        threads: memory::collect(
            threads.map(|it| (text(&it.identity.name), processes.get(it.process()), it.tid)),
        ),
        labels: memory::collect(
            sets.map(|set| Vec::from_iter(set.iter().map(|(name, value)| [name, value].map(text)))),
        ),
        rss: rss(profile, &processes),
        memory: Vec::from_iter(
            (meta.memory.iter().flat_map(|it| it.parts())).map(|(_, what, bytes)| (what, bytes)),
        ),
        ..Data::default()
    }
}

/// From the `memory_usage` hook, whose counts are changes.
fn rss(profile: &Profile, processes: &ProcessNames) -> Vec<(String, Vec<[f64; 2]>)> {
    let is_rss = |track: &Datum| track.get("name").and_then(Datum::as_str) == Some("memory");
    let counters = profile.meta.counters.iter().filter(|it| is_rss(&it.track));
    let stride = |length: usize| {
        (length * counters.clone().count())
            .div_ceil(MOST_READINGS)
            .max(1)
    };
    memory::collect(counters.clone().filter_map(|counter| {
        let (samples, mut bytes) = (counter.track.get("samples")?, 0.0);
        let (times, changes) = (samples.list("time"), samples.list("count"));
        let readings = times.iter().zip(changes).filter_map(|(time, change)| {
            bytes += change.as_f64()?;
            Some([(time.as_f64()? * 1e6).round(), bytes])
        });
        Some((
            processes.get(counter.process),
            memory::collect(readings.step_by(stride(times.len()))),
        ))
    }))
}

impl Data {
    fn finish(mut self, places: Places, tree: &Tree, mut columns: Columns) -> io::Result<Self> {
        tree.write(&mut columns);
        places.write(&mut columns);
        self.strings = memory::collect(places.strings);
        self.columns = Some(columns.pack()?);
        Ok(self)
    }
}
