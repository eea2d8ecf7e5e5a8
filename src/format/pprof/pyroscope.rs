//! Makes the requests of Grafana Pyroscope's `push.v1.PusherService/Push`.
//!
//! The server makes a series of each distinct set of labels, and allows a tenant 5,000. So threads
//! and processes aren't labels here, and an object's class is the leaf of its stack. Only a span's id
//! stays on its sample, and makes no series.

pub use super::instance::Instance;

use super::labels::{STATE, USER_PREFIX};
use super::write::{Dialect, write_as};
use crate::format::writing::{QUICK, gzip_encoder};
use crate::memory::{self, Buffer};
use crate::profile::{
    Allocation, Annotations, LabelSet, LabelSets, LabelsId, Mode, Profile, Sample, State, Thread,
};
use crate::stack_table::{Frame, Func, Interner, Placeholder, StackId};
use prost::Message;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

// The server's default limits. It takes a burst of 2 MiB, counted after it has unpacked a profile.
const MOST_SAMPLES: usize = 16_000;
const MOST_BYTES: usize = 2_000_000;
const MOST_LABELS: usize = 30;
/// It cuts a deeper stack at the leaf. One frame is kept free for an object's class.
const MOST_FRAMES: usize = 1000 - 1;

#[derive(Message)]
struct Request {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Series>,
}

#[derive(Message)]
struct Series {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Pair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawProfile>,
}

#[derive(Message)]
struct Pair {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct RawProfile {
    #[prost(bytes = "vec", tag = "1")]
    pprof: Vec<u8>,
}

/// One request's body for each kind of sample, or several if it is past the server's limits. `tags`
/// must have `service_name`.
pub fn requests(
    profile: &Profile,
    tags: &LabelSet,
    instance: &Instance,
) -> io::Result<Vec<Vec<u8>>> {
    let mut bodies = Vec::new();
    for (name, whole) in split_by_kind(profile, tags) {
        // Without this, the server takes allocations for running totals, as Go's are.
        let own = [("__name__", name), ("__delta__", "false")];
        let pairs = own
            .into_iter()
            .chain(tags.iter().map(|(name, value)| (&**name, &**value)));
        for pprof in split_to_fit(whole, instance)? {
            let labels = pairs.clone().map(|(name, value)| Pair {
                name: name.into(),
                value: value.into(),
            });
            memory::require(2 * pprof.len());
            let series = Series {
                labels: labels.collect(),
                samples: vec![RawProfile { pprof }],
            };
            bodies.push(
                Request {
                    series: vec![series],
                }
                .encode_to_vec(),
            );
        }
    }
    Ok(bodies)
}

/// The profile as one of time and one of memory, each with one thread and no two samples alike.
fn split_by_kind(profile: &Profile, tags: &LabelSet) -> [(&'static str, Profile); 2] {
    let mut labels = LabelSets::default();
    let ids: Vec<_> = profile
        .labels
        .all()
        .iter()
        .map(|set| labels.id(server_labels(set, tags)))
        .collect();
    let id = |labels: LabelsId| ids[usize::from(labels.0)];
    let span_id = |thread: &Thread, time| thread.span_at(time).map_or(0, |ids| ids.span);
    let is_heap = profile.meta.mode.is_of_memory();

    let mut stacks = Interner::from(profile.stacks.clone());
    let mut weights = BTreeMap::<_, u64>::new();
    for thread in profile.threads.iter().filter(|_| !is_heap) {
        for sample in &thread.samples {
            memory::check();
            let (labels, span) = (id(sample.labels), span_id(thread, sample.time));
            *weights
                .entry((sample.stack, labels, sample.state as usize, span))
                .or_default() += sample.weight;
        }
    }
    let samples = memory::collect(weights.into_iter().map(
        |((stack, labels, state, span), weight)| Sample {
            time: span,
            weight,
            stack: shortened(stack, &mut stacks),
            state: State::ALL[state],
            labels,
        },
    ));

    let mut sums = BTreeMap::<_, [f64; 2]>::new();
    for thread in &profile.threads {
        for object in &thread.allocations {
            memory::check();
            let span = span_id(thread, object.time);
            let sum = sums
                .entry((object.stack, id(object.labels), &object.class, span))
                .or_default();
            *sum = [
                sum[0] + thread.scaled(object.objects),
                sum[1] + thread.scaled(object.bytes),
            ];
        }
    }
    if !sums.is_empty() {
        // The first class that is added copies the table, and then doubles its lists.
        memory::require(3 * profile.stacks.memory());
    }
    let objects = sums.into_iter().map(|((stack, labels, class, span), sum)| {
        let func = stacks.func_for_name(&Func {
            name: format!("({class})").into(),
            ..Func::default()
        });
        let [objects, bytes] = sum.map(|total| total.round() as u64);
        let stack = shortened(stack, &mut stacks);
        let stack = stacks.child(Some(stack), Frame { func, line: 0 });
        Allocation {
            time: span,
            stack,
            class: class.clone(),
            labels,
            objects,
            bytes,
        }
    });

    let memory = Thread {
        allocations: memory::collect(objects),
        ..Thread::only("")
    };
    let time = Thread {
        samples,
        ..Thread::only("")
    };
    let mut meta = profile.meta.without_hook_data();
    if is_heap {
        // A heap profile is a snapshot, so it is dated by its end. The server refuses one that
        // began over an hour ago.
        meta.unix_started_at += meta.duration();
        meta.started_at = meta.stopped_at;
    }
    let (stacks, labels) = (stacks.table().clone(), labels.into());
    let empty = Profile {
        meta,
        counts: profile.counts.clone(),
        stacks,
        labels,
        ..Profile::default()
    };
    let name = match profile.meta.mode {
        Mode::Cpu => "process_cpu",
        mode => mode.name(),
    };
    // The server would add a process's blocks to its objects, under one name.
    let of_memory = if profile.meta.mode == Mode::Malloc {
        "malloc"
    } else {
        "memory"
    };
    [(name, time), (of_memory, memory)].map(|(name, thread)| {
        (
            name,
            Profile {
                threads: vec![thread],
                ..empty.clone()
            },
        )
    })
}

/// A stack that is too deep keeps both of its ends, with a placeholder between them.
fn shortened(stack: StackId, stacks: &mut Interner) -> StackId {
    let table = stacks.table();
    if table.frames_of(stack).nth(MOST_FRAMES).is_none() {
        return stack;
    }
    let path = memory::collect(std::iter::successors(Some(stack), |&id| table[id].parent));
    let inner = memory::collect(table.frames_of(stack).take(MOST_FRAMES / 2));
    let outer = path[path.len() - MOST_FRAMES / 2];
    if Arc::strong_count(table) > 1 {
        // The first change copies the table, and then doubles its lists.
        memory::require(3 * table.memory());
    }
    let func = stacks.func_for_name(&Placeholder::Truncated.func());
    let gap = stacks.child(Some(outer), Frame { func, line: 0 });
    (inner.into_iter().rev()).fold(gap, |parent, frame| stacks.child(Some(parent), frame))
}

/// The labels that fit beside the tags, under names that every version of the server takes.
fn server_labels(set: &LabelSet, tags: &LabelSet) -> LabelSet {
    let rename = |(name, value): &(String, String)| {
        let name: String = name
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '_' })
            .collect();
        let is_free = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name != STATE
            && tags.iter().all(|(tag, _)| *tag != name);
        (
            if is_free {
                name
            } else {
                format!("{USER_PREFIX}{name}")
            },
            value.clone(),
        )
    };
    // Four more labels are taken: `__name__`, `__delta__`, the state, and one that the server adds.
    let room = MOST_LABELS.saturating_sub(tags.len() + 4);
    set.iter()
        .filter(|(_, value)| !value.is_empty())
        .map(rename)
        .take(room)
        .collect()
}

/// Halves the profile until each piece is within the limits, and gzips them. Each has a millisecond
/// of its own, or the server would take them for copies.
fn split_to_fit(whole: Profile, instance: &Instance) -> io::Result<Vec<Vec<u8>>> {
    let (started_at, mut waiting, mut done) = (whole.meta.unix_started_at, vec![whole], Vec::new());
    while let Some(mut piece) = waiting.pop() {
        let rows = piece.threads[0].samples.len() + piece.threads[0].allocations.len();
        let mut bytes = Buffer::default();
        if (1..=MOST_SAMPLES).contains(&rows) {
            piece.meta.unix_started_at = instance.claim(started_at);
            write_as(
                Dialect::Pyroscope,
                &piece,
                &Annotations::default(),
                &mut bytes,
            )?;
        }
        if rows > MOST_SAMPLES || (rows > 1 && bytes.0.len() > MOST_BYTES) {
            let mut first = piece.threads.remove(0);
            let second = Thread {
                samples: second_half(&mut first.samples),
                allocations: second_half(&mut first.allocations),
                ..Thread::only("")
            };
            waiting.extend([second, first].map(|thread| Profile {
                threads: vec![thread],
                ..piece.clone()
            }));
        } else if rows > 0 {
            let mut encoder = gzip_encoder(Buffer::default(), QUICK);
            encoder.write_all(&bytes.0)?;
            done.push(encoder.finish()?.0);
        }
    }
    Ok(done)
}

/// Moves it out of the list.
fn second_half<T>(list: &mut Vec<T>) -> Vec<T> {
    memory::collect(list.drain(list.len() / 2..))
}
