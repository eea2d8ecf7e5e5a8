//! The tracks of RSS, from the `memory_usage` hook.

use crate::memory;
use crate::profile::{Datum, Process, Profile};

/// The most readings in all tracks, but that each keeps its first.
const MOST_READINGS: usize = 2000;

/// A process, and each reading's time and bytes.
#[derive(Default)]
pub struct Tracks(pub Vec<(Process, Vec<[f64; 2]>)>);

impl Tracks {
    /// The hook's counts are changes.
    pub fn add(&mut self, part: &Profile) {
        let is_rss = |track: &Datum| track.get("name").and_then(Datum::as_str) == Some("memory");
        let counters = part.meta.counters.iter().filter(|it| is_rss(&it.track));
        let tracks = counters.filter_map(|counter| {
            let (samples, mut bytes) = (counter.track.get("samples")?, 0.0);
            let (times, changes) = (samples.list("time"), samples.list("count"));
            let readings = times.iter().zip(changes).filter_map(|(time, change)| {
                bytes += change.as_f64()?;
                Some([(time.as_f64()? * 1e6).round(), bytes])
            });
            Some((counter.process, memory::collect(readings)))
        });
        memory::extend(&mut self.0, tracks);
        let count = self.0.len();
        for (_, readings) in &mut self.0 {
            let stride = (readings.len() * count).div_ceil(MOST_READINGS).max(1);
            *readings = memory::collect(readings.iter().copied().step_by(stride));
        }
    }
}
