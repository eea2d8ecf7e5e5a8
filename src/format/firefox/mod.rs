//! The Firefox Profiler's processed format, version 48, with tables per thread.
//!
//! Viewers upgrade older versions and refuse newer ones. Threads are converted and written one at
//! a time. Times are milliseconds since the profile's start. What the format has no place for is
//! under keys that begin with `vernierRs`, which viewers ignore.

mod category;
mod columns;
mod exact;
pub mod layout;
mod meta;
mod read;
mod request;
mod request_index;
mod schema;
mod tables;
mod thread;

pub use read::{outline, read};

use crate::memory::{self, Grow};
use crate::profile::{Annotations, Counter, Datum, ProcessNames, Profile};
use layout::COUNTER_PROCESS;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Serialize, Serializer};
use std::io::{self, Write};

pub fn write(profile: &Profile, annotations: &Annotations, out: &mut impl Write) -> io::Result<()> {
    let processes = ProcessNames::of(profile);
    let document = Document {
        meta: meta::describe(profile, annotations),
        libs: [],
        counters: counter_tracks(profile, &processes),
        threads: Threads(profile, &processes),
    };
    Ok(serde_json::to_writer(out, &document)?)
}

#[derive(Serialize)]
struct Document<'a> {
    meta: serde_json::Value,
    libs: [(); 0],
    counters: Vec<Datum>,
    threads: Threads<'a>,
}

struct Threads<'a>(&'a Profile, &'a ProcessNames);

impl Serialize for Threads<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // The viewer wants each thread's id to be its own, but Ruby threads share native ones.
        let mut taken = FxHashSet::from_iter([0]);
        serializer.collect_seq(self.0.threads.iter().enumerate().map(|(index, thread)| {
            taken.make_room(1);
            let is_first = taken.insert(thread.tid);
            let tid = if is_first {
                thread.tid.into()
            } else {
                format!("{}.{index}", thread.tid).into()
            };
            thread::convert(self.0, thread, self.1.get(thread.process()), tid)
        }))
    }
}

/// The hooks' counters, each with its process and that process's first thread.
fn counter_tracks(profile: &Profile, processes: &ProcessNames) -> Vec<Datum> {
    let mut first_threads = FxHashMap::default();
    for (index, thread) in (0u64..).zip(&profile.threads) {
        first_threads.make_room(1);
        first_threads.entry(thread.process()).or_insert(index);
    }
    let track = |counter: &Counter| {
        let main_thread = first_threads.get(&counter.process).copied().unwrap_or(0);
        let mut track = counter.track.checked_clone();
        track.set("pid", processes.get(counter.process).into());
        if counter.process.id != 0 {
            track.set(COUNTER_PROCESS, counter.process.id.into());
        }
        track.set("mainThreadIndex", main_thread.into());
        track
    };
    memory::collect(profile.meta.counters.iter().map(track))
}
