//! Works out what other tools' files don't say: their span, their interval, and their objects.

use super::document::{Entry, Header};
use super::fields::nanoseconds;
use crate::memory;
use crate::profile::{Allocation, Annotations, Mode, Profile, Sample, State, Thread};
use crate::{MILLISECOND, Nanos};
use std::sync::Arc;

/// In milliseconds. A start before this, as in Vernier 0.2, is by the monotonic clock and no date.
const LONGEST_UPTIME: f64 = 1e11;

/// Before this version of the viewer's format, markers had other columns.
const OLDEST_VERSION: u64 = 31;

impl Header {
    pub fn is_old_or_raw(&self) -> bool {
        let processed = self.preprocessed_profile_version;
        processed < OLDEST_VERSION && (processed > 0 || self.version > 0)
    }

    /// Firefox, and samply on macOS and Windows, count times from the header's start, and sample
    /// waits too. On Linux, samply counts from the machine's boot, and may sample only on a CPU.
    pub fn is_from_linux_tool(&self) -> bool {
        let system = self.oscpu.as_deref().unwrap_or_default();
        self.toolkit.as_deref().is_none_or(str::is_empty)
            && !["macOS", "Windows"].iter().any(|it| system.starts_with(it))
    }

    fn is_verniers(&self) -> bool {
        self.product.contains("Vernier")
    }

    /// Vernier states a millisecond, whatever it was.
    pub fn stated_interval(&self) -> Option<Nanos> {
        Some(nanoseconds(0, self.interval)).filter(|&it| it > 0 && !self.is_verniers())
    }

    /// In nanoseconds. Our own samples have their states, and cycles are no unit of time.
    pub fn cpu_unit(&self) -> Option<f64> {
        match &*self.sample_units.cpu {
            _ if self.vernier_rs.is_some() => None,
            "ns" => Some(1.0),
            "µs" => Some(1e3),
            _ => None,
        }
    }

    /// Before 1.1, Vernier called a heap's weights samples too.
    pub fn is_of_heap(&self, entry: &Entry) -> bool {
        entry.samples.weight_type == "bytes"
            || (self.is_verniers() && entry.name == "retained memory")
    }
}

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
    // A thread that was there before the recording is registered at zero, however long ago that is.
    let first_sampled = header.stated_interval().and_then(|interval| {
        let start = |it: &Sample| it.time.saturating_sub(it.weight.saturating_mul(interval));
        samples().map(start).min()
    });
    let [start, end] = [header.profiling_start_time, header.profiling_end_time]
        .map(|time| time.map(|it| nanoseconds(0, it)));
    meta.started_at = meta.started_at.max(start.or(first_sampled).unwrap_or(0));
    meta.stopped_at = samples()
        .map(|sample| sample.time)
        .chain(end.or(marker_ends.max()))
        .fold(meta.started_at, Nanos::max);
    let since_start = if header.is_verniers() || header.is_from_linux_tool() {
        0
    } else {
        meta.started_at
    };
    if header.start_time > LONGEST_UPTIME {
        meta.unix_started_at = nanoseconds(since_start, header.start_time);
    }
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
        let stated = header.stated_interval();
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
    if header.symbolicated == Some(false) {
        let advice = "its functions are addresses: to name them, open it with `samply load`, and \
            save it from the viewer";
        meta.caveats.push(advice.into());
    }
    for thread in threads {
        thread.started_at = thread.started_at.max(meta.started_at);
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
