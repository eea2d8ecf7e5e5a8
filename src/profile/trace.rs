//! When a thread worked for a span of a distributed trace.
//!
//! Every span has an id of its own, so ids as labels would soon use up the label sets. A sample
//! finds its span by its time instead.

use super::Thread;
use crate::Nanos;

/// The W3C ids of a span and of its trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SpanIds {
    pub trace: u128,
    pub span: u64,
}

/// An unbroken part of a thread's work for one span. A fiber switch or a flush ends a part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Traced {
    pub start: Nanos,
    /// The first instant that is outside.
    pub end: Nanos,
    pub ids: SpanIds,
}

impl SpanIds {
    /// None unless both are hexadecimal, and fit.
    pub fn parse(trace: &str, span: &str) -> Option<Self> {
        Some(Self {
            trace: u128::from_str_radix(trace, 16).ok()?,
            span: u64::from_str_radix(span, 16).ok()?,
        })
    }

    pub fn trace_text(self) -> String {
        format!("{:032x}", self.trace)
    }

    pub fn span_text(self) -> String {
        format!("{:016x}", self.span)
    }
}

/// The number in a trace's or a span's id, as a user typed it. Some tools drop leading zeros.
pub fn parse_trace_or_span_id(text: &str) -> Option<u128> {
    let is_id = (12..=32).contains(&text.len()) && text.bytes().all(|it| it.is_ascii_hexdigit());
    is_id.then(|| u128::from_str_radix(text, 16).ok())?
}

impl Thread {
    /// The span that the thread worked for at that time.
    pub fn span_at(&self, time: Nanos) -> Option<SpanIds> {
        let next = self.traced.partition_point(|part| part.end <= time);
        let part = self.traced.get(next)?;
        (part.start <= time).then_some(part.ids)
    }
}
