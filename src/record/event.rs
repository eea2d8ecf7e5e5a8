//! What the handler and the hooks report, and its layout in the ring.

use crate::Nanos;
use crate::profile::{Clocks, DropReason, GcInfo, GcPhase, LabelsId, Resource, State};
use crate::record::{Full, Position, Ring};
use crate::stack_table::{FrameBuffer, Frames};
use serde::{Deserialize, Serialize};

/// A number given to one thread alone. Ruby reuses a dead thread's address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Serial(pub u64);

/// The ticks that fell while a thread was in one state.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ticks {
    pub state: State,
    /// The real time that the thread was seen in that state. One instant, for a running thread.
    pub seen: (Nanos, Nanos),
    pub from: Position,
    pub until: Position,
}

impl Ticks {
    pub fn any(&self) -> bool {
        self.until > self.from
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// Ticks to charge to the frames that come with the event. A running thread should have had a
    /// walk for each tick; `backlog` is why it didn't, if there are several. There may be none, if
    /// the tick fell just before the thread began to run.
    Sampled {
        ticks: Ticks,
        backlog: DropReason,
        usage: Usage,
    },
    /// The thread is computing without the GVL. Its native frames come with the event.
    Computing {
        at: Nanos,
    },
    /// Ticks for which there is no stack.
    Missed {
        ticks: Ticks,
        reason: DropReason,
    },
    /// A long span in one state, from `start` until the clocks were read.
    StateSpan {
        state: State,
        start: Nanos,
        clocks: Clocks,
    },
    GcPhase {
        phase: GcPhase,
        at: Nanos,
    },
    GcPause {
        start: Nanos,
        end: Nanos,
        info: GcInfo,
    },
    /// The fiber with this object id took over. Its frames come with the event.
    FiberSwitch {
        at: Nanos,
        fiber: u64,
        skipped: SkippedSwitches,
    },
    /// A lock or a pool that the thread or the fiber held or waited for, in its last `Sampled` or
    /// `FiberWait`. That event's ticks are repeated, in case it didn't fit in the ring.
    LockUse {
        ticks: (Position, Position),
        lock_use: LockUse,
    },
    /// A wait of a fiber that a scheduler had suspended. Its frames come with the event. It stands
    /// for `total`, which is more than its length if shorter waits were left out.
    FiberWait {
        ticks: Ticks,
        total: Nanos,
        labels: LabelsId,
    },
    EventLoopHeld {
        start: Nanos,
        end: Nanos,
    },
    /// Between two readings of its CPU clock, the thread had the GVL for `running`, and no CPU for
    /// `total` of that.
    CpuWait {
        start: Nanos,
        end: Nanos,
        total: Nanos,
        running: Nanos,
    },
    /// The last event of a thread, because it exited or the profile ended.
    Closed {
        clocks: Clocks,
        skipped: SkippedSwitches,
        exited: bool,
        cpu: Nanos,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum LockUse {
    /// Comes before any other use in the same ticks.
    Awaits(Resource),
    /// Held, and something is waiting for it now.
    HoldsContended(Resource),
    /// Held, with no waiter now, though an earlier waiter may have given up.
    Holds(Resource),
}

/// What else is known of a thread when its stack is taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub labels: LabelsId,
    /// The thread's CPU clock, if a collector weighs by CPU time.
    pub cpu: Nanos,
    /// The share of a blocked span in which the thread computed.
    pub computing: f32,
}

/// Fiber switches that came too fast to be recorded one by one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SkippedSwitches {
    pub count: u64,
    pub since: Nanos,
}

/// Room for the largest encoded event.
const HEAD_WORDS: usize = 12;

/// Queues an event and its frames. Signal-safe.
///
/// The record is the encoded event in [`HEAD_WORDS`] words, then two words for each frame, root
/// first.
pub fn push(ring: &Ring, thread: Serial, event: &Event, frames: Frames) -> Result<(), Full> {
    let mut head = [[0; 8]; HEAD_WORDS];
    postcard::to_slice(&(thread, event), head.as_flattened_mut()).map_err(|_| Full)?;
    let len = HEAD_WORDS + 2 * frames.len();
    ring.push(
        len,
        head.iter()
            .map(|&bytes| u64::from_ne_bytes(bytes))
            .chain(frames.words()),
    )
}

/// The ring's consumer.
#[derive(Default)]
pub struct Reader {
    words: Vec<u64>,
    frames: FrameBuffer,
}

impl Reader {
    /// Takes the oldest event and its frames.
    pub fn pop(&mut self, ring: &Ring) -> Option<(Serial, Event, Frames<'_>)> {
        if !ring.pop(&mut self.words) {
            return None;
        }
        let (head, frames) = self.words.split_first_chunk::<HEAD_WORDS>()?;
        let (thread, event) =
            postcard::from_bytes(head.map(u64::to_ne_bytes).as_flattened()).ok()?;
        self.frames.read_words(frames);
        Some((thread, event, self.frames.frames()))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_largest_events_come_back_whole() {
        const BIG: u64 = u64::MAX;
        let ticks = Ticks {
            state: State::Gc,
            seen: (BIG, BIG),
            from: Position(BIG),
            until: Position(BIG),
        };
        let clocks = Clocks {
            at: BIG,
            running: BIG,
            blocked: BIG,
            stalled: BIG,
            switches: BIG,
        };
        let frames = Frames::new(&[BIG, 8], &[-3, 0]);
        let (ring, mut reader) = (Ring::new(64), Reader::default());
        for event in [
            Event::Sampled {
                ticks,
                backlog: DropReason::Late,
                usage: Usage {
                    labels: LabelsId(u16::MAX),
                    cpu: BIG,
                    computing: 0.5,
                },
            },
            Event::FiberWait {
                ticks,
                total: BIG,
                labels: LabelsId(u16::MAX),
            },
            Event::StateSpan {
                state: State::Blocked,
                start: BIG,
                clocks,
            },
            Event::Closed {
                clocks,
                skipped: SkippedSwitches {
                    count: BIG,
                    since: BIG,
                },
                exited: true,
                cpu: BIG,
            },
        ] {
            push(&ring, Serial(BIG), &event, frames).unwrap();
            assert_eq!(reader.pop(&ring), Some((Serial(BIG), event, frames)));
        }
    }
}
