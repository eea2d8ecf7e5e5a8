//! A track of a quantity over time, from a hook.

use super::{Datum, Process};
use crate::Nanos;
use crate::memory;

#[derive(Clone, Debug, PartialEq)]
pub struct Counter {
    pub process: Process,
    /// In the Firefox Profiler's own terms. Its times are milliseconds since the profile's start.
    pub track: Datum,
}

impl Counter {
    /// Like `clone`, but a lack of [`memory`] unwinds.
    pub fn checked_clone(&self) -> Self {
        Self {
            process: self.process,
            track: self.track.checked_clone(),
        }
    }

    pub fn later_by(mut self, nanoseconds: i64) -> Self {
        let shift = |time: &Datum| match time.as_f64() {
            Some(milliseconds) => Datum::Float(milliseconds + nanoseconds as f64 / 1e6),
            None => time.checked_clone(),
        };
        let mut samples = self
            .track
            .get("samples")
            .map_or(Datum::Nil, Datum::checked_clone);
        if let Some(Datum::List(times)) = samples.get("time") {
            samples.set(
                "time",
                Datum::List(memory::collect(times.iter().map(shift))),
            );
        }
        self.track.set("samples", samples);
        self
    }

    /// Keeps the readings between two times, which count from the profile's start. Readings are
    /// deltas, so the earlier ones are summed into a first reading.
    pub fn within(mut self, from: i64, until: Nanos) -> Self {
        let Some(samples) = self.track.get("samples") else {
            return self;
        };
        let column = |name| {
            samples
                .list(name)
                .iter()
                .map(|number| number.as_f64().unwrap_or(0.0))
        };
        let (from, until) = (from as f64 / 1e6, until as f64 / 1e6);
        let early = column("time").take_while(|&time| time < from).count();
        let end = column("time")
            .take_while(|&time| time <= until)
            .count()
            .max(early);
        let before: f64 = column("count").take(early).sum();
        let cut = |(name, rows): &(Datum, Datum)| {
            let rows = match (name.as_str(), rows) {
                (Some("length"), _) => ((end - early.saturating_sub(1)) as u64).into(),
                (name, Datum::List(rows)) if rows.len() >= end => {
                    let first = (early > 0).then(|| match name {
                        Some("time") => Datum::Float(from),
                        Some("count") => Datum::Float(before),
                        _ => rows[early - 1].checked_clone(),
                    });
                    let rest = rows[early..end].iter().map(Datum::checked_clone);
                    Datum::List(memory::collect(first.into_iter().chain(rest)))
                }
                _ => rows.checked_clone(),
            };
            (name.clone(), rows)
        };
        let samples = Datum::Map(memory::collect(samples.entries().iter().map(cut)));
        self.track.set("samples", samples);
        self
    }
}
