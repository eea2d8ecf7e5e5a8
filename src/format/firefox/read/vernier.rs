//! Works out what Vernier's files don't say: their span, their interval, and their objects.

use super::document::Header;
use super::nanoseconds;
use crate::memory;
use crate::profile::{Allocation, Annotations, Mode, Profile, Sample, State, Thread};
use crate::{MILLISECOND, Nanos};
use std::sync::Arc;

/// The threads' times are readings of the monotonic clock.
pub fn describe(profile: &mut Profile, header: &Header) -> Annotations {
    let Profile {
        meta,
        counts,
        threads,
        ..
    } = profile;
    let starting_thread = header.initial_selected_threads.first().copied();
    for (index, thread) in threads.iter_mut().enumerate() {
        thread.identity.object_id = index as u64;
        thread.is_start = starting_thread.map_or(thread.identity.is_main, |starting_thread| {
            starting_thread == index
        });
    }
    let samples = || threads.iter().flat_map(|thread| &thread.samples);
    let marker_ends = threads
        .iter()
        .flat_map(|thread| &thread.markers)
        .filter_map(|marker| marker.end);
    meta.pid = threads[0].pid;
    meta.started_at = threads
        .iter()
        .map(|thread| thread.started_at)
        .min()
        .unwrap_or(0);
    meta.stopped_at = samples()
        .map(|sample| sample.time)
        .chain(marker_ends)
        .fold(meta.started_at, Nanos::max);
    meta.unix_started_at = nanoseconds(0, header.start_time);
    meta.lacks_times = samples().all(|sample| sample.time == 0);
    meta.interval = MILLISECOND;
    let shift = -(meta.started_at.min(i64::MAX as u64) as i64);
    meta.counters = memory::collect(
        meta.counters
            .drain(..)
            .map(|counter| counter.later_by(shift)),
    );

    if meta.mode == Mode::Retained {
        counts.collected = samples().count() as u64;
        threads.iter_mut().for_each(objects_from_samples);
    } else {
        counts.collected = samples().fold(0, |sum, sample| sum.saturating_add(sample.weight));
        let stated =
            Some(nanoseconds(0, header.interval)).filter(|_| !header.product.contains("Vernier"));
        let measured =
            || measure_interval(threads).filter(|_| threads[0].identity.name != "custom");
        if let Some(interval) = stated.or_else(measured).filter(|&interval| interval > 0) {
            (meta.mode, meta.interval) = (Mode::Wall, interval);
            let caveat =
                "Vernier's files don't say their interval, so it is estimated from the timestamps";
            meta.caveats
                .extend(stated.is_none().then(|| caveat.to_owned()));
        }
    }
    if threads
        .iter()
        .any(|thread| thread.allocations.iter().any(|object| object.bytes == 0))
    {
        meta.caveats.push(
            "Vernier's files don't say how many allocations each sampled one stands for".into(),
        );
    }
    meta.period = meta.interval;
    Annotations {
        metadata: header.vernier_user_metadata.checked_clone(),
        ..Annotations::default()
    }
}

/// Estimates the interval, to the microsecond: the time from each thread's first sample to its
/// last, over the weight in between. The last sample's end is uncertain, so it counts only if it is
/// a wait with most of the thread's weight.
fn measure_interval(threads: &[Thread]) -> Option<Nanos> {
    let (mut time, mut weight) = (0.0, 0.0);
    for thread in threads {
        let Some((last, earlier)) = thread.samples.split_last() else {
            continue;
        };
        let between: f64 = earlier.iter().map(|sample| sample.weight as f64).sum();
        let end = end_of_wait(last, thread).filter(|_| last.weight as f64 > between);
        time += end
            .unwrap_or(last.time)
            .saturating_sub(thread.samples[0].time) as f64;
        weight += between + end.map_or(0.0, |_| last.weight as f64);
    }
    (weight > 0.0).then(|| ((time / weight / 1e3).round() * 1e3) as Nanos)
}

/// When the wait in a thread's last sample ended: at the thread's exit, or for the thread that
/// stopped the profile, at the end of its last marker.
fn end_of_wait(last: &Sample, thread: &Thread) -> Option<Nanos> {
    let woke_at = thread
        .markers
        .iter()
        .filter_map(|marker| marker.end)
        .max()
        .filter(|_| thread.is_start);
    thread
        .stopped_at
        .or(woke_at)
        .filter(|&end| last.state != State::Running && end > last.time)
}

fn objects_from_samples(thread: &mut Thread) {
    let class: Arc<str> = Allocation::UNKNOWN_CLASS.into();
    let object = |&Sample {
                      time,
                      weight,
                      stack,
                      labels,
                      ..
                  }: &Sample| Allocation {
        time,
        stack,
        class: class.clone(),
        labels,
        objects: 1,
        bytes: weight,
    };
    thread.allocations = memory::collect(thread.samples.iter().map(object));
}
