//! The level that paced samplers follow.
//!
//! Runs in allocation hooks and in a postponed job. Must not allocate or wait.

use std::sync::Mutex;
use vernier_rs_core::record::RelaxedU64;
use vernier_rs_core::record::pacing::{Governor, Level};
use vernier_rs_core::{MILLISECOND, Nanos, os};

/// Reading the process's CPU clock is a system call.
const DECIDE_EVERY: Nanos = 20 * MILLISECOND;
/// A sample that took longer than this was preempted.
const LONGEST_SAMPLE: Nanos = MILLISECOND;
/// What a sample costs after the hook: its object is measured, watched and written.
const LATER_COST: Nanos = 1000;

static GOVERNOR: Mutex<Governor> = Mutex::new(Governor::new());
static DECIDED_AT: RelaxedU64 = RelaxedU64::new(0);
static LEVEL: RelaxedU64 = RelaxedU64::new(0);

/// The level that is in force.
pub fn level() -> Level {
    Level(LEVEL.get() as u8)
}

pub fn set_level(level: Level) {
    LEVEL.set(level.0.into());
}

/// Counts the cost of a paced sample that began then. Returns the level that is now wanted.
pub fn charge_sample(began: Nanos) -> Level {
    let now = os::now();
    charge((now - began).min(LONGEST_SAMPLE) + LATER_COST, now)
}

/// Returns the level that is now wanted.
pub fn charge(cost: Nanos, now: Nanos) -> Level {
    let Ok(mut governor) = GOVERNOR.try_lock() else {
        return level();
    };
    governor.charge(cost);
    if now.saturating_sub(DECIDED_AT.get()) >= DECIDE_EVERY {
        DECIDED_AT.set(now);
        governor.decide(os::process_cpu());
    }
    governor.level()
}

pub fn wanted_level() -> Level {
    GOVERNOR.try_lock().map_or(level(), |it| it.level())
}
