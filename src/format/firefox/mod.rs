//! The Firefox Profiler's processed format, in either [`Layout`].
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
mod shared;
mod tables;
mod thread;

pub use read::{outline, read};

use crate::memory::{self, Grow};
use crate::profile::{Annotations, Counter, Datum, ProcessNames, Profile};
use layout::{COUNTER_PROCESS, Layout};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Serialize, Serializer};
use std::cell::RefCell;
use std::io::{self, Write};
use tables::Tables;

pub fn write(
    profile: &Profile,
    annotations: &Annotations,
    layout: Layout,
    out: &mut impl Write,
) -> io::Result<()> {
    let (processes, mut schemas) = (ProcessNames::of(profile), schema::list(profile));
    let mut counters = counter_tracks(profile, &processes);
    let shared = (layout == Layout::Shared).then(|| {
        counters.iter_mut().for_each(shared::add_display);
        let text_fields = shared::restate_schemas(profile, &mut schemas);
        RefCell::new(Tables::shared(profile, text_fields))
    });
    let document = Document {
        meta: meta::describe(profile, annotations, layout, schemas),
        libs: [],
        counters,
        threads: Threads(profile, &processes, shared.as_ref()),
        shared: shared.as_ref(),
    };
    Ok(serde_json::to_writer(out, &document)?)
}

#[derive(Serialize)]
struct Document<'a, 'b> {
    meta: serde_json::Value,
    libs: [(); 0],
    counters: Vec<Datum>,
    threads: Threads<'a, 'b>,
    /// Comes last, since writing the threads fills it.
    #[serde(skip_serializing_if = "Option::is_none")]
    shared: Option<&'b RefCell<Tables<'a>>>,
}

struct Threads<'a, 'b>(
    &'a Profile,
    &'a ProcessNames,
    Option<&'b RefCell<Tables<'a>>>,
);

impl Serialize for Threads<'_, '_> {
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
            thread::convert(self.0, thread, self.1.get(thread.process()), tid, self.2)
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
