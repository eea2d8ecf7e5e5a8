//! Sums a test suite by file and by phase, and keeps the records of its slowest tests.

use crate::analysis::notifications::TimeRanges;
use crate::analysis::requests::finished;
use crate::analysis::{Filter, Loads, WaitKind, WaitKinds};
use crate::profile::{LabelsId, Profile, Request, Sample, State};
use crate::rows::Sums;
use crate::{memory, sort};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;

/// The parts of a suite's time. A test's sleeps are in none of its other phases.
#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Loading,
    Context,
    SetUp,
    Let,
    Body,
    Sleep,
    Between,
}

impl Phase {
    pub const COUNT: usize = Self::Between as usize + 1;

    fn of_label(value: &str) -> Self {
        match value {
            "context" => Self::Context,
            "let" => Self::Let,
            "body" => Self::Body,
            _ => Self::SetUp,
        }
    }
}

#[derive(Default)]
pub struct Suite {
    pub files: Sums<String, TestFile>,
    /// Slowest first.
    pub slowest: Vec<Request>,
    /// Sampled seconds, by [`Phase`].
    pub phases: [f64; Phase::COUNT],
    most_kept: usize,
    /// The indexes of the threads that have begun their tests.
    begun: FxHashSet<usize>,
}

#[derive(Default)]
pub struct TestFile {
    pub tests: f64,
    /// By the clock, with the hooks that run once for a group.
    pub seconds: f64,
    /// None if nothing counted queries.
    pub queries: Option<f64>,
    /// Sampled seconds, by [`Phase`].
    pub phases: [f64; Phase::COUNT],
}

impl Suite {
    pub(super) fn keeping(most_kept: usize) -> Self {
        Self {
            most_kept,
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.files.values.is_empty()
    }

    pub(super) fn add(&mut self, part: &Profile, filter: &Filter) {
        let mut ids = (0..part.labels.all().len()).map(|id| LabelsId(id as u16));
        if ids.any(|id| part.labels.is_of_suite(id)) {
            self.add_records(part, filter);
            self.add_samples(part, filter);
        }
    }

    fn add_records(&mut self, part: &Profile, filter: &Filter) {
        let all = finished(part, filter).into_iter().map(|it| it.request);
        for record in all.filter(|it| part.labels.is_of_suite(it.labels)) {
            let file = self.files.at(record.name.to_string());
            file.seconds += record.count() * record.length() as f64 / 1e9;
            if let Some(queries) = record.queries {
                *file.queries.get_or_insert(0.0) += record.count() * queries as f64;
            }
            if record.id.is_some() {
                file.tests += record.count();
                memory::push(&mut self.slowest, record.clone());
            }
        }
        sort::by_key(&mut self.slowest, |it| (Reverse(it.length()), it.start));
        self.slowest.truncate(self.most_kept);
    }

    /// Only the threads that run tests count, and each process's main thread as it loads.
    fn add_samples(&mut self, part: &Profile, filter: &Filter) {
        let (keeps_thread, keeps) = (filter.threads(), filter.samples(part));
        let (kinds, loads) = (WaitKinds::new(part), Loads::new(part));
        let threads = part.threads.iter().zip(TimeRanges::all(part)).enumerate();
        for (index, (thread, ranges)) in threads.filter(|(_, it)| keeps_thread(it.0)) {
            let records = thread.requests.iter();
            let records = records.filter(|it| part.labels.is_of_suite(it.labels));
            let first = records.map(|it| it.start).min();
            let had_begun = self.begun.contains(&index);
            self.begun.extend(first.map(|_| index));
            let phase_of = |sample: &Sample| {
                let is_blocked = sample.state == State::Blocked;
                match part.labels.value(sample.labels, "test_phase") {
                    Some(_) if first.is_none() => None,
                    Some(_) if is_blocked && kinds.of(sample.stack) == WaitKind::Sleep => {
                        Some(Phase::Sleep)
                    }
                    Some(label) => Some(Phase::of_label(label)),
                    None if !thread.identity.is_main || sample.state == State::GvlWait => None,
                    // A runner that waits for its workers adds no time of its own.
                    None if is_blocked && loads.file_of(sample.stack).is_none() => None,
                    None if had_begun || first.is_some_and(|it| it < sample.time) => {
                        Some(Phase::Between)
                    }
                    None => Some(Phase::Loading),
                }
            };
            for sample in thread
                .samples
                .iter()
                .filter(|it| keeps(it.stack, it.labels))
            {
                let Some(phase) = phase_of(sample) else {
                    continue;
                };
                let seconds = sample.weight as f64 * part.meta.interval as f64 / 1e9;
                self.phases[phase as usize] += seconds;
                let file = ranges.at(sample.time).and_then(|it| it.route);
                if let Some(file) =
                    file.filter(|_| part.labels.value(sample.labels, "suite").is_some())
                {
                    self.files.at(file.into()).phases[phase as usize] += seconds;
                }
            }
        }
    }
}
