//! Keeps a bounded number of requests.
//!
//! When the log is full, pairs of requests with the same name and neighbouring lengths are merged
//! into one record. So counts stay exact and percentiles close. The slowest are spared.

use super::event::Serial;
use crate::Nanos;
use crate::memory::{self, Grow};
use crate::profile::{LabelsId, Request, Thread};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

const MOST: usize = 50_000;
const SLOWEST: usize = 1000;
const MOST_NAMES: usize = 10_000;
/// How many of a request's renamings are followed.
pub const RENAMINGS: usize = 6;

pub struct Entry {
    pub thread: Serial,
    pub request: Request,
    pub provisional: Option<Provisional>,
}

/// A request's labels before its last name was known, and until when it had them.
#[derive(Clone, Copy)]
pub struct Provisional {
    pub first: LabelsId,
    pub later: [Option<LabelsId>; RENAMINGS],
    pub until: Nanos,
}

#[derive(Default)]
pub struct RequestLog {
    entries: Vec<Entry>,
    /// By thread and start.
    unfinished: BTreeMap<(Serial, Nanos), Entry>,
    names: FxHashSet<Arc<str>>,
}

impl RequestLog {
    /// Interns a name.
    pub fn name(&mut self, name: &str) -> Arc<str> {
        if let Some(known) = self.names.get(name) {
            return known.clone();
        }
        let is_full = self.names.len() >= MOST_NAMES;
        let name = Arc::<str>::from(if is_full { "(other)" } else { name });
        self.names.make_room(1);
        self.names.insert(name.clone());
        name
    }

    /// The entry replaces any earlier one of the same request.
    pub fn push(&mut self, entry: Entry) {
        let key = (entry.thread, entry.request.start);
        if entry.request.is_unfinished {
            memory::check();
            self.unfinished.insert(key, entry);
            return;
        }
        self.unfinished.remove(&key);
        if self.entries.len() >= MOST {
            self.thin();
        }
        memory::push(&mut self.entries, entry);
    }

    /// In order of their ends. The unfinished requests come last.
    pub fn into_entries(mut self) -> impl Iterator<Item = Entry> {
        self.entries.sort_unstable_by_key(|entry| entry.request.end);
        (self.entries.into_iter()).chain(self.unfinished.into_values())
    }

    fn thin(&mut self) {
        let entries = &mut self.entries;
        entries.select_nth_unstable_by_key(SLOWEST, |entry| Reverse(entry.request.length()));
        entries[SLOWEST..].sort_unstable_by(|a, b| {
            let [a, b] = [a, b].map(|entry| (&*entry.request.name, entry.request.length()));
            a.cmp(&b)
        });
        let mut random = fastrand::Rng::with_seed(entries[0].request.start);
        let (mut index, mut is_single) = (0, true);
        entries.dedup_by(|next, last| {
            index += 1;
            let pairs = index > SLOWEST && is_single && next.request.name == last.request.name;
            is_single = !pairs;
            if pairs {
                let count = next.request.left_out + last.request.left_out + 2;
                if random.u64(..count) <= next.request.left_out {
                    std::mem::swap(next, last);
                }
                last.request.left_out = count - 1;
            }
            pairs
        });
    }
}

impl Entry {
    /// Adds the request to its thread, and gives its early samples its final labels.
    pub fn add_to(self, thread: &mut Thread) {
        let Request { start, labels, .. } = self.request;
        if let Some(provisional) = self.provisional {
            let first = thread.samples.partition_point(|sample| sample.time < start);
            let samples = thread.samples[first..]
                .iter_mut()
                .map(|it| (it.time, &mut it.labels));
            let first = thread
                .allocations
                .partition_point(|object| object.time < start);
            let objects = thread.allocations[first..]
                .iter_mut()
                .map(|it| (it.time, &mut it.labels));
            let is_early = |(time, _): &(Nanos, &mut LabelsId)| *time <= provisional.until;
            for (_, id) in samples
                .take_while(is_early)
                .chain(objects.take_while(is_early))
            {
                if *id == provisional.first || provisional.later.contains(&Some(*id)) {
                    *id = labels;
                }
            }
        }
        memory::push(&mut thread.requests, self.request);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_keeps_its_counts_its_median_and_its_slowest() {
        let (mut log, mut random) = (RequestLog::default(), fastrand::Rng::with_seed(1));
        let mut lengths = Vec::from_iter(0..400_000u64);
        random.shuffle(&mut lengths);
        for end in lengths {
            let name = log.name(if end % 1000 == 0 { "rare" } else { "common" });
            let request = Request {
                name,
                end,
                ..Request::default()
            };
            log.push(Entry {
                thread: Serial(1),
                request,
                provisional: None,
            });
        }
        let count = |has: &dyn Fn(&Request) -> bool| -> f64 {
            let requests = log.entries.iter().map(|entry| &entry.request);
            requests
                .filter(|request| has(request))
                .map(Request::count)
                .sum()
        };
        assert!(log.entries.len() <= MOST);
        assert_eq!(
            [count(&|_| true), count(&|it| &*it.name == "rare")],
            [400_000.0, 400.0]
        );
        assert_eq!(count(&|it| it.end >= 399_000 && it.left_out == 0), 1000.0);
        assert!((count(&|it| it.end < 200_000) / 200_000.0 - 1.0).abs() < 0.01);
    }
}
