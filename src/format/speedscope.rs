//! Reads speedscope's own JSON. Each of a file's profiles becomes a thread.

use super::import::{self, Callee, Import, Position};
use super::json;
use super::list::List;
use super::reading::{ReadError, row};
use crate::profile::{Meta, Mode, Profile};
use crate::{MILLISECOND, memory};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Document {
    shared: Shared,
    profiles: List<Entry>,
    active_profile_index: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Shared {
    frames: List<Frame>,
}

#[derive(Deserialize)]
struct Frame {
    name: String,
    file: Option<String>,
    line: Option<i32>,
}

/// It has either samples and weights, or events.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    name: String,
    unit: String,
    start_value: f64,
    end_value: f64,
    samples: List<List<u32>>,
    weights: List<f64>,
    events: List<Event>,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: EventKind,
    at: f64,
    frame: u32,
}

#[derive(Deserialize)]
enum EventKind {
    #[serde(rename = "O")]
    Open,
    #[serde(rename = "C")]
    Close,
}

struct Reader {
    import: Import,
    /// Each frame's function and line.
    frames: Vec<(Callee, i32)>,
}

pub fn read(text: &str) -> Result<Profile, ReadError> {
    let file: Document = json::parse(text)?;
    let active = file.active_profile_index.unwrap_or(0);
    let unit = &*row(&file.profiles, active, "profile")?.unit;
    let is_timed = import::nanoseconds_in(unit).is_some();
    let entries = file.profiles.iter().filter(|entry| {
        entry.unit == unit || (is_timed && import::nanoseconds_in(&entry.unit).is_some())
    });
    let counts = entries.clone().filter(|_| !is_timed).flat_map(|entry| {
        let ends = entry.events.iter().map(|event| event.at);
        entry.weights.iter().copied().chain(ends)
    });
    let scale = import::whole_scale(counts);

    let mut import = Import::default();
    let frames = memory::collect(file.shared.frames.iter().map(|frame| {
        let path = frame.file.as_deref().unwrap_or_default();
        (import.callee(&frame.name, path, 0), frame.line.unwrap_or(0))
    }));
    let mut reader = Reader { import, frames };
    let starts = entries
        .clone()
        .map(|entry| entry.start_value * entry.factor(scale));
    let origin = starts.fold(f64::INFINITY, f64::min);
    for entry in entries.clone() {
        let factor = entry.factor(scale);
        let whole = |value: f64| (value * factor - origin).round() as u64;
        reader.import.begin_thread(&entry.name);
        reader.add_samples(entry, whole)?;
        reader.add_events(entry, whole)?;
    }

    let mut import = reader.import;
    let left_out = file.profiles.len() - entries.count();
    let caveats = [
        is_timed.then(|| Meta::NO_STATES.into()),
        is_timed.then(|| Meta::NO_INTERVAL.into()),
        (unit == "bytes").then(|| "a sample is one of the file's bytes".into()),
        import::scale_caveat(scale),
        (left_out > 0)
            .then(|| format!("left out, for having another unit: {left_out} of its profiles")),
    ];
    import.caveats.extend(caveats.into_iter().flatten());
    Ok(match is_timed {
        true => import.into_timed(),
        false => import.into_counted(Mode::Custom, MILLISECOND, false),
    })
}

impl Entry {
    /// What makes a value nanoseconds, or else a whole count.
    fn factor(&self, scale: u64) -> f64 {
        import::nanoseconds_in(&self.unit).unwrap_or(scale) as f64
    }
}

impl Reader {
    fn call(&mut self, from: Position, frame: u32) -> Result<Position, ReadError> {
        let &(callee, line) = row(&self.frames, frame, "frame")?;
        Ok(self.import.call(from, callee, line))
    }

    fn add_samples(&mut self, entry: &Entry, whole: impl Fn(f64) -> u64) -> Result<(), ReadError> {
        let (samples, weights) = (entry.samples.len(), entry.weights.len());
        if samples != weights {
            return Err(ReadError::Inconsistent(format!(
                "a profile has {samples} samples and {weights} weights"
            )));
        }
        if entry.weights.iter().any(|&weight| weight < 0.0) {
            return Err(ReadError::Inconsistent("a weight is negative".into()));
        }
        let mut value = entry.start_value;
        for (frames, weight) in entry.samples.iter().zip(entry.weights.iter()) {
            let at = (frames.iter()).try_fold(Position::ROOT, |at, &it| self.call(at, it))?;
            let start = whole(value);
            value += weight;
            (self.import).sample(at, whole(value) - start, whole(value));
        }
        Ok(())
    }

    /// The time between two events goes to the frames that were open, as does the rest at the end.
    fn add_events(&mut self, entry: &Entry, whole: impl Fn(f64) -> u64) -> Result<(), ReadError> {
        let (mut open, mut last) = (Vec::<(u32, Position)>::new(), 0);
        for (index, event) in entry.events.iter().enumerate() {
            let fault = |what| ReadError::Inconsistent(format!("event {index} {what}"));
            let now = whole(event.at);
            let length =
                (now.checked_sub(last)).ok_or_else(|| fault("is before the one before"))?;
            let top = open.last().copied();
            if let Some((_, at)) = top {
                self.import.sample(at, length, now);
            }
            match event.kind {
                EventKind::Open => {
                    let at = self.call(top.map_or(Position::ROOT, |it| it.1), event.frame)?;
                    memory::push(&mut open, (event.frame, at));
                }
                EventKind::Close if top.is_some_and(|it| it.0 == event.frame) => drop(open.pop()),
                EventKind::Close => return Err(fault("closes a frame that isn't the last opened")),
            }
            last = now;
        }
        if let Some(&(_, at)) = open.last() {
            let end = whole(entry.end_value);
            self.import.sample(at, end.saturating_sub(last), end);
        }
        Ok(())
    }
}
