//! Stretches of a thread's time that explain its waits, and other threads'.

use super::{LabelsId, State};
use crate::Nanos;
use crate::stack_table::StackId;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub start: Nanos,
    pub end: Nanos,
    /// Where the thread or the fiber was, for the kinds that are about one place.
    pub stack: Option<StackId>,
    pub labels: LabelsId,
    pub kind: SpanKind,
}

/// These names are in files. The first three begin and end on whole intervals, so two spans overlap
/// just when the same tick fell in both.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SpanKind {
    Awaits(Resource),
    Holds {
        resource: Resource,
        state: State,
        /// The lock that it was waiting for meanwhile.
        awaits: Option<Resource>,
    },
    /// It was woken to take the lock, and was waiting for the GVL.
    IsNextFor(Resource),
    /// The sum of the waits, within the span, of fibers that a scheduler had suspended.
    FibersWaited {
        total: Nanos,
    },
    /// One of a scheduler's fibers didn't yield, while others were suspended.
    EventLoopHeld,
    /// Of the time `running` in which it had the GVL, it had no CPU for `total`.
    CpuWait {
        total: Nanos,
        running: Nanos,
    },
    /// The process's cgroup was over its quota, which is in thousandths of a CPU.
    Throttled {
        total: Nanos,
        quota: u64,
    },
}

/// A lock, or a pool of connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Resource {
    /// Tells it from the others that the process had at the time.
    pub id: u64,
    /// How many may hold it at once.
    pub capacity: u32,
}

impl Resource {
    pub fn lock(id: u64) -> Self {
        Self { id, capacity: 1 }
    }
}

impl Span {
    /// One that has no stack.
    pub fn new(start: Nanos, end: Nanos, kind: SpanKind) -> Self {
        Self {
            start,
            end,
            stack: None,
            labels: LabelsId::default(),
            kind,
        }
    }

    pub fn length(&self) -> Nanos {
        self.end.saturating_sub(self.start)
    }

    /// The part between two times, if there is one. Its totals shrink in proportion.
    pub fn within(mut self, from: Nanos, until: Nanos) -> Option<Self> {
        let whole = u128::from(self.length());
        (self.start, self.end) = (self.start.max(from), self.end.min(until));
        let kept = Some(u128::from(self.length())).filter(|&kept| kept > 0)?;
        let shrink = |amount: &mut Nanos| *amount = (u128::from(*amount) * kept / whole) as Nanos;
        match &mut self.kind {
            SpanKind::FibersWaited { total } | SpanKind::Throttled { total, .. } => shrink(total),
            SpanKind::CpuWait { total, running } => [total, running].into_iter().for_each(shrink),
            _ => {}
        }
        Some(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_of_a_span_has_its_share_of_the_total() {
        let waits = |start, end, total| Span::new(start, end, SpanKind::FibersWaited { total });
        assert_eq!(waits(10, 50, 400).within(0, 20), Some(waits(10, 20, 100)));
        assert_eq!(waits(10, 50, 400).within(50, 90), None);
    }
}
