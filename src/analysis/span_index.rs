//! Finds the span that a sample falls in, among those of a kind that never overlap.

use crate::Nanos;
use crate::memory;
use crate::profile::{Sample, Span, SpanKind, Thread};

pub struct SpanIndex<'a>(Vec<&'a Span>);

impl<'a> SpanIndex<'a> {
    pub fn of_cpu_waits(thread: &'a Thread) -> Self {
        Self::new(thread, |kind| matches!(kind, SpanKind::CpuWait { .. }))
    }

    pub fn of_long_turns(thread: &'a Thread) -> Self {
        Self::new(thread, |kind| kind == SpanKind::EventLoopHeld)
    }

    fn new(thread: &'a Thread, is_wanted: impl Fn(SpanKind) -> bool) -> Self {
        let mut spans = memory::collect(thread.spans.iter().filter(|span| is_wanted(span.kind)));
        spans.sort_unstable_by_key(|span| span.end);
        Self(spans)
    }

    pub fn at(&self, time: Nanos) -> Option<&'a Span> {
        let index = self.0.partition_point(|span| span.end < time);
        self.0.get(index).copied().filter(|span| span.start < time)
    }

    /// The share of a sample's time in which its thread had the GVL, but no CPU.
    pub fn cpu_wait_share(&self, sample: &Sample) -> f64 {
        match self.at(sample.time).map(|span| span.kind) {
            Some(SpanKind::CpuWait { total, running }) if sample.state.holds_gvl() => {
                (total as f64 / running.max(1) as f64).min(1.0)
            }
            _ => 0.0,
        }
    }
}
