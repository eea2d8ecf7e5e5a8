//! Charges the ticks that have passed to a thread's stack.
//!
//! Runs in the signal handler and in hooks, on the slot's own thread. Must not allocate Ruby objects.

use super::slot::Slot;
use super::{CLOCK, RING, registry, unwinding};
use crate::vm::walk::Walk;
use crate::vm::{fault_guard, gc};
use std::cell::UnsafeCell;
use std::ffi::c_void;
use vernier_rs_core::profile::{Clocks, DropReason, State};
use vernier_rs_core::record::event::{self, Event, Ticks, Usage};
use vernier_rs_core::record::{MAX_TARGETS, Position};
use vernier_rs_core::{Nanos, os};

/// What a walk is taken to cost beyond what can be timed: the signal's delivery and return.
const DELIVERY_COST: Nanos = 5_000;
/// A walk that seems to take longer was preempted.
const LONGEST_WALK: Nanos = 250_000;
/// Walks may take one part in this many of a thread's time, after a burst of this length.
const WALK_SHARE: u64 = 5;
const WALK_BURST: Nanos = 2_000_000;
/// A wait or a collection this long is worth a walk, whatever walks have cost.
const ALWAYS_WALK: Nanos = 1_000_000;
/// A thread that gets the GVL this quickly found it free.
const UNCONTENDED: Nanos = 2_000;

/// Where the code is running, which decides what it may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    /// Anywhere in the VM. No lock, no allocation, and the walk may fault.
    /// It has the handler's third argument.
    Signal(*mut c_void),
    /// At a point where the VM's own frames are in order.
    Hook,
    /// The same, in this thread's own collection, as it ends.
    GcEdge,
}

struct Buffer(UnsafeCell<Walk>);

// SAFETY: a buffer is used only by the thread that holds the seat of the same index.
unsafe impl Sync for Buffer {}

static BUFFERS: [Buffer; MAX_TARGETS] =
    [const { Buffer(UnsafeCell::new(Walk::new())) }; MAX_TARGETS];

/// A thread's time in one GVL state, up to when `clocks` were read.
#[derive(Clone, Copy)]
pub struct StateSpan {
    pub start: Nanos,
    pub ticks: Ticks,
    pub clocks: Clocks,
}

impl StateSpan {
    /// The event for a marker of its own, if it is long enough for any collector to want one.
    pub fn event(&self) -> Option<Event> {
        let Self {
            start,
            ticks,
            clocks,
        } = *self;
        (clocks.at - start >= CLOCK.interval()).then_some(Event::StateSpan {
            state: ticks.state,
            start,
            clocks,
        })
    }
}

impl Slot {
    /// The span with the GVL that is going on at `now`.
    #[inline]
    pub fn run_until(&self, now: Nanos, position: Position) -> StateSpan {
        let mut clocks = self.clocks();
        let start = clocks.at;
        clocks.advance(State::Running, now);
        StateSpan {
            start,
            ticks: self.ticks(State::Running, (now, now), position),
            clocks,
        }
    }

    /// The wait that is going on at `now`: first blocked, and then ready. Either may be empty.
    #[inline]
    pub fn wait_until(&self, now: Nanos, position: Position) -> [StateSpan; 2] {
        let contended = self
            .ready()
            .filter(|&(time, _)| now.saturating_sub(time) >= UNCONTENDED);
        let (ready_at, ready_position) = contended.unwrap_or((now, position));
        let (mut clocks, mut from) = (self.clocks(), self.accounted());
        [
            (State::Blocked, ready_at, ready_position),
            (State::Stalled, now, position),
        ]
        .map(|(state, end, until)| {
            let start = clocks.at;
            clocks.advance(state, end);
            let ticks = Ticks {
                state,
                seen: (start, clocks.at),
                from,
                until: until.max(from),
            };
            from = ticks.until;
            StateSpan {
                start,
                ticks,
                clocks,
            }
        })
    }

    /// The ticks not yet reported, up to `position`.
    pub fn ticks(&self, state: State, seen: (Nanos, Nanos), position: Position) -> Ticks {
        let from = self.accounted();
        Ticks {
            state,
            seen,
            from,
            until: position.max(from),
        }
    }

    /// Reports the code that is running now, with the ticks since the last report, if any.
    pub fn sample(&self, now: Nanos, context: Context) {
        self.walk_for(
            &[self.ticks(State::Running, (now, now), CLOCK.position(now))],
            self.usage(now),
            context,
        );
    }

    /// Reports the runs that have ticks, with one walk for them all. They must be consecutive.
    #[inline]
    pub fn charge(&self, runs: &[Ticks], usage: impl FnOnce() -> Usage, context: Context) {
        let first = runs.iter().position(Ticks::any);
        let last = runs.iter().rposition(Ticks::any);
        if let (Some(first), Some(last)) = (first, last) {
            self.walk_for(&runs[first..=last], usage(), context);
        }
    }

    fn walk_for(&self, runs: &[Ticks], usage: Usage, context: Context) {
        let (Some(first), Some(last)) = (runs.first(), runs.last()) else {
            return;
        };
        let now = os::now();
        let stack = if now.saturating_sub(first.seen.0) < ALWAYS_WALK && self.needs_rest(now) {
            Err(DropReason::Overload)
        } else {
            self.walk(now, context)
        };
        for &ticks in runs {
            match stack {
                Ok(walk) => self.report(
                    &Event::Sampled {
                        ticks,
                        backlog: self.backlog(),
                        usage,
                    },
                    Some(walk),
                    context,
                ),
                Err(reason) => self.miss(ticks, reason, context),
            }
        }
        self.spared.set(false);
        self.set_accounted(last.until);
    }

    /// Reports ticks that get no walk.
    #[inline]
    pub fn miss(&self, mut ticks: Ticks, reason: DropReason, context: Context) {
        if !ticks.any() {
            return;
        }
        if reason == DropReason::UnseenGc && ticks.state == State::Running {
            ticks.state = State::Gc;
        }
        self.report(&Event::Missed { ticks, reason }, None, context);
        self.set_accounted(ticks.until);
    }

    /// Why a running thread has ticks that weren't walked.
    pub fn backlog(&self) -> DropReason {
        if self.spared.get() {
            DropReason::Overload
        } else {
            DropReason::Late
        }
    }

    pub fn needs_rest(&self, now: Nanos) -> bool {
        self.walks_paid_until.get() > now
    }

    /// Queues an event. If it is lost all the same, the timeline notices the gap and says so.
    pub fn report(&self, event: &Event, walk: Option<&Walk>, context: Context) {
        let push = || {
            event::push(
                &RING,
                self.serial(),
                event,
                walk.map(Walk::frames).unwrap_or_default(),
            )
        };
        if push().is_err() && !matches!(context, Context::Signal(_)) {
            registry::lock().drain();
            let _ = push();
        }
    }

    /// Walks the thread's own stack. The caller is the handler, or has kept the handler out.
    pub fn walk(&self, now: Nanos, context: Context) -> Result<&Walk, DropReason> {
        let (Some(thread), Some(seat)) = (self.thread(), self.seat()) else {
            return Err(DropReason::Late);
        };
        let in_foreign_gc = || context != Context::GcEdge && gc::is_running();
        if in_foreign_gc() {
            return Err(DropReason::UnseenGc);
        }
        // SAFETY: this thread holds the seat, and the handler and the hooks exclude each other.
        let walk = unsafe { &mut *BUFFERS[seat.0].0.get() };
        let mut whole = true;
        if self.ending.get() {
            walk.clear();
        } else if let Context::Signal(interrupted) = context {
            // SAFETY: this is the thread's own stack, no collection is under way, and the closure
            // only writes to the buffer and the flag.
            let survived = unsafe {
                fault_guard::attempt(seat.0, || {
                    walk.read(thread);
                    whole = walk.is_sound();
                })
            };
            whole &= survived;
            if whole && unwinding::WANTED.get() {
                // SAFETY: the handler has checked that faults aren't blocked.
                unsafe { unwinding::with_frames(interrupted, |handles| walk.put_on_top(handles)) };
            }
        } else {
            // SAFETY: this is the thread's own stack, and nothing is being moved.
            unsafe { walk.read(thread) };
        }
        self.pay_for_walk(now);
        // Another Ractor may have begun a collection, if this thread was waiting for it to.
        if whole && !in_foreign_gc() {
            return Ok(walk);
        }
        walk.clear();
        Err(DropReason::Unwalkable)
    }

    fn pay_for_walk(&self, began: Nanos) {
        let cost = os::now().saturating_sub(began).min(LONGEST_WALK) + DELIVERY_COST;
        let paid_until = self
            .walks_paid_until
            .get()
            .clamp(began.saturating_sub(WALK_BURST), began);
        self.walks_paid_until.set(paid_until + cost * WALK_SHARE);
    }
}
