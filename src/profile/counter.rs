//! A track of a quantity over time, from a hook.

use super::Datum;

#[derive(Clone, Debug, PartialEq)]
pub struct Counter {
    pub pid: u32,
    /// In the Firefox Profiler's own terms. Its times are milliseconds since the profile's start.
    pub track: Datum,
}

impl Counter {
    pub fn later_by(mut self, nanoseconds: i64) -> Self {
        let shift = |time: &Datum| {
            time.as_f64().map_or(time.clone(), |ms| Datum::Float(ms + nanoseconds as f64 / 1e6))
        };
        let mut samples = self.track.get("samples").cloned().unwrap_or_default();
        if let Some(Datum::List(times)) = samples.get("time") {
            samples.set("time", Datum::List(times.iter().map(shift).collect()));
        }
        self.track.set("samples", samples);
        self
    }
}
