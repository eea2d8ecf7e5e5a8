//! What the sampler knows of the fiber that a thread is running. A fiber is an opaque address here.

use crate::profile::LabelsId;
use crate::record::RelaxedU64;
use crate::record::schedule::scramble;
use crate::{MILLISECOND, Nanos};

/// The most external Enumerators, one inside another, whose callers are kept.
const MAX_CALLERS: usize = 4;

/// A thread may walk one suspended fiber in this time, after a burst that makes this much debt.
const WALK_GAP: Nanos = 50_000;
const WALK_BURST: Nanos = 1000 * MILLISECOND;
/// For each such further debt, half as many waits get a walk.
const HALVING_DEBT: Nanos = 10 * MILLISECOND;

/// The fibers that are in `Enumerator#next` for the sake of the running one, innermost first.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Callers([u64; MAX_CALLERS]);

impl Callers {
    pub fn iter(self) -> impl Iterator<Item = u64> {
        self.0.into_iter().take_while(|&fiber| fiber != 0)
    }

    pub fn is_empty(self) -> bool {
        self.0[0] == 0
    }

    /// With a new innermost caller.
    pub fn with(mut self, fiber: u64) -> Self {
        self.0.rotate_right(1);
        self.0[0] = fiber;
        self
    }

    /// The callers of `fiber`, if `fiber` is one of these callers.
    pub fn outside(self, fiber: u64) -> Option<Self> {
        let skipped = self.iter().position(|caller| caller == fiber)? + 1;
        let caller = |index: usize| self.0.get(index + skipped).copied().unwrap_or(0);
        Some(Self(std::array::from_fn(caller)))
    }
}

#[derive(Default)]
pub struct FiberState {
    /// The running fiber as of the last switch that was seen, or zero.
    pub current: RelaxedU64,
    callers: [RelaxedU64; MAX_CALLERS],
    /// The labels of `current`. The thread's own may change before a switch is seen.
    labels: RelaxedU64,
    /// When the scheduler last handed the thread to a fiber. Zero while the scheduler itself runs.
    pub turn_began_at: RelaxedU64,
    /// How many of the thread's fibers the scheduler has suspended.
    pub suspended: RelaxedU64,
    walk_debt_until: RelaxedU64,
}

impl FiberState {
    pub(super) fn reset(&self) {
        let numbers = [
            &self.current,
            &self.labels,
            &self.turn_began_at,
            &self.suspended,
            &self.walk_debt_until,
        ];
        numbers
            .into_iter()
            .chain(&self.callers)
            .for_each(|number| number.set(0));
    }

    #[inline]
    pub fn callers(&self) -> Callers {
        let mut callers = Callers::default();
        for (fiber, place) in callers.0.iter_mut().zip(&self.callers) {
            *fiber = place.get();
        }
        callers
    }

    #[inline]
    pub fn set_callers(&self, callers: Callers) {
        for (place, fiber) in self.callers.iter().zip(callers.0) {
            place.set(fiber);
        }
    }

    #[inline]
    pub fn labels(&self) -> LabelsId {
        LabelsId(self.labels.get() as u16)
    }

    #[inline]
    pub fn set_labels(&self, labels: LabelsId) {
        self.labels.set(labels.0.into());
    }

    /// Decides whether a fiber's wait gets a walk, and if so, returns the time that it stands for.
    ///
    /// A wait shorter than a threshold is picked with a chance in proportion to its length, and
    /// stands for the threshold, so sums have no bias. That is the interval, until walks come too
    /// fast.
    pub fn pick_wait(&self, length: Nanos, now: Nanos, interval: Nanos) -> Option<Nanos> {
        let debt = self.walk_debt_until.get().saturating_sub(now);
        let halvings = (debt.saturating_sub(WALK_BURST) / HALVING_DEBT).min(20);
        let threshold = interval.saturating_mul(1 << halvings);
        let is_picked = length >= threshold || scramble(now) % threshold < length;
        is_picked.then(|| {
            let most = WALK_BURST + 20 * HALVING_DEBT;
            self.walk_debt_until.set(now + (debt + WALK_GAP).min(most));
            length.max(threshold)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callers_are_innermost_first_and_the_outermost_give_way() {
        let callers = (1..=5).fold(Callers::default(), Callers::with);
        assert_eq!(Vec::from_iter(callers.iter()), [5, 4, 3, 2]);
        assert_eq!(callers.outside(4), Some(Callers::default().with(2).with(3)));
        assert_eq!(callers.outside(1), None);
    }

    #[test]
    fn a_flood_of_waits_gets_few_walks_and_keeps_its_sum() {
        for length in [MILLISECOND / 10, 30 * MILLISECOND] {
            let state = FiberState::default();
            let pick = |index: u64| state.pick_wait(length, index * 1003, MILLISECOND);
            let picked = Vec::from_iter((0..2_000_000).filter_map(pick));
            let ratio = picked.iter().sum::<u64>() as f64 / (2_000_000 * length) as f64;
            assert!((ratio - 1.0).abs() < 0.02, "{ratio}");
            assert!(picked.len() < 65_000, "{}", picked.len());
        }
    }
}
