//! The Firefox Profiler's processed format, version 48, with tables per thread.
//!
//! Viewers upgrade older versions and refuse newer ones. Threads are converted and written one at
//! a time. Times are milliseconds since the profile's start.

mod category;
mod columns;
mod meta;
mod schema;
mod tables;
mod thread;

use crate::Nanos;
use crate::profile::{Datum, Profile};
use rustc_hash::FxHashSet;
use serde::{Serialize, Serializer};
use std::io::{self, Write};

/// Writes the profile, with the user's `metadata` for the viewer's information panel.
pub fn write(profile: &Profile, metadata: &Datum, out: &mut impl Write) -> io::Result<()> {
    let document = Document {
        meta: meta::describe(profile, metadata),
        libs: [],
        counters: profile.meta.counters.iter().map(|counter| adopt_counter(profile, counter)).collect(),
        threads: Threads(profile),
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

struct Threads<'a>(&'a Profile);

impl Serialize for Threads<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // The viewer wants each thread's id to be its own, but Ruby threads share native ones.
        let mut taken = FxHashSet::from_iter([0]);
        serializer.collect_seq(self.0.threads.iter().enumerate().map(|(index, thread)| {
            let is_first = taken.insert(thread.tid);
            let tid = if is_first { thread.tid.into() } else { format!("{}.{index}", thread.tid).into() };
            thread::convert(self.0, thread, tid)
        }))
    }
}

/// Puts a hook's counter in this profile's process, and on its time axis.
fn adopt_counter(profile: &Profile, counter: &Datum) -> Datum {
    let origin = profile.meta.started_at as f64 / 1e6;
    let shift = |time: &Datum| match *time {
        Datum::Integer(ms) => Datum::Float(ms as f64 - origin),
        Datum::Float(ms) => Datum::Float(ms - origin),
        _ => time.clone(),
    };
    let mut samples = counter.get("samples").cloned().unwrap_or_default();
    if let Some(Datum::List(times)) = samples.get("time") {
        samples.set("time", Datum::List(times.iter().map(shift).collect()));
    }
    let mut counter = counter.clone();
    counter.set("samples", samples);
    counter.set("pid", profile.meta.pid.to_string().into());
    counter.set("mainThreadIndex", 0.into());
    counter
}

fn milliseconds(profile: &Profile, time: Nanos) -> f64 {
    time.wrapping_sub(profile.meta.started_at) as i64 as f64 / 1e6
}
