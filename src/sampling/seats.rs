//! Which threads may be signalled.
//!
//! A thread takes a seat when it gets the GVL and leaves it before letting go; with Ractors, several
//! sit at once. It can't leave while a signal is on its way to it. So no signal ever reaches a
//! thread that is off the GVL, where it could fail a system call with `EINTR`.

use super::sync::{AtomicPtr, AtomicU8, AtomicUsize, Ordering::*, fence, yield_now};
use std::ptr;

/// The most threads that can be sampled while running in parallel.
pub const SEAT_COUNT: usize = if cfg!(loom) { 2 } else { 64 };

const EMPTY: u8 = 0;
/// Somebody owns the seat.
const TAKEN: u8 = 1;
/// The occupant is filled in.
const READY: u8 = 2;
/// The ticking thread is visiting.
const VISITED: u8 = 4;
/// A signal was sent, and its handler hasn't run.
const SIGNALLED: u8 = 8;

/// An index below [`SEAT_COUNT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SeatId(pub usize);

struct Seat<T> {
    state: AtomicU8,
    occupant: AtomicPtr<T>,
}

pub struct Seats<T: 'static> {
    seats: [Seat<T>; SEAT_COUNT],
    /// No seat from this index on has ever been taken.
    used: AtomicUsize,
}

impl<T: Sync> Default for Seats<T> {
    fn default() -> Self {
        let seat = |_| Seat {
            state: AtomicU8::new(EMPTY),
            occupant: AtomicPtr::new(ptr::null_mut()),
        };
        Self {
            seats: std::array::from_fn(seat),
            used: AtomicUsize::new(1),
        }
    }
}

impl<T: Sync> Seats<T> {
    /// Seats `occupant`, unless every seat is taken.
    pub fn take(&self, occupant: &'static T) -> Option<SeatId> {
        let claim = |seat: &Seat<T>| {
            seat.state
                .compare_exchange(EMPTY, TAKEN, SeqCst, Relaxed)
                .is_ok()
        };
        let index = self.seats.iter().position(claim)?;
        if index >= self.used.load(Relaxed) {
            self.used.fetch_max(index + 1, SeqCst);
        }
        self.seats[index]
            .occupant
            .store(ptr::from_ref(occupant).cast_mut(), Relaxed);
        self.seats[index].state.store(TAKEN | READY, Release);
        Some(SeatId(index))
    }

    /// Gives a seat up, once any signal sent to the calling thread has had its chance to arrive.
    pub fn leave(&self, id: SeatId) {
        let state = &self.seats[id.0].state;
        loop {
            let seen = state.load(Acquire);
            if seen & (VISITED | SIGNALLED) != 0 {
                // The kernel delivers a pending signal on the way back from any system call. If the
                // flag outlasts this one, the thread has blocked the signal.
                yield_now();
            }
            if seen & VISITED == 0 && state.compare_exchange(seen, EMPTY, AcqRel, Relaxed).is_ok() {
                return;
            }
        }
    }

    /// Waits until the ticking thread is not in the middle of a visit.
    pub fn await_visitor(&self) {
        fence(SeqCst);
        while self
            .in_use()
            .any(|seat| seat.state.load(Acquire) & VISITED != 0)
        {
            yield_now();
        }
    }

    /// Calls `visit` with each occupant, who can't leave meanwhile. It must not panic.
    pub fn visit(&self, mut visit: impl FnMut(Visit<'_, T>)) {
        for seat in self.in_use() {
            let enter = |state| (state & READY != 0).then_some(state | VISITED);
            let Ok(before) = seat.state.fetch_update(SeqCst, Relaxed, enter) else {
                continue;
            };
            if let Some(occupant) = seat.occupant() {
                visit(Visit {
                    occupant,
                    unanswered: before & SIGNALLED != 0,
                    state: &seat.state,
                });
            }
            seat.state.fetch_and(!VISITED, Release);
        }
    }

    /// Notes, from the handler, that the signal has reached the occupant that `is_me` picks.
    pub fn answer(&self, is_me: impl Fn(&T) -> bool) -> Option<&'static T> {
        self.in_use().find_map(|seat| {
            let signalled = seat.state.load(Acquire) & SIGNALLED != 0;
            let occupant = seat
                .occupant()
                .filter(|occupant| signalled && is_me(occupant))?;
            seat.state.fetch_and(!SIGNALLED, Relaxed);
            Some(occupant)
        })
    }

    pub fn is_empty(&self) -> bool {
        self.in_use().all(|seat| seat.state.load(SeqCst) == EMPTY)
    }

    /// Empties every seat. The ticking thread must not be running.
    pub fn clear(&self) {
        self.in_use()
            .for_each(|seat| seat.state.store(EMPTY, Release));
    }

    fn in_use(&self) -> impl Iterator<Item = &Seat<T>> {
        self.seats.iter().take(self.used.load(SeqCst))
    }
}

impl<T> Seat<T> {
    fn occupant(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null, or came from the `&'static T` given to `take`.
        unsafe { self.occupant.load(Relaxed).as_ref() }
    }
}

/// The ticking thread's hold on one occupant.
pub struct Visit<'a, T: 'static> {
    pub occupant: &'static T,
    /// The last signal hasn't been handled.
    pub unanswered: bool,
    state: &'a AtomicU8,
}

impl<T> Visit<'_, T> {
    /// Calls `send`, which signals the occupant.
    pub fn signal(&self, send: impl FnOnce()) {
        self.state.fetch_or(SIGNALLED, SeqCst);
        send();
    }
}
