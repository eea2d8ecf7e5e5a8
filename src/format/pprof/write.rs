//! Writes pprof, with Go's names for the sample types.

use super::messages::{self, Function, Label, Line, Location, Mapping, ValueType};
use super::{CLASS, OWN_LABELS, PROCESS, STATE, THREAD, THREAD_ID, USER_PREFIX};
use crate::profile::{Annotations, LabelsId, Mode, Profile, Thread};
use crate::rows::Rows;
use crate::stack_table::{Frame, FuncId, StackId};
use prost::Message;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};

const MAPPING: u64 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    File,
    /// For a profile of time or of objects, but not both. Threads, processes and classes aren't labels.
    Pyroscope,
}

/// Only what the samples use gets in. An id is an index plus one.
struct Tables<'a> {
    dialect: Dialect,
    profile: &'a Profile,
    strings: Rows<Cow<'a, str>>,
    frames: Rows<Frame>,
    width: usize,
}

pub fn write(profile: &Profile, annotations: &Annotations, out: &mut impl Write) -> io::Result<()> {
    write_as(Dialect::File, profile, annotations, out)
}

/// A message is its fields in any order, so the samples go out a thread at a time.
pub fn write_as(
    dialect: Dialect,
    profile: &Profile,
    annotations: &Annotations,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut types = sample_types(profile);
    let is_of_memory = dialect == Dialect::Pyroscope && profile.has_objects();
    if is_of_memory {
        types.drain(..types.len() - 2);
    }
    let mut tables = Tables {
        dialect,
        profile,
        strings: Rows::default(),
        frames: Rows::default(),
        width: types.len(),
    };
    tables.string("");
    let sample_types: Vec<_> = types
        .iter()
        .map(|&(name, unit)| ValueType {
            name: tables.string(name),
            unit: tables.string(unit),
        })
        .collect();
    let main_type = sample_types[usize::from(is_of_memory || profile.meta.mode == Mode::Retained)];
    // The server's name for a kind of profile has the period's type in it.
    let space = is_of_memory.then(|| ValueType {
        name: tables.string("space"),
        ..main_type
    });
    let mut emit = |part: messages::Profile| out.write_all(&part.encode_to_vec());

    let entries = annotations.metadata.entries().iter();
    let metadata = entries.map(|(key, value)| format!("{}: {}", key.to_text(), value.to_text()));
    let drops = profile
        .counts
        .dropped
        .iter()
        .map(|(reason, count)| format!("dropped ({}): {count}", reason.name()));
    let comments = metadata
        .chain(drops)
        .chain(profile.meta.caveats.iter().cloned());
    emit(messages::Profile {
        sample_types,
        time_nanos: profile.meta.unix_started_at as i64,
        duration_nanos: profile.meta.duration() as i64,
        period_type: space.or(Some(main_type)),
        period: if profile.meta.mode.is_timed() && !is_of_memory {
            profile.meta.period as i64
        } else {
            1
        },
        comments: comments.map(|comment| tables.string(comment)).collect(),
        default_sample_type: main_type.name,
        ..messages::Profile::default()
    })?;
    for thread in &profile.threads {
        let mut samples = tables.samples(thread);
        samples.extend(tables.objects(thread));
        emit(messages::Profile {
            samples,
            ..messages::Profile::default()
        })?;
    }
    emit(tables.finish())
}

fn sample_types(profile: &Profile) -> Vec<(&'static str, &'static str)> {
    let mut types = vec![match profile.meta.mode {
        Mode::Retained => return vec![("inuse_objects", "count"), ("inuse_space", "bytes")],
        Mode::Wall => ("wall", "nanoseconds"),
        Mode::Cpu => ("cpu", "nanoseconds"),
        Mode::Custom => ("samples", "count"),
    }];
    if profile.has_objects() {
        types.extend([("alloc_objects", "count"), ("alloc_space", "bytes")]);
    }
    types
}

impl<'a> Tables<'a> {
    fn string(&mut self, text: impl Into<Cow<'a, str>>) -> i64 {
        self.strings.index(text.into()).into()
    }

    fn label(&mut self, key: impl Into<Cow<'a, str>>, text: impl Into<Cow<'a, str>>) -> Label {
        Label {
            key: self.string(key),
            text: self.string(text),
            number: 0,
        }
    }

    fn sample(
        &mut self,
        thread: &'a Thread,
        (stack, own): (StackId, LabelsId),
        extra: Option<Label>,
        values: Vec<i64>,
    ) -> messages::Sample {
        let mut labels = Vec::from_iter(extra);
        for (name, value) in &self.profile.labels[own] {
            let prefix = if self.dialect == Dialect::File && OWN_LABELS.contains(&&**name) {
                USER_PREFIX
            } else {
                ""
            };
            labels.push(self.label(format!("{prefix}{name}"), value));
        }
        if self.dialect == Dialect::File && self.profile.meta.mode != Mode::Retained {
            labels.push(self.label(THREAD, &*thread.identity.name));
            labels.push(Label {
                key: self.string(THREAD_ID),
                text: 0,
                number: thread.identity.object_id as i64,
            });
        }
        if self.dialect == Dialect::File && thread.pid != self.profile.meta.pid {
            labels.push(Label {
                key: self.string(PROCESS),
                text: 0,
                number: thread.pid.into(),
            });
        }
        let frames = self.profile.stacks.frames_of(stack);
        let location_ids = frames
            .map(|frame| u64::from(self.frames.index(frame)) + 1)
            .collect();
        messages::Sample {
            location_ids,
            values,
            labels,
        }
    }

    fn samples(&mut self, thread: &'a Thread) -> Vec<messages::Sample> {
        let meta = &self.profile.meta;
        let mut weights = BTreeMap::<_, u64>::new();
        for sample in thread
            .samples
            .iter()
            .filter(|_| meta.mode != Mode::Retained)
        {
            *weights
                .entry(((sample.stack, sample.labels), sample.state.name()))
                .or_default() += sample.weight;
        }
        let sample = |((stack, state), weight): (_, u64)| {
            let mut values = vec![0; self.width];
            values[0] = (weight
                * if meta.mode.is_timed() {
                    meta.interval
                } else {
                    1
                }) as i64;
            let state = meta.mode.is_timed().then(|| self.label(STATE, state));
            self.sample(thread, stack, state, values)
        };
        weights.into_iter().map(sample).collect()
    }

    /// Running totals are rounded, so that the sum of the estimates is the estimate of the sum.
    fn objects(&mut self, thread: &'a Thread) -> Vec<messages::Sample> {
        let mut sums = BTreeMap::<_, [u64; 2]>::new();
        for object in &thread.allocations {
            let sum = sums
                .entry(((object.stack, object.labels), &*object.class))
                .or_default();
            *sum = [sum[0] + object.objects, sum[1] + object.bytes];
        }
        let mut totals = [0; 2];
        let sample = |((stack, class), sums): (_, [u64; 2])| {
            let mut values = vec![0; self.width - 2];
            for (total, sum) in totals.iter_mut().zip(sums) {
                let before = thread.scaled(*total).round();
                *total += sum;
                values.push((thread.scaled(*total).round() - before) as i64);
            }
            let class = (self.dialect == Dialect::File).then(|| self.label(CLASS, class));
            self.sample(thread, stack, class, values)
        };
        sums.into_iter().map(sample).collect()
    }

    /// A function has no system name, or pprof would take its name for C++ and shorten it.
    fn finish(mut self) -> messages::Profile {
        let (profile, frames) = (self.profile, std::mem::take(&mut self.frames));
        let (mut functions, mut ids) = (Vec::new(), FxHashMap::<FuncId, u64>::default());
        let location = |(id, frame): (u64, Frame)| {
            let function_id = *ids.entry(frame.func).or_insert_with(|| {
                let (func, id) = (&profile.stacks[frame.func], functions.len() as u64 + 1);
                let (name, filename) = (
                    self.string(&*func.name),
                    self.string(profile.meta.roots.locate(func.filename()).1),
                );
                functions.push(Function {
                    id,
                    name,
                    system_name: 0,
                    filename,
                    start_line: func.first_line.into(),
                });
                id
            });
            Location {
                id,
                mapping_id: MAPPING,
                address: 0,
                lines: vec![Line {
                    function_id,
                    line: frame.line.into(),
                }],
            }
        };
        let locations = (1..).zip(frames).map(location).collect();
        let filename = self.string("ruby");
        messages::Profile {
            mappings: vec![Mapping {
                id: MAPPING,
                filename,
                has_functions: true,
                has_filenames: true,
                has_line_numbers: true,
            }],
            locations,
            functions,
            strings: self
                .strings
                .into_iter()
                .map(|text| text.into_owned().into_bytes())
                .collect(),
            ..messages::Profile::default()
        }
    }
}
