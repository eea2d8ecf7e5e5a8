//! Reads StackProf's results, as JSON or as a Marshal dump.

mod marshal;
mod tick;

use super::import::{Callee, Import, Position};
use super::json;
use super::list::{Entries, List};
use super::reading::ReadError;
use crate::memory::{self, Grow};
use crate::profile::{Annotations, Datum, Meta, Mode, Profile};
use crate::stack_table::Placeholder;
use crate::{MILLISECOND, Nanos};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Deserialize;
use std::hash::BuildHasher;

const NO_STACKS: &str = "StackProf ran without `raw: true`, so self figures are exact, but a stack \
    goes up only as far as its callers are certain, and totals may be too low";

/// How far up a stack is followed in a file without stacks.
const MOST_CALLERS: usize = 64;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    mode: String,
    /// Microseconds, or allocations.
    interval: Option<f64>,
    samples: u64,
    missed_samples: f64,
    metadata: Datum,
    frames: Option<Entries<Key, Frame>>,
    /// For each run of one stack: its depth, its frames from the root, and how many samples it has.
    raw: List<u64>,
    /// The same, with lines for frames.
    raw_lines: List<i64>,
    /// Microseconds.
    raw_sample_timestamps: List<u64>,
    raw_timestamp_deltas: List<i64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Frame {
    name: String,
    file: Option<String>,
    line: Option<i32>,
    /// Those in which it is the leaf.
    samples: u64,
    total_samples: u64,
    /// Its callees, and how often it was seen calling each.
    edges: Entries<Key, u64>,
    /// The samples in each line, and then those in which it is the leaf.
    lines: Entries<Key, Datum>,
}

/// A frame's id or a line. JSON spells it as text, and merged results use digests.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Datum")]
struct Key(u64);

impl From<Datum> for Key {
    fn from(key: Datum) -> Self {
        let text = key.to_text();
        Self(
            text.parse()
                .unwrap_or_else(|_| FxBuildHasher.hash_one(&text)),
        )
    }
}

pub fn is_dump(bytes: &[u8]) -> bool {
    bytes.starts_with(marshal::SIGNATURE)
}

pub fn read_dump(bytes: &[u8]) -> Result<(Profile, Annotations), ReadError> {
    convert(marshal::parse(bytes)?)
}

pub fn read_json(text: &str) -> Result<(Profile, Annotations), ReadError> {
    convert(json::parse(text)?)
}

/// The file as StackProf's own Hash. In JSON, a key of digits stands for a number.
pub fn data(bytes: &[u8]) -> Result<Datum, ReadError> {
    if is_dump(bytes) {
        return marshal::parse(bytes);
    }
    let mut data = json::parse(&String::from_utf8_lossy(bytes))?;
    number_keys(&mut data);
    Ok(data)
}

fn number_keys(data: &mut Datum) {
    let Datum::Map(entries) = data else {
        return;
    };
    for (key, value) in entries {
        if let Some(number) = key.as_str().and_then(|it| it.parse::<u64>().ok()) {
            *key = number.into();
        }
        number_keys(value);
    }
}

fn convert(file: Document) -> Result<(Profile, Annotations), ReadError> {
    let Some(Entries(frames)) = file.frames.as_ref().filter(|_| !file.mode.is_empty()) else {
        return Err(ReadError::Foreign(
            "it lacks the mode and the frames of StackProf's".into(),
        ));
    };
    let mut reader = Reader::new(frames);
    // It keeps a fraction that it was given, but doesn't use it.
    let whole = file.interval.map(|it| it as u64).filter(|&it| it > 0);
    let (mode, interval) = match (&*file.mode, whole.map(|it| it.saturating_mul(1000))) {
        ("wall", Some(interval)) => (Mode::Wall, interval),
        ("cpu", Some(stated)) => {
            let (interval, caveat) = tick::interval(stated, &file.raw_timestamp_deltas);
            reader.import.caveats.extend(caveat);
            (Mode::Cpu, interval)
        }
        _ => (Mode::Custom, MILLISECOND),
    };
    let has_stacks = !file.raw.is_empty();
    match has_stacks {
        true => reader.add_raw(&file, interval)?,
        false => reader.add_aggregated(frames),
    }

    let missed = file.missed_samples / (file.missed_samples + file.samples as f64);
    let caveats = [
        (!has_stacks && !frames.is_empty()).then(|| NO_STACKS.into()),
        (mode == Mode::Wall).then(|| Meta::NO_STATES.into()),
        (file.mode == "object")
            .then(|| format!("a sample is an allocation, of 1 in {}", whole.unwrap_or(1))),
        (mode.is_timed() && missed >= 0.01).then(|| {
            format!(
                "StackProf missed {:.0}% of its samples, whose time isn't here",
                100.0 * missed
            )
        }),
    ];
    reader.import.caveats.extend(caveats.into_iter().flatten());
    let has_times = has_stacks && !file.raw_sample_timestamps.is_empty();
    let annotations = Annotations {
        metadata: file.metadata,
        ..Annotations::default()
    };
    Ok((
        reader.import.into_counted(mode, interval, has_times),
        annotations,
    ))
}

struct Reader {
    import: Import,
    callees: FxHashMap<Key, Callee>,
}

impl Reader {
    fn new(frames: &[(Key, Frame)]) -> Self {
        let (mut import, mut callees) = (Import::default(), FxHashMap::default());
        import.begin_thread("main");
        callees.make_room(frames.len());
        callees.extend(frames.iter().map(|(id, frame)| {
            let path = frame.file.as_deref().unwrap_or_default();
            (
                *id,
                import.callee(&frame.name, path, frame.line.unwrap_or(0)),
            )
        }));
        Self { import, callees }
    }

    fn add_raw(&mut self, file: &Document, interval: Nanos) -> Result<(), ReadError> {
        let times = &file.raw_sample_timestamps;
        let (mut start, mut taken, mut end) = (0, 0usize, 0);
        while let Some(&depth) = file.raw.get(start) {
            let last = (start + 1).saturating_add(depth as usize);
            let Some(&count) = file.raw.get(last) else {
                return Err(ReadError::Inconsistent(
                    "its raw samples end inside a stack".into(),
                ));
            };
            let mut at = Position::ROOT;
            for index in start + 1..last {
                let id = file.raw[index];
                let missing = || ReadError::Inconsistent(format!("there is no frame {id}"));
                let callee = *self.callees.get(&Key(id)).ok_or_else(missing)?;
                let line = file.raw_lines.get(index).map_or(0, |&line| line as i32);
                at = self.import.call(at, callee, line);
            }
            taken = taken.saturating_add(count as usize);
            if let Some(time) = times.get(taken.saturating_sub(1)) {
                let since_first = time.saturating_sub(times[0]).saturating_mul(1000);
                end = since_first.saturating_add(interval).max(end);
            }
            self.import.sample(at, count, end);
            start = last + 1;
        }
        Ok(())
    }

    /// Each leaf gets the callers that every one of its samples must have had.
    fn add_aggregated(&mut self, frames: &[(Key, Frame)]) {
        let mut calls = FxHashMap::<Key, Vec<(Key, u64)>>::default();
        for (caller, frame) in frames {
            for &(callee, count) in &frame.edges.0 {
                calls.make_room(1);
                memory::push(calls.entry(callee).or_default(), (*caller, count));
            }
        }
        let mut only_callers = FxHashMap::default();
        only_callers.make_room(frames.len());
        only_callers.extend(
            frames
                .iter()
                .filter_map(|(id, frame)| match **calls.get(id)? {
                    [(caller, count)] if count == frame.total_samples => Some((*id, caller)),
                    _ => None,
                }),
        );

        let unknown = self.import.callee(Placeholder::Truncated.name(), "", 0);
        for (id, frame) in frames.iter().filter(|(_, frame)| frame.samples > 0) {
            let path = std::iter::successors(Some(*id), |id| only_callers.get(id).copied());
            let path = Vec::from_iter(path.take(MOST_CALLERS));
            let mut caller = Position::ROOT;
            if path.last().is_some_and(|top| calls.contains_key(top)) {
                caller = self.import.call(caller, unknown, 0);
            }
            for id in path[1..].iter().rev() {
                caller = self.import.call(caller, self.callees[id], 0);
            }
            let mut left = frame.samples;
            let lines = frame
                .lines
                .0
                .iter()
                .map(|(line, counts)| (line.0 as i32, own_samples(counts)));
            for (line, count) in lines.chain([(0, u64::MAX)]).filter(|it| it.1 > 0) {
                let at = self.import.call(caller, self.callees[id], line);
                self.import.sample(at, count.min(left), 0);
                left = left.saturating_sub(count);
            }
        }
    }
}

/// The first releases have only this number for a line.
fn own_samples(counts: &Datum) -> u64 {
    match counts {
        Datum::List(pair) => pair.last().and_then(Datum::as_u64),
        count => count.as_u64(),
    }
    .unwrap_or(0)
}
