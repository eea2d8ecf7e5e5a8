//! The lock-free pieces that the signal handler, the VM's hooks and the ticking thread share.

mod metronome;
mod ring;
mod schedule;
mod seats;

pub use metronome::Metronome;
pub use ring::{Full, Ring};
pub use schedule::{Position, Schedule};
pub use seats::{SEAT_COUNT, SeatId, Seats, Visit};

/// The atomics of the standard library, or loom's models of them.
mod sync {
    #[cfg(loom)]
    pub use loom::{sync::atomic::*, thread::yield_now};
    #[cfg(not(loom))]
    pub use std::{sync::atomic::*, thread::yield_now};
}
