//! A page's data as its script gets it: the plain fields, and the packed columns.

use super::columns::{Columns, Packed};
use super::part::has_timeline;
use super::requests::Route;
use super::tree::{Places, Tree};
use crate::analysis::{Selection, Unit};
use crate::os::local_time;
use crate::profile::{Meta, Mode, ProcessNames, Profile};
use crate::report::{printable, summary};
use crate::{Nanos, memory};
use serde::Serialize;
use std::io;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Data {
    pub mode: Mode,
    pub unit: Option<Unit>,
    /// The objects' unit, if there are any objects.
    pub object_unit: Option<Unit>,
    pub schema: serde_json::Value,
    /// The nanoseconds that a sample's weight of one stands for, and the time between samples.
    pub interval: Nanos,
    pub period: Nanos,
    /// Zero if the profile has no timeline.
    pub duration: Nanos,
    /// The nanoseconds in a step of a coarsened profile, or zero.
    pub step: i64,
    pub is_blame_estimated: bool,
    /// If the profile is of a single request, its name and any id.
    pub own_request: Option<[String; 2]>,
    /// The flags that made the profile out of a larger one.
    pub flags: Vec<(&'static str, String)>,
    /// The start in nanoseconds since the Unix epoch, which is too many for a number in a script.
    pub unix_start: String,
    /// Whether running is told from waiting.
    pub has_states: bool,
    pub objects: Objects,
    /// The start, in milliseconds on the clock of the machine that wrote the page.
    pub local_start: Option<f64>,
    /// A name, a process's id and a native id.
    pub threads: Vec<(String, String, u64)>,
    pub labels: Vec<Vec<[String; 2]>>,
    /// The places for weight that is in no line of code, and in none of the application.
    pub outside: [i64; 2],
    pub class_count: usize,
    /// By process: its id, and each reading's time and bytes.
    pub rss: Vec<(String, Vec<[f64; 2]>)>,
    /// Each part of RSS at the end, and its bytes.
    pub memory: Vec<(&'static str, u64)>,
    /// In a comparison, the keys of the states that were compared.
    pub scopes: Vec<&'static str>,
    pub routes: Vec<Route>,
    strings: Vec<String>,
    columns: Option<Packed>,
}

/// What the summary says of the objects, beside their figures.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Objects {
    /// The fact's key and label.
    fact: [&'static str; 2],
    estimation: Vec<String>,
    has_margin: bool,
    /// None unless they were sampled in bursts.
    bursts: Option<usize>,
}

impl Objects {
    pub fn describing(objects: &Selection, bursts: usize) -> Self {
        let (fact, meta) = (summary::objects(objects), &objects.profile.meta);
        Self {
            fact: [fact.key, fact.label],
            estimation: summary::estimation(objects),
            has_margin: summary::has_margin(meta),
            bursts: meta.has_bursts.then_some(bursts),
        }
    }
}

impl Data {
    pub fn describing(profile: &Profile, processes: &ProcessNames) -> Self {
        let meta = &profile.meta;
        let text = |text: &String| String::from(printable(text));
        let threads = profile.threads.iter();
        let sets = profile.labels.all().iter();
        Self {
            mode: meta.mode,
            unit: match meta.mode {
                Mode::Wall | Mode::Cpu => Some(Unit::Seconds),
                // A pprof file's allocated bytes.
                Mode::Custom if profile.has_objects() => None,
                Mode::Custom => Some(Unit::Samples),
                Mode::Retained | Mode::Heap | Mode::Malloc => None,
            },
            flags: meta.flags.clone(),
            unix_start: meta.unix_started_at.to_string(),
            has_states: !meta.has_caveat(Meta::NO_STATES),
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
            labels: memory::collect(sets.map(|set| {
                Vec::from_iter(set.iter().map(|(name, value)| [name, value].map(text)))
            })),
            memory: Vec::from_iter(
                (meta.memory.iter().flat_map(|it| it.parts()))
                    .map(|(_, what, bytes)| (what, bytes)),
            ),
            ..Self::default()
        }
    }

    pub fn finish(mut self, places: Places, tree: &Tree, mut columns: Columns) -> io::Result<Self> {
        tree.write(&mut columns);
        places.write(&mut columns);
        self.strings = memory::collect(places.strings);
        self.columns = Some(columns.pack()?);
        Ok(self)
    }
}
