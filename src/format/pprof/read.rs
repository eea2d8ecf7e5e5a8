//! Reads pprof, from any tool. Of a file's sample types, it takes one and its objects.

use super::columns::{self, Columns, SampleType};
use super::decode::decode;
use super::labels::{
    CLASS, OWN_LABELS, PROCESS, PROCESS_ID, STATE, THREAD, THREAD_ID, USER_PREFIX,
};
use super::messages::{self, Label};
use crate::format::import::nanoseconds_in;
use crate::format::reading::{self, ReadError, row, try_collect};
use crate::memory::{self, Grow};
use crate::profile::{
    Allocation, Identity, LabelSets, LabelsId, Meta, Profile, Sample, State, Thread, gcd,
};
use crate::rows::Rows;
use crate::stack_table::{Frame, Func, Interner, Placeholder, StackId};
use crate::{MILLISECOND, Nanos};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Limits on a sample's labels, since a small file can repeat one long string any number of times.
const MOST_LABELS: usize = 64;
const LONGEST_LABEL: usize = 1024;

/// In nanoseconds. Some tools state a period of 1 to say that they have none.
const SHORTEST_PERIOD: Nanos = 1000;

struct Reader {
    strings: Vec<Arc<str>>,
    stacks: Interner,
    sets: LabelSets,
    /// By id, innermost first.
    locations: FxHashMap<u64, Vec<Frame>>,
    /// The most frames that all stacks may have. Inlining can make them far more than the file's
    /// bytes.
    limit: u64,
    frame_count: u64,
}

pub fn read(bytes: &[u8], limit: u64, sample_type: Option<&str>) -> Result<Profile, ReadError> {
    let file = decode(bytes)?;
    let decoded = |text: &Vec<u8>| {
        // An invalid byte takes three, and the text is copied once more.
        memory::require(6 * text.len());
        String::from_utf8_lossy(text).into()
    };
    let strings = memory::collect(file.strings.iter().map(decoded));
    let mut reader = Reader {
        strings,
        stacks: Interner::default(),
        sets: LabelSets::default(),
        locations: FxHashMap::default(),
        limit,
        frame_count: 0,
    };
    reader.read_locations(&file)?;
    let types = reader.sample_types(&file)?;
    let default = reader.string(file.default_sample_type)?;
    let columns = columns::choose(&types, &default, sample_type)?;

    let (mut keys, mut threads) = (Rows::default(), Vec::new());
    for sample in &file.samples {
        let key = reader.thread_of(&sample.labels)?;
        let index = keys.index(key.clone()) as usize;
        if index == threads.len() {
            let identity = Identity {
                object_id: index as u64,
                name: key.0.to_string(),
                is_main: index == 0,
            };
            memory::push(
                &mut threads,
                Thread {
                    identity,
                    pid: key.2 as u32,
                    process_id: key.3 as u64,
                    is_start: index == 0,
                    ..Thread::only("")
                },
            );
        }
        reader.add(sample, &columns, &mut threads[index])?;
    }
    if threads.is_empty() {
        threads.push(Thread::only("all threads"));
    }
    let meta = Meta {
        mode: columns.mode,
        stopped_at: file.duration_nanos.max(0) as Nanos,
        unix_started_at: file.time_nanos.max(0) as Nanos,
        lacks_times: true,
        caveats: columns
            .caveats(&types)
            .chain(reader.sets.caveat())
            .collect(),
        ..Meta::default()
    };
    let mut profile = Profile {
        meta,
        stacks: reader.stacks.table().clone(),
        threads,
        labels: std::mem::take(&mut reader.sets).into(),
        ..Profile::default()
    };
    let period_unit = file
        .period_type
        .map(|kind| reader.string(kind.unit))
        .transpose()?;
    let period = period_unit
        .and_then(|unit| nanoseconds_in(&unit))
        .unwrap_or(0)
        .saturating_mul(file.period.max(0) as u64);
    assign_times_and_weights(&mut profile, period);
    if let Some(column) = columns.count {
        let counts = file
            .samples
            .iter()
            .map(|it| it.values[column].max(0) as u64);
        profile.counts.collected = counts.fold(0, u64::saturating_add);
    }
    Ok(profile)
}

/// Turns nanoseconds into weights, and puts each thread's samples end to end. If the file states no
/// period, a record's usual length stands for it, and the number of samples is unknown.
fn assign_times_and_weights(profile: &mut Profile, period: Nanos) {
    let is_timed = profile.meta.mode.is_timed();
    let has_period = is_timed && period >= SHORTEST_PERIOD;
    let mut lengths = memory::collect(profile.samples().map(|sample| sample.weight));
    let common = lengths.iter().copied().fold(period, gcd);
    let interval = if is_timed { common.max(1) } else { MILLISECOND };
    profile.meta.interval = interval;
    profile.meta.period = match lengths.len() {
        _ if has_period => period,
        count @ 1.. if is_timed => *lengths.select_nth_unstable(count / 2).1,
        _ => interval,
    };
    if is_timed && !has_period {
        profile.meta.caveats.push(Meta::NO_INTERVAL.into());
    }
    let lacks_duration = profile.meta.stopped_at == 0;
    for thread in &mut profile.threads {
        let mut time: Nanos = 0;
        for sample in &mut thread.samples {
            sample.time = time;
            time = time.saturating_add(if is_timed { sample.weight } else { MILLISECOND });
            let ticks = if has_period {
                sample.weight / profile.meta.period
            } else {
                0
            };
            profile.counts.collected = profile.counts.collected.saturating_add(ticks);
            sample.weight /= if is_timed { interval } else { 1 };
        }
        if lacks_duration && is_timed {
            profile.meta.stopped_at = profile.meta.stopped_at.max(time);
        }
    }
}

impl Reader {
    fn string(&self, index: i64) -> Result<Arc<str>, ReadError> {
        row(&self.strings, index, "string").cloned()
    }

    fn read_locations(&mut self, file: &messages::Profile) -> Result<(), ReadError> {
        let mut funcs = FxHashMap::default();
        for function in &file.functions {
            let name = self.string(if function.name == 0 {
                function.system_name
            } else {
                function.name
            })?;
            let (path, first_line) = (self.string(function.filename)?, function.start_line as i32);
            let func = reading::func(&name, &path, first_line);
            funcs.make_room(1);
            funcs.insert(function.id, self.stacks.func_for_name(&func));
        }
        for location in &file.locations {
            let frame = |line: &messages::Line| match funcs.get(&line.function_id) {
                Some(&func) => Ok(Frame {
                    func,
                    line: line.line as i32,
                }),
                None => Err(ReadError::Inconsistent(format!(
                    "there is no function {}",
                    line.function_id
                ))),
            };
            let mut frames = try_collect(location.lines.iter().map(frame))?;
            if frames.is_empty() {
                let func = Func {
                    name: format!("{:#x}", location.address).into(),
                    ..Func::default()
                };
                frames.push(Frame {
                    func: self.stacks.func_for_name(&func),
                    line: 0,
                });
            }
            self.locations.make_room(1);
            self.locations.insert(location.id, frames);
        }
        Ok(())
    }

    fn sample_types(&self, file: &messages::Profile) -> Result<Vec<SampleType>, ReadError> {
        let mut types = try_collect(file.sample_types.iter().map(|kind| {
            Ok(SampleType {
                name: self.string(kind.name)?,
                unit: self.string(kind.unit)?,
                has_data: false,
            })
        }))?;
        for sample in &file.samples {
            if sample.values.len() != types.len() {
                return Err(ReadError::Inconsistent(format!(
                    "a sample has {} values for {} types",
                    sample.values.len(),
                    types.len()
                )));
            }
            (types.iter_mut().zip(&sample.values))
                .for_each(|(it, &value)| it.has_data |= value != 0);
        }
        Ok(types)
    }

    fn label<'a>(&self, labels: &'a [Label], keys: &[&str]) -> Option<&'a Label> {
        labels.iter().find(|label| {
            self.string(label.key)
                .is_ok_and(|key| keys.contains(&&*key))
        })
    }

    /// The labels that have text values, other than our own.
    fn user_labels(&mut self, labels: &[Label]) -> Result<LabelsId, ReadError> {
        let mut set = Vec::new();
        for label in labels
            .iter()
            .filter(|label| label.text != 0)
            .take(MOST_LABELS)
        {
            let (key, value) = (self.string(label.key)?, self.string(label.text)?);
            let name = key
                .strip_prefix(USER_PREFIX)
                .filter(|name| OWN_LABELS.contains(name))
                .unwrap_or(&key);
            if !OWN_LABELS.contains(&&*key) {
                set.push(
                    [name, &value]
                        .map(|text| text.chars().take(LONGEST_LABEL).collect())
                        .into(),
                );
            }
        }
        Ok(self.sets.id(set))
    }

    /// Its name, id and process.
    fn thread_of(&self, labels: &[Label]) -> Result<(Arc<str>, i64, i64, i64), ReadError> {
        let name = self
            .label(labels, &[THREAD, "thread name", "thread_name"])
            .map(|label| self.string(label.text));
        let number = |key| self.label(labels, &[key]).map_or(0, |label| label.number);
        let unnamed = || match number(THREAD_ID) {
            0 => "all threads".into(),
            id => format!("thread {id}").into(),
        };
        Ok((
            name.transpose()?.unwrap_or_else(unnamed),
            number(THREAD_ID),
            number(PROCESS),
            number(PROCESS_ID),
        ))
    }

    fn add(
        &mut self,
        sample: &messages::Sample,
        columns: &Columns,
        thread: &mut Thread,
    ) -> Result<(), ReadError> {
        let value = |column: Option<usize>| {
            let value = column.map_or(0, |column| sample.values[column]);
            u64::try_from(value).map_err(|_| {
                ReadError::Foreign("it has negative values, so it is a comparison".into())
            })
        };
        let weight = value(Some(columns.weight))?.saturating_mul(columns.factor);
        let (objects, bytes) = (value(columns.objects)?, value(columns.bytes)?);
        let (stack, labels) = (
            self.stack(&sample.location_ids)?,
            self.user_labels(&sample.labels)?,
        );
        let text = |key| {
            self.label(&sample.labels, &[key])
                .map(|label| self.string(label.text))
                .transpose()
        };
        if weight > 0 {
            let name = text(STATE)?;
            let state = State::ALL
                .into_iter()
                .find(|state| Some(state.name()) == name.as_deref());
            memory::push(
                &mut thread.samples,
                Sample {
                    time: 0,
                    weight,
                    stack,
                    labels,
                    state: state.unwrap_or(State::Running),
                },
            );
        }
        if objects > 0 || bytes > 0 {
            let class = text(CLASS)?.unwrap_or_else(|| Allocation::UNKNOWN_CLASS.into());
            memory::push(
                &mut thread.allocations,
                Allocation {
                    time: 0,
                    stack,
                    class,
                    labels,
                    objects,
                    bytes,
                },
            );
        }
        Ok(())
    }

    fn stack(&mut self, location_ids: &[u64]) -> Result<StackId, ReadError> {
        let mut stack = None;
        for id in location_ids.iter().rev() {
            let frames = self
                .locations
                .get(id)
                .ok_or_else(|| ReadError::Inconsistent(format!("there is no location {id}")))?;
            self.frame_count += frames.len() as u64;
            if self.frame_count > self.limit {
                return Err(ReadError::TooLarge { limit: self.limit });
            }
            stack = frames.iter().rev().fold(stack, |parent, &frame| {
                Some(self.stacks.child(parent, frame))
            });
        }
        Ok(stack.unwrap_or_else(|| self.stacks.placeholder(Placeholder::NoFrames)))
    }
}
