//! Holds the cost of sampling objects near a share of the process's CPU time.
//!
//! A paced sampler divides its rate by the weight of a [`Level`], and gives each sample that weight.
//! A level is chosen before the objects that it applies to exist, so estimates have no bias.

use crate::{MILLISECOND, Nanos};

/// The share to aim for. Levels are a factor of two apart, so the cost stays within √2 of this.
const TARGET: f64 = 0.016;
/// The CPU time that each decision is made on, unless the cost is far too high before that.
const PERIOD: Nanos = 250 * MILLISECOND;
/// The duty cycle of paced bursts at level zero.
const FIRST_DUTY_CYCLE: f64 = 0.25;

/// How many times a rate has been halved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Level(pub u8);

impl Level {
    pub const HIGHEST: Self = Self(15);

    #[inline]
    pub fn weight(self) -> u64 {
        1 << self.0
    }
}

/// The share of all objects that samplers want to see.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Duty {
    /// The largest duty cycle that a user has set, or zero.
    pub fixed: f64,
    /// Some sampler's duty cycle follows the level.
    pub is_paced: bool,
}

impl Duty {
    pub const WHOLE: Self = Self::fixed(1.0);
    pub const PACED: Self = Self {
        fixed: 0.0,
        is_paced: true,
    };

    pub const fn fixed(share: f64) -> Self {
        Self {
            fixed: share,
            is_paced: false,
        }
    }

    /// What serves both.
    pub fn and(self, other: Self) -> Self {
        Self {
            fixed: self.fixed.max(other.fixed),
            is_paced: self.is_paced || other.is_paced,
        }
    }

    pub fn at(self, level: Level) -> f64 {
        match self.is_paced {
            true => self.fixed.max(FIRST_DUTY_CYCLE / level.weight() as f64),
            false => self.fixed,
        }
    }
}

/// Chooses the level from what sampling has cost.
pub struct Governor {
    level: Level,
    spent: Nanos,
    /// The process's CPU time at the last decision.
    since: Option<Nanos>,
}

impl Governor {
    pub const fn new() -> Self {
        Self {
            level: Level(0),
            spent: 0,
            since: None,
        }
    }

    pub fn level(&self) -> Level {
        self.level
    }

    pub fn charge(&mut self, cost: Nanos) {
        self.spent += cost;
    }

    /// `cpu` is the process's CPU time, which starts again from zero in a forked child.
    pub fn decide(&mut self, cpu: Nanos) {
        if let Some(used) = self.since.and_then(|since| cpu.checked_sub(since)) {
            if used < PERIOD && (self.spent as f64) < 2.0 * TARGET * PERIOD as f64 {
                return;
            }
            let excess = self.spent as f64 / (TARGET * used.max(1) as f64);
            // A quiet spell says little of what comes next, so the rate rises a step at a time.
            let steps = excess.log2().round().clamp(-1.0, 3.0) as i8;
            self.level.0 = (self.level.0.saturating_add_signed(steps)).min(Level::HIGHEST.0);
        }
        (self.since, self.spent) = (Some(cpu), 0);
    }
}

impl Default for Governor {
    fn default() -> Self {
        Self::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share that sampling costs after some seconds, if at level zero it costs `first_share`.
    fn settle(governor: &mut Governor, cpu: &mut Nanos, first_share: f64) -> f64 {
        let share = |governor: &Governor| first_share / governor.level().weight() as f64;
        for _ in 0..300 {
            *cpu += 10 * MILLISECOND;
            governor.charge((share(governor) * 1e7) as Nanos);
            governor.decide(*cpu);
        }
        share(governor)
    }

    #[test]
    fn the_cost_follows_a_program_that_changes() {
        let (mut governor, mut cpu) = (Governor::new(), 0);
        for first_share in [0.9, 0.05, 30.0, 0.2] {
            let share = settle(&mut governor, &mut cpu, first_share);
            assert!((0.011..0.023).contains(&share), "{first_share}: {share}");
        }
        assert_eq!(settle(&mut governor, &mut cpu, 0.001), 0.001);
    }

    #[test]
    fn a_forked_childs_clock_changes_nothing() {
        let (mut governor, mut cpu) = (Governor::new(), 0);
        settle(&mut governor, &mut cpu, 0.5);
        let level = governor.level();
        governor.charge(MILLISECOND);
        governor.decide(0);
        assert_eq!(governor.level(), level);
    }
}
