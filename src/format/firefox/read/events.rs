//! Reads one thread's samples, markers and objects.

use super::column::Cursor;
use super::document::{Allocations, Entry, OwnEntry, Samples, SpanRow, TracedRow};
use super::fields::{Context, check_lengths, id_in, length, nanoseconds, process_in};
use super::markers;
use crate::format::firefox::request::RequestRow;
use crate::format::reading::{ReadError, row, try_collect};
use crate::memory::{self, Grow};
use crate::os::signal;
use crate::profile::{
    Allocation, Identity, LabelsId, Request, Sample, Site, Span, SpanIds, State, Thread, Traced,
};
use crate::stack_table::{Interner, Placeholder, StackId};
use crate::{Nanos, os};
use rustc_hash::FxHashMap;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::thread;

const MANY_MARKERS: usize = 10_000;

/// Cuts amounts of time into whole ticks, and carries what is left over to the next.
#[derive(Default)]
struct Ticks {
    left_over: f64,
}

impl Ticks {
    /// A negative time is taken off later ones.
    fn take(&mut self, time: f64, interval: Nanos) -> u64 {
        let wanted = self.left_over + time / interval as f64;
        let ticks = wanted.round() as u64;
        self.left_over = wanted - ticks as f64;
        ticks
    }
}

/// Divides the time between a thread's samples into waiting and running, by their CPU time.
struct CpuSplit {
    interval: Nanos,
    may_skip_waits: bool,
    registered_at: Nanos,
    last_time: Option<Nanos>,
    ran: Ticks,
    waited: Ticks,
}

impl CpuSplit {
    /// The wait, and then the run. Either may have no weight. A late sample has more CPU time than
    /// its weight stands for, and keeps all of it.
    fn split(&mut self, sample: Sample, cpu: f64) -> [Sample; 2] {
        let stated = sample.weight.saturating_mul(self.interval);
        let (start, cpu) = match self.last_time {
            Some(time) => (time, cpu),
            // The first reading may include all that the thread did before the recording.
            None => (
                self.registered_at.max(sample.time.saturating_sub(stated)),
                cpu.min(stated as f64),
            ),
        };
        let mut off_cpu = sample.time.saturating_sub(start) as f64 - cpu;
        if self.may_skip_waits {
            off_cpu = off_cpu.min((stated as f64 - cpu).max(0.0));
        }
        let weight = self.ran.take(cpu, self.interval);
        let woke_at = (sample.time).saturating_sub(weight.saturating_mul(self.interval));
        let wait = Sample {
            time: woke_at.max(start).min(sample.time),
            weight: self.waited.take(off_cpu, self.interval),
            state: State::Blocked,
            ..sample
        };
        [wait, Sample { weight, ..sample }]
    }
}

/// The thread, and how many samples the file says were taken of it.
pub fn thread(
    entry: Entry,
    context: &Context,
    labels: &[LabelsId],
    interner: &mut Interner,
) -> Result<(Thread, u64), ReadError> {
    let origin = context.origin;
    let process = process_in(
        &entry.pid,
        entry.vernier_rs.as_ref().map(|own| own.process_id),
    );
    let own = entry.vernier_rs.unwrap_or(OwnEntry {
        tid: id_in(&entry.tid),
        objects_per_sample: 1.0,
        ..OwnEntry::default()
    });
    let site = |&(stack, allocated, freed): &(u32, f64, f64)| {
        Ok((context.stack(stack)?, Site { allocated, freed }))
    };
    let span = |&(start, length, stack, set, kind): &SpanRow| {
        let start = origin.saturating_add(start);
        Ok(Span {
            start,
            end: start.saturating_add(length),
            stack: stack.map(|stack| context.stack(stack)).transpose()?,
            labels: *row(labels, set, "set of labels")?,
            kind,
        })
    };
    let mut names = FxHashMap::<u32, Arc<str>>::default();
    let request = |fields: &RequestRow| {
        let name = row(context.strings, fields.name, "string")?;
        names.make_room(1);
        let name = names
            .entry(fields.name)
            .or_insert_with(|| name.as_str().into())
            .clone();
        let labels = *row(labels, fields.labels.0, "set of labels")?;
        Ok(fields.clone().into_request(name, labels, origin))
    };
    let rows = own.requests.iter().chain(own.unfinished_requests.iter());
    let mut requests: Vec<Request> = try_collect(rows.map(request))?;
    (requests[own.requests.len()..].iter_mut()).for_each(|it| it.is_unfinished = true);
    for (request, details) in requests.iter_mut().zip(own.request_details.0) {
        details.add_to(request);
    }
    let traced = |(start, end, trace, span): &TracedRow| {
        let ids = SpanIds::parse(trace, span).filter(|_| start <= end);
        let ids = ids.ok_or_else(|| ReadError::Inconsistent("a trace's span is invalid".into()))?;
        let [start, end] = [start, end].map(|&time| origin.saturating_add(time));
        Ok(Traced { start, end, ids })
    };
    let started_at = nanoseconds(origin, entry.register_time);
    let is_long = entry.markers.length > MANY_MARKERS;
    let (samples, markers) = in_parallel_if(
        is_long,
        || context.samples(&entry.samples, started_at, interner),
        || markers::read(context, &entry.markers, &own.exact_markers),
    );
    let ((mut samples, collected), mut allocations) = (
        samples?,
        context.allocations(&entry.js_allocations, interner)?,
    );
    apply_labels(&mut samples, &own.sample_labels, labels, |sample| {
        &mut sample.labels
    })?;
    apply_labels(&mut allocations, &own.allocation_labels, labels, |object| {
        &mut object.labels
    })?;
    let thread = Thread {
        whole_habits: None,
        identity: Identity {
            object_id: own.object_id,
            name: entry.name,
            is_main: entry.is_main_thread,
        },
        pid: process.pid,
        process_id: process.id,
        tid: own.tid,
        is_start: own.is_start,
        started_at,
        stopped_at: entry.unregister_time.map(|time| nanoseconds(origin, time)),
        samples,
        sites: try_collect(own.sites.iter().map(site))?,
        markers: markers?,
        spans: try_collect(own.spans.iter().map(span))?,
        requests,
        serves: own.serves,
        traced: try_collect(own.traced.iter().map(traced))?,
        allocations,
        scale: own.objects_per_sample.max(0.0),
    };
    Ok((thread, collected))
}

/// Gives each run of rows its labels.
fn apply_labels<T>(
    mut rows: &mut [T],
    runs: &[(usize, usize)],
    ids: &[LabelsId],
    field: fn(&mut T) -> &mut LabelsId,
) -> Result<(), ReadError> {
    for &(start, set) in runs.iter().rev() {
        row(rows, start, "labelled row")?;
        let (id, (before, run)) = (*row(ids, set, "set of labels")?, rows.split_at_mut(start));
        run.iter_mut().for_each(|each| *field(each) = id);
        rows = before;
    }
    Ok(())
}

/// Runs `second` on another thread, if that is worth it and one can be had.
fn in_parallel_if<A, B: Send>(
    is_worth_it: bool,
    first: impl FnOnce() -> A,
    second: impl Fn() -> B + Sync,
) -> (A, B) {
    thread::scope(|scope| {
        let spawn = || {
            memory::require(memory::THREAD_MEMORY);
            signal::with_signals_blocked(|| thread::Builder::new().spawn_scoped(scope, &second))
                .ok()
        };
        let worker = is_worth_it.then(spawn).flatten();
        (
            first(),
            worker.map_or_else(&second, |worker| {
                worker.join().unwrap_or_else(|panic| resume_unwind(panic))
            }),
        )
    })
}

impl Context<'_> {
    fn stack(&self, index: u32) -> Result<StackId, ReadError> {
        Ok(row(self.stacks, index, "stack")?.0)
    }

    fn samples(
        &self,
        table: &Samples,
        registered_at: Nanos,
        interner: &mut Interner,
    ) -> Result<(Vec<Sample>, u64), ReadError> {
        let mut stacks = table.stack.cursor("samples", "a stack")?;
        let has_deltas = table.time.0.is_none();
        let times = if has_deltas {
            table.time_deltas
        } else {
            table.time
        };
        let mut times = times.cursor("samples", "a time")?;
        let mut cpu_times = table.cpu.cursor("samples", "a CPU time")?;
        // Such a weight is a length of time.
        let tracing_interval = self.interval.filter(|_| table.weight_type == "tracing-ms");
        let (mut time, mut traced, mut collected) = (self.origin, Ticks::default(), 0u64);
        let mut by_cpu = self.interval.map(|interval| CpuSplit {
            interval,
            may_skip_waits: self.may_skip_waits,
            registered_at,
            last_time: None,
            ran: Ticks::default(),
            waited: Ticks::default(),
        });
        let mut weights = table.weight.cursor("samples", "a weight")?;
        let mut samples = Vec::new();
        samples.make_room(table.length.min(stacks.max_rows()));
        os::prefer_huge_pages(samples.spare_capacity_mut());
        while !stacks.is_done() {
            let (stack, state) = match stacks.integer()? {
                Some(stack) => *row(self.stacks, stack, "stack")?,
                None => (interner.placeholder(Placeholder::NoFrames), State::Running),
            };
            let since = if has_deltas { time } else { self.origin };
            time = since.saturating_add_signed(times.nanoseconds()?.unwrap_or(0));
            let weight = match tracing_interval {
                Some(interval) => {
                    traced.take(weights.nanoseconds()?.unwrap_or(0).max(0) as f64, interval)
                }
                None => weights.integer()?.unwrap_or(1),
            };
            collected = collected.saturating_add(weight);
            let sample = Sample {
                state,
                ..Sample::running(time, weight, stack)
            };
            let Some((unit, by_cpu)) = self.cpu_unit.zip(by_cpu.as_mut()) else {
                memory::push(&mut samples, sample);
                continue;
            };
            match cpu_times.number()? {
                Some(cpu) => {
                    let parts = by_cpu.split(sample, cpu.max(0.0) * unit).into_iter();
                    memory::extend(&mut samples, parts.filter(|it| it.weight > 0));
                }
                None => memory::push(&mut samples, sample),
            }
            by_cpu.last_time = Some(time);
        }
        [times, weights]
            .iter()
            .try_for_each(Cursor::finish)
            .map(|()| (samples, collected))
    }

    /// Vernier's weights are counts, and it calls every class `Object`.
    fn allocations(
        &self,
        table: &Allocations,
        interner: &mut Interner,
    ) -> Result<Vec<Allocation>, ReadError> {
        let (bytes, objects) = (&table.vernier_rs_bytes, &table.vernier_rs_objects);
        let lengths = [table.time.len(), table.weight.len(), table.class_name.len()].map(Some);
        check_lengths(
            "jsAllocations",
            table.stack.len(),
            &[&lengths[..], &[length(bytes), length(objects)]].concat(),
        )?;
        let mut classes = FxHashMap::<&str, Arc<str>>::default();
        let allocation = |index: usize| {
            let class = if bytes.is_some() {
                &table.class_name[index]
            } else {
                Allocation::UNKNOWN_CLASS
            };
            classes.make_room(1);
            Ok(Allocation {
                time: nanoseconds(self.origin, table.time[index]),
                stack: match table.stack[index] {
                    Some(stack) => self.stack(stack)?,
                    None => interner.placeholder(Placeholder::NoFrames),
                },
                class: classes.entry(class).or_insert_with(|| class.into()).clone(),
                labels: LabelsId::default(),
                objects: objects.as_ref().unwrap_or(&table.weight)[index],
                bytes: bytes.as_ref().map_or(0, |bytes| bytes[index]),
            })
        };
        try_collect((0..table.stack.len()).map(allocation))
    }
}
