//! Cuts a timed profile down to a stretch of time.

use super::{Clocks, Counts, Detail, Marker, Profile, Sample, State, Thread};
use crate::os::local_time;
use crate::{Nanos, SECOND, memory};
use std::ops::{Range, RangeInclusive};

/// The error for a stretch of time that misses the profile, which covers `whole`.
pub fn refuse_range(whole: &RangeInclusive<Nanos>) -> String {
    let [start, end] = [whole.start(), whole.end()].map(|&it| local_time::format(it, c"%F %T %Z"));
    format!("nothing is in that stretch of time: the profile is from {start} to {end}")
}

impl Profile {
    /// The [stretch](Self::stretch) between two times that are counted from the Unix epoch. A missing
    /// end is the profile's own.
    pub fn between(&self, from: Option<Nanos>, to: Option<Nanos>) -> Result<Self, String> {
        let meta = &self.meta;
        if !meta.mode.is_timed() {
            return Err(format!(
                "a stretch of time needs a profile in wall or cpu mode (this one is {})",
                meta.mode.name()
            ));
        }
        if meta.lacks_times {
            return Err("the profile is from a format that has no times".into());
        }
        let (start, end) = meta.unix_span().into_inner();
        let (from, to) = (from.unwrap_or(start), to.unwrap_or(end));
        if from > to || from > end || to < start {
            return Err(refuse_range(&(start..=end)));
        }
        let own = |unix: Nanos| unix.clamp(start, end) - start + meta.started_at;
        Ok(self.stretch(own(from)..own(to)))
    }

    /// A copy of a stretch that a reader picked. A wait in it is idle only if it was so in the whole.
    pub fn stretch(&self, span: Range<Nanos>) -> Self {
        memory::require(self.memory());
        let mut part = self.clone();
        for thread in &mut part.threads {
            thread.whole_habits = Some(thread.habits());
        }
        part.clip(span);
        let ends = <[_; 2]>::from(part.meta.unix_span().into_inner());
        part.meta
            .filters
            .push(ends.map(local_time::clock).join(" to "));
        let values = ends.map(|it| format!("{:010}.{:09}", it / SECOND, it % SECOND));
        part.meta
            .flags
            .extend(["--from", "--to"].into_iter().zip(values));
        part
    }

    /// A wait that crosses an edge keeps the part that is inside, and a request stays whole. The
    /// counts of collected and dropped samples have no times, so they shrink in proportion.
    pub fn clip(&mut self, span: Range<Nanos>) {
        let weight = |profile: &Self| {
            profile
                .samples()
                .map(|sample| sample.weight as f64)
                .sum::<f64>()
        };
        let servers = self.servers();
        let (before, meta) = (weight(self), &mut self.meta);
        let from = span.start.clamp(meta.started_at, meta.stopped_at);
        let until = span.end.clamp(from, meta.stopped_at);
        // A sample's span is an estimate, and may reach past the profile's start or stop. An edge
        // that doesn't move therefore cuts nothing.
        let first = if from > meta.started_at { from } else { 0 };
        let last = if until < meta.stopped_at {
            until
        } else {
            Nanos::MAX
        };
        let (skipped, length) = ((from - meta.started_at) as i64, until - from);
        let counters = meta.counters.drain(..);
        meta.counters =
            memory::collect(counters.map(|each| each.later_by(-skipped).within(0, length)));
        meta.unix_started_at += skipped as u64;
        (meta.started_at, meta.stopped_at) = (from, until);

        self.threads
            .iter_mut()
            .for_each(|thread| clip_thread(thread, from..until, first..last, meta.interval));
        let has_part = |thread: &Thread| {
            !(thread.samples.is_empty() && thread.markers.is_empty() && thread.requests.is_empty())
        };
        if self.threads.iter().any(has_part) {
            self.threads.retain(has_part);
        }
        if !self.threads.iter().any(|thread| thread.identity.is_main) {
            self.threads
                .iter_mut()
                .take(1)
                .for_each(|thread| thread.identity.is_main = true);
        }
        self.remember_servers(&servers);
        let share = weight(self) / before.max(1.0);
        self.counts = scaled(&self.counts, share);
        if let Some(vm) = &mut self.meta.vm {
            vm.scale(share);
        }
    }
}

fn clip_thread(thread: &mut Thread, span: Range<Nanos>, cuts: Range<Nanos>, interval: Nanos) {
    let Range {
        start: from,
        end: until,
    } = span;
    let mut covered = thread.started_at;
    thread.samples.retain_mut(|sample| {
        let start = sample.span(&mut covered, interval).start;
        let Sample { time, weight, .. } = sample;
        if *weight == 1 {
            return (from..=until).contains(time);
        }
        *weight =
            (covered.min(cuts.end).saturating_sub(start.max(cuts.start)) + interval / 2) / interval;
        *time = (*time).clamp(from, until);
        *weight > 0
    });
    centre_remnants(&mut thread.samples, &cuts, interval);
    thread
        .markers
        .retain_mut(|marker| clip_marker(marker, from, until));
    thread
        .requests
        .retain(|request| request.overlaps(from, until));
    (thread.traced).retain(|part| part.start <= until && part.end > from);
    let spans = thread.spans.iter();
    thread.spans = memory::collect(spans.filter_map(|span| span.within(cuts.start, cuts.end)));
    thread
        .allocations
        .retain(|object| (from..=until).contains(&object.time));
    thread.started_at = thread.started_at.clamp(from, until);
    thread.stopped_at = thread
        .stopped_at
        .filter(|&time| time <= until)
        .map(|time| time.max(from));
}

/// A long wait has a sample near each end. If a cut leaves only one, that goes to the middle of
/// what is left, where a short wait's is.
fn centre_remnants(samples: &mut [Sample], cuts: &Range<Nanos>, interval: Nanos) {
    let length_if_cut = |sample: &Sample, beside: Option<&Sample>, edge: Nanos| {
        let is_paired =
            beside.is_some_and(|it| (it.state, it.stack) == (sample.state, sample.stack));
        let length = sample.weight * interval;
        let is_wait = sample.state != State::Running && sample.weight > 1;
        (is_wait && !is_paired && sample.time.abs_diff(edge) <= length).then_some(length)
    };
    if let [first, rest @ ..] = samples
        && let Some(length) = length_if_cut(first, rest.first(), cuts.start)
    {
        first.time = first.time.min(cuts.start + length / 2);
    }
    if let [rest @ .., last] = samples
        && let Some(length) = length_if_cut(last, rest.last(), cuts.end)
    {
        last.time = last.time.max(cuts.end.saturating_sub(length / 2));
    }
}

/// False if it lies outside.
fn clip_marker(marker: &mut Marker, from: Nanos, until: Nanos) -> bool {
    let end = marker.end.unwrap_or(marker.start).max(marker.start);
    if end < from || marker.start > until {
        return false;
    }
    let (length, kept) = (end - marker.start, end.min(until) - marker.start.max(from));
    if let Detail::Switching(clocks) = &mut marker.detail
        && kept < length
    {
        let part =
            |amount: u64| (u128::from(amount) * u128::from(kept) / u128::from(length)) as u64;
        let Clocks {
            running,
            blocked,
            stalled,
            switches,
            ..
        } = **clocks;
        let [running, blocked, stalled, switches] = [running, blocked, stalled, switches].map(part);
        **clocks = Clocks {
            at: kept,
            running,
            blocked,
            stalled,
            switches,
        };
    }
    (marker.start, marker.end) = (
        marker.start.max(from),
        marker.end.map(|end| end.clamp(from, until)),
    );
    kept > 0 || length == 0
}

fn scaled(counts: &Counts, share: f64) -> Counts {
    let part = |count: u64| (count as f64 * share).round() as u64;
    let mut scaled = Counts {
        collected: part(counts.collected),
        ..Counts::default()
    };
    counts
        .dropped
        .iter()
        .for_each(|(&reason, &count)| scaled.drop(reason, part(count)));
    scaled
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Meta;
    use crate::stack_table::StackId;

    /// Runs for 100, waits for 800 in two samples, and runs for 100 more.
    fn profile() -> Profile {
        let running = |start: u64| {
            (0..10).map(move |tick| Sample::running(start + tick * 10 + 5, 1, StackId(0)))
        };
        let wait = [105, 895].map(|time| Sample {
            state: State::Blocked,
            ..Sample::running(time, 40, StackId(0))
        });
        let thread = Thread {
            samples: running(0).chain(wait).chain(running(900)).collect(),
            markers: vec![Marker::interval(
                100,
                900,
                Detail::StateSpan(State::Blocked),
            )],
            ..Thread::only("main")
        };
        let meta = Meta {
            interval: 10,
            stopped_at: 1000,
            ..Meta::default()
        };
        Profile {
            meta,
            threads: vec![thread],
            ..Profile::default()
        }
    }

    #[test]
    fn nothing_is_lost_at_the_profiles_own_ends() {
        let mut profile = profile();
        profile.threads[0]
            .samples
            .push(Sample::running(1000, 4, StackId(0)));
        profile.clip(0..1000);
        assert_eq!(
            profile.samples().map(|sample| sample.weight).sum::<u64>(),
            104
        );
    }

    #[test]
    fn each_state_keeps_its_time_inside_the_span() {
        for (span, expected) in [
            (0..1000, [20, 80]),
            (50..300, [5, 20]),
            (400..600, [0, 20]),
            (700..950, [5, 20]),
        ] {
            let mut profile = profile();
            profile.clip(span.clone());
            let weight = |state| {
                profile
                    .samples()
                    .filter(|each| each.state == state)
                    .map(|each| each.weight)
                    .sum()
            };
            assert_eq!(
                [State::Running, State::Blocked].map::<_, u64>(weight),
                expected,
                "{span:?}"
            );
            let marker = &profile.threads[0].markers[0];
            assert_eq!(
                (marker.start, marker.end),
                (span.start.max(100), Some(span.end.min(900)))
            );
        }
    }
}
