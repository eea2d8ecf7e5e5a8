//! Instants and intervals on a thread's timeline.

use super::{Datum, State};
use crate::Nanos;
use crate::stack_table::StackId;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq)]
pub struct Marker {
    pub start: Nanos,
    /// None for an instant.
    pub end: Option<Nanos>,
    /// Where the thread was.
    pub cause: Option<StackId>,
    pub detail: Detail,
}

/// The numbers are the Firefox Profiler's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Instant = 0,
    Interval = 1,
    IntervalStart = 2,
    IntervalEnd = 3,
}

impl Phase {
    pub const ALL: [Self; 4] = [
        Self::Instant,
        Self::Interval,
        Self::IntervalStart,
        Self::IntervalEnd,
    ];
}

#[derive(Clone, Debug, PartialEq)]
pub enum Detail {
    ThreadStarted,
    ThreadExited,
    /// One span with the GVL, without it, or waiting for it.
    StateSpan(State),
    /// A run of spans too short to show one by one. Holds how far each clock moved.
    Switching(Box<Clocks>),
    GcPhase(GcPhase),
    GcPause(GcInfo),
    FiberSwitch {
        fiber: u64,
    },
    FiberRunning {
        fiber: u64,
    },
    FibersAlternating {
        switches: u64,
    },
    User(Arc<UserMarker>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct UserMarker {
    pub name: String,
    pub phase: Phase,
    pub data: Datum,
}

/// A thread's exact time in each GVL state, as read at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clocks {
    pub at: Nanos,
    pub running: Nanos,
    pub blocked: Nanos,
    pub stalled: Nanos,
    /// How many times the thread took the GVL.
    pub switches: u64,
}

impl Clocks {
    pub fn time_in(&mut self, state: State) -> &mut Nanos {
        match state {
            State::Running | State::Gc => &mut self.running,
            State::Blocked | State::Native => &mut self.blocked,
            State::GvlWait => &mut self.stalled,
        }
    }

    /// Moves on to `time`, in one state.
    pub fn advance(&mut self, state: State, time: Nanos) {
        let length = time.saturating_sub(self.at);
        *self.time_in(state) += length;
        self.at += length;
    }

    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            at: self.at.saturating_sub(earlier.at),
            running: self.running.saturating_sub(earlier.running),
            blocked: self.blocked.saturating_sub(earlier.blocked),
            stalled: self.stalled.saturating_sub(earlier.stalled),
            switches: self.switches.saturating_sub(earlier.switches),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum GcPhase {
    Start,
    EndMark,
    EndSweep,
}

/// Three entries of `GC.latest_gc_info`, each an index into [`GcInfo::WORDS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GcInfo(pub [Option<u8>; 3]);

impl GcInfo {
    pub const KEYS: [&str; 3] = ["gc_by", "major_by", "state"];
    pub const WORDS: [&str; 14] = [
        "newobj",
        "malloc",
        "method",
        "capi",
        "stress",
        "nofree",
        "oldgen",
        "shady",
        "force",
        "oldmalloc",
        "none",
        "marking",
        "sweeping",
        "compacting",
    ];

    /// Whether a new object found no free slot, and so set the collection off.
    pub fn is_for_slots(self) -> bool {
        self.0[0].and_then(|index| Self::WORDS.get(usize::from(index))) == Some(&"newobj")
    }

    fn fields(self) -> impl Iterator<Item = (&'static str, Datum)> {
        let word = |index: Option<u8>| Some(Datum::symbol(Self::WORDS.get(usize::from(index?))?));
        Self::KEYS
            .into_iter()
            .zip(self.0)
            .filter_map(move |(key, index)| Some((key, word(index)?)))
    }
}

impl Marker {
    pub fn instant(at: Nanos, detail: Detail) -> Self {
        Self {
            start: at,
            end: None,
            cause: None,
            detail,
        }
    }

    pub fn interval(start: Nanos, end: Nanos, detail: Detail) -> Self {
        Self {
            start,
            end: Some(end),
            cause: None,
            detail,
        }
    }

    pub fn name(&self) -> &str {
        self.detail.name_and_type().0
    }

    pub fn phase(&self) -> Phase {
        match &self.detail {
            Detail::User(user) => user.phase,
            _ if self.end.is_some() => Phase::Interval,
            _ => Phase::Instant,
        }
    }

    /// The end to write to a file: none for an instant or an interval's start.
    pub fn shown_end(&self) -> Option<Nanos> {
        match self.phase() {
            Phase::Instant | Phase::IntervalStart => None,
            Phase::Interval | Phase::IntervalEnd => self.end.or(Some(self.start)),
        }
    }

    /// The payload. `cause` is the id that [`Self::cause`] has in the caller's stack table.
    pub fn data(&self, cause: Option<StackId>) -> Datum {
        let mut data = self.detail.data();
        if let Some(stack) = cause {
            data.set(
                "cause",
                Datum::fields([("stack", u64::from(stack.0).into())]),
            );
        }
        data
    }
}

impl Detail {
    /// The profiler's own marker with this name and payload, if there is one. A payload doesn't
    /// hold the marker's length, so the caller sets [`Clocks::at`].
    pub fn built_in(name: &str, data: &Datum) -> Option<Self> {
        let number = |key| data.get(key).and_then(Datum::as_u64);
        let word = |key| {
            let word = data.get(key)?.as_str()?;
            GcInfo::WORDS
                .iter()
                .position(|&known| known == word)
                .map(|index| index as u8)
        };
        let detail = match data.get("type")?.as_str()? {
            "GVL_THREAD_STARTED" => Self::ThreadStarted,
            "GVL_THREAD_EXITED" => Self::ThreadExited,
            "THREAD_RUNNING" => Self::StateSpan(State::Running),
            "THREAD_SUSPENDED" => Self::StateSpan(State::Blocked),
            "THREAD_STALLED" => Self::StateSpan(State::GvlWait),
            "THREAD_SWITCHING" => Self::Switching(Box::new(Clocks {
                at: 0,
                running: number("running")?,
                blocked: number("suspended")?,
                stalled: number("stalled")?,
                switches: number("switches")?,
            })),
            "GC_START" => Self::GcPhase(GcPhase::Start),
            "GC_END_MARK" => Self::GcPhase(GcPhase::EndMark),
            "GC_END_SWEEP" => Self::GcPhase(GcPhase::EndSweep),
            "GC_PAUSE" => Self::GcPause(GcInfo(GcInfo::KEYS.map(word))),
            "FIBER_SWITCH" => Self::FiberSwitch {
                fiber: number("fiber_id")?,
            },
            "FIBER_RUNNING" => Self::FiberRunning {
                fiber: number("fiber_id")?,
            },
            "FIBERS_ALTERNATING" => Self::FibersAlternating {
                switches: number("switches")?,
            },
            _ => return None,
        };
        (detail.name_and_type().0 == name).then_some(detail)
    }

    fn name_and_type(&self) -> (&str, &'static str) {
        match self {
            Self::ThreadStarted => ("Thread started", "GVL_THREAD_STARTED"),
            Self::ThreadExited => ("Thread exited", "GVL_THREAD_EXITED"),
            Self::StateSpan(State::Running | State::Gc) => ("Thread Running", "THREAD_RUNNING"),
            Self::StateSpan(State::Blocked | State::Native) => {
                ("Thread Suspended", "THREAD_SUSPENDED")
            }
            Self::StateSpan(State::GvlWait) => ("Thread Stalled", "THREAD_STALLED"),
            Self::Switching(_) => ("Thread Switching", "THREAD_SWITCHING"),
            Self::GcPhase(GcPhase::Start) => ("GC start", "GC_START"),
            Self::GcPhase(GcPhase::EndMark) => ("GC end marking", "GC_END_MARK"),
            Self::GcPhase(GcPhase::EndSweep) => ("GC end sweeping", "GC_END_SWEEP"),
            Self::GcPause(_) => ("GC pause", "GC_PAUSE"),
            Self::FiberSwitch { .. } => ("Fiber Switch", "FIBER_SWITCH"),
            Self::FiberRunning { .. } => ("Fiber Running", "FIBER_RUNNING"),
            Self::FibersAlternating { .. } => ("Fibers Alternating", "FIBERS_ALTERNATING"),
            Self::User(user) => (&user.name, ""),
        }
    }

    fn data(&self) -> Datum {
        let kind = [("type", Datum::symbol(self.name_and_type().1))].into_iter();
        match self {
            Self::User(user) => user.data.checked_clone(),
            Self::GcPause(info) => Datum::fields(kind.chain(info.fields())),
            Self::Switching(clocks) => Datum::fields(kind.chain([
                ("running", clocks.running.into()),
                ("suspended", clocks.blocked.into()),
                ("stalled", clocks.stalled.into()),
                ("switches", clocks.switches.into()),
            ])),
            &Self::FiberSwitch { fiber } | &Self::FiberRunning { fiber } => {
                Datum::fields(kind.chain([("fiber_id", fiber.into())]))
            }
            &Self::FibersAlternating { switches } => {
                Datum::fields(kind.chain([("switches", switches.into())]))
            }
            _ => Datum::fields(kind),
        }
    }
}
