//! Notes for how long the cgroup was held back while a collector ran.

use crate::Nanos;
use crate::os::cgroup::CpuQuota;
use crate::profile::{Span, SpanKind};

#[derive(Default)]
pub struct Throttling {
    pub spans: Vec<Span>,
    /// When the present span began, and the time throttled until then.
    start: Option<(Nanos, Nanos)>,
}

impl Throttling {
    pub fn begin_span(&mut self, now: Nanos) {
        self.start = CpuQuota::of_process().and_then(|quota| Some((now, quota.throttled()?)));
    }

    /// The next begins at once.
    pub fn end_span(&mut self, now: Nanos) {
        let earlier = self.start;
        self.begin_span(now);
        if let Some(((start, before), (_, after))) = earlier.zip(self.start)
            && let Some(quota) = CpuQuota::of_process().filter(|_| after > before)
        {
            let (total, quota) = (after - before, quota.millicpus);
            self.spans
                .push(Span::new(start, now, SpanKind::Throttled { total, quota }));
        }
    }
}
