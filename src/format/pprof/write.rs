//! Writes pprof, with Go's names for the sample types.

use super::labels::{
    CLASS, OWN_LABELS, PROCESS, PROCESS_ID, SPAN_ID, SPAN_ID_NAMES, STATE, THREAD, THREAD_ID,
    USER_PREFIX,
};
use super::messages::{self, Function, Label, Line, Location, Mapping, ValueType};
use super::wait_labels::{Group, WaitLabels};
use crate::analysis::{Idleness, SpanIndex};
use crate::memory::{self, Grow};
use crate::profile::{Annotations, LabelsId, Mode, Profile, SpanKind, State, Thread};
use crate::rows::Rows;
use crate::stack_table::{Frame, Func, StackId};
use prost::Message;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};

const MAPPING: u64 = 1;

/// The sample type for suspended fibers' waits, which would make a thread's time too long.
const FIBER_WAIT: (&str, &str) = ("fiber_wait", "nanoseconds");

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    File,
    /// For a profile of time or of objects, but not both. Threads, processes, classes and waits
    /// aren't labels. In place of its time, a sample or an object has its span's id, or zero.
    Pyroscope,
}

/// The strings and frames that the samples use. A location's id is its frame's index plus one.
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

/// A message is its fields in any order, so the samples go out one at a time.
pub fn write_as(
    dialect: Dialect,
    profile: &Profile,
    annotations: &Annotations,
    out: &mut impl Write,
) -> io::Result<()> {
    let mut types = sample_types(profile);
    let is_explained = dialect == Dialect::File && profile.meta.mode == Mode::Wall;
    let explainers = is_explained.then(|| (Idleness::new(profile), WaitLabels::new(profile)));
    let mut spans = profile.threads.iter().flat_map(|thread| &thread.spans);
    if is_explained && spans.any(|span| matches!(span.kind, SpanKind::FibersWaited { .. })) {
        types.insert(1, FIBER_WAIT);
    }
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
    let main_type = sample_types[usize::from(is_of_memory || profile.meta.mode.is_of_memory())];
    // The server's name for a kind of profile has the period's type in it.
    let space = is_of_memory.then(|| ValueType {
        name: tables.string("space"),
        ..main_type
    });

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
    memory::require(2 * annotations.metadata.json_memory());
    write_part(
        out,
        &messages::Profile {
            sample_types,
            time_nanos: profile.meta.unix_started_at as i64,
            duration_nanos: profile.meta.duration() as i64,
            period_type: space.or(Some(main_type)),
            period: if profile.meta.mode.is_timed() && !is_of_memory {
                profile.meta.period as i64
            } else {
                1
            },
            comments: memory::collect(comments.map(|comment| tables.string(comment))),
            default_sample_type: main_type.name,
            ..messages::Profile::default()
        },
    )?;
    for thread in &profile.threads {
        match &explainers {
            Some((idleness, labels)) => tables.write_explained(thread, idleness, labels, out)?,
            None => tables.write_samples(thread, out)?,
        }
        tables.write_objects(thread, out)?;
    }
    write_part(out, &tables.finish())
}

fn write_part(out: &mut impl Write, part: &messages::Profile) -> io::Result<()> {
    let mut bytes = Vec::new();
    bytes.make_room(part.encoded_len());
    part.encode(&mut bytes)?;
    out.write_all(&bytes)
}

fn sample_types(profile: &Profile) -> Vec<(&'static str, &'static str)> {
    let mut types = vec![match profile.meta.mode {
        Mode::Retained | Mode::Heap | Mode::Malloc => {
            return vec![("inuse_objects", "count"), ("inuse_space", "bytes")];
        }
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

    /// The id of the span that a row with this `time` has, or zero.
    fn span_id(&self, time: u64) -> u64 {
        match self.dialect {
            Dialect::File => 0,
            Dialect::Pyroscope => time,
        }
    }

    /// A part of the profile that holds one sample.
    fn sample(
        &mut self,
        thread: &'a Thread,
        (stack, own, span): (StackId, LabelsId, u64),
        extra: impl IntoIterator<Item = Label>,
        values: Vec<i64>,
    ) -> messages::Profile {
        let mut labels = Vec::from_iter(extra);
        if span != 0 {
            labels.push(self.label(SPAN_ID, format!("{span:016x}")));
        }
        let own = self.profile.labels[own].iter();
        for (name, value) in own.filter(|(name, _)| span == 0 || !SPAN_ID_NAMES.contains(&&**name))
        {
            let prefix = if self.dialect == Dialect::File && OWN_LABELS.contains(&&**name) {
                USER_PREFIX
            } else {
                ""
            };
            labels.push(self.label(format!("{prefix}{name}"), value));
        }
        if self.dialect == Dialect::File && !self.profile.meta.mode.is_of_memory() {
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
        if self.dialect == Dialect::File && thread.process_id != 0 {
            labels.push(Label {
                key: self.string(PROCESS_ID),
                text: 0,
                number: thread.process_id as i64,
            });
        }
        let frames = self.profile.stacks.frames_of(stack);
        let location_ids =
            memory::collect(frames.map(|frame| u64::from(self.frames.index(frame)) + 1));
        messages::Profile {
            samples: vec![messages::Sample {
                location_ids,
                values,
                labels,
            }],
            ..messages::Profile::default()
        }
    }

    fn write_samples(&mut self, thread: &'a Thread, out: &mut impl Write) -> io::Result<()> {
        let meta = &self.profile.meta;
        let mut weights = BTreeMap::<_, u64>::new();
        for sample in thread.samples.iter().filter(|_| !meta.mode.is_of_memory()) {
            memory::check();
            let site = (sample.stack, sample.labels, self.span_id(sample.time));
            *weights.entry((site, sample.state.name())).or_default() += sample.weight;
        }
        for ((stack, state), weight) in weights {
            let mut values = vec![0; self.width];
            values[0] = (weight
                * if meta.mode.is_timed() {
                    meta.interval
                } else {
                    1
                }) as i64;
            let state = meta.mode.is_timed().then(|| self.label(STATE, state));
            write_part(out, &self.sample(thread, stack, state, values))?;
        }
        Ok(())
    }

    /// Wall time, and suspended fibers' waits.
    fn write_explained(
        &mut self,
        thread: &'a Thread,
        idleness: &Idleness,
        wait_labels: &WaitLabels,
        out: &mut impl Write,
    ) -> io::Result<()> {
        let (is_idle, cpu_waits, turns) = (
            idleness.of_thread(thread),
            SpanIndex::of_cpu_waits(thread),
            SpanIndex::of_long_turns(thread),
        );
        // By group and sample type, its amount, and the part of that with no CPU.
        let mut sums = BTreeMap::<(Group, usize), (u64, f64)>::new();
        let mut add = |key, amount: u64, cpu_wait_share: f64| {
            memory::check();
            let (sum, cpu_wait) = sums.entry(key).or_default();
            (*sum, *cpu_wait) = (
                sum.saturating_add(amount),
                *cpu_wait + amount as f64 * cpu_wait_share,
            );
        };
        for sample in &thread.samples {
            let group = Group {
                stack: sample.stack,
                labels: sample.labels,
                state: sample.state,
                is_idle: is_idle(sample),
                holds_event_loop: turns.at(sample.time).is_some(),
            };
            add((group, 0), sample.weight, cpu_waits.cpu_wait_share(sample));
        }
        for span in &thread.spans {
            if let (SpanKind::FibersWaited { total }, Some(stack)) = (span.kind, span.stack) {
                let group = Group {
                    stack,
                    labels: span.labels,
                    state: State::Blocked,
                    is_idle: idleness.of_fiber(thread, stack, span.labels),
                    holds_event_loop: false,
                };
                add((group, 1), total, 0.0);
            }
        }
        for ((group, column), (amount, cpu_wait)) in sums {
            let unit = if column == 0 {
                self.profile.meta.interval
            } else {
                1
            };
            for (texts, part) in wait_labels.split(group, amount, cpu_wait / amount.max(1) as f64) {
                let mut values = vec![0; self.width];
                values[column] = (part * unit).min(i64::MAX as u64) as i64;
                let texts = texts
                    .into_iter()
                    .chain([(STATE, group.state.name().into())]);
                let labels = Vec::from_iter(texts.map(|(key, text)| self.label(key, text)));
                write_part(
                    out,
                    &self.sample(thread, (group.stack, group.labels, 0), labels, values),
                )?;
            }
        }
        Ok(())
    }

    /// Rounds the running totals, and not each row, so that the rows add up to the rounded total.
    fn write_objects(&mut self, thread: &'a Thread, out: &mut impl Write) -> io::Result<()> {
        let mut sums = BTreeMap::<_, [u64; 2]>::new();
        for object in &thread.allocations {
            memory::check();
            let site = (object.stack, object.labels, self.span_id(object.time));
            let sum = sums.entry((site, &*object.class)).or_default();
            *sum = [sum[0] + object.objects, sum[1] + object.bytes];
        }
        let mut totals = [0; 2];
        for ((stack, class), sums) in sums {
            let mut values = vec![0; self.width - 2];
            for (total, sum) in totals.iter_mut().zip(sums) {
                let before = thread.scaled(*total).round();
                *total += sum;
                values.push((thread.scaled(*total).round() - before) as i64);
            }
            let class = (self.dialect == Dialect::File).then(|| self.label(CLASS, class));
            write_part(out, &self.sample(thread, stack, class, values))?;
        }
        Ok(())
    }

    /// A function has no system name, or pprof would take its name for C++ and shorten it.
    fn finish(mut self) -> messages::Profile {
        let (profile, frames) = (self.profile, std::mem::take(&mut self.frames));
        let (mut functions, mut ids) = (Vec::new(), FxHashMap::<&Func, u64>::default());
        let location = |(id, frame): (u64, Frame)| {
            ids.make_room(1);
            let function_id = *ids.entry(&profile.stacks[frame.func]).or_insert_with(|| {
                let (func, id) = (&profile.stacks[frame.func], functions.len() as u64 + 1);
                let (name, filename) = (
                    self.string(&*func.name),
                    self.string(profile.meta.roots.locate(func.filename()).1),
                );
                memory::push(
                    &mut functions,
                    Function {
                        id,
                        name,
                        system_name: 0,
                        filename,
                        start_line: func.first_line.into(),
                    },
                );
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
        let locations = memory::collect((1..).zip(frames).map(location));
        let owned = |text: Cow<str>| {
            memory::require(text.len());
            text.into_owned().into_bytes()
        };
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
            strings: memory::collect(self.strings.into_iter().map(owned)),
            ..messages::Profile::default()
        }
    }
}
