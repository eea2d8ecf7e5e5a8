//! The last periods of a collector with `window:`.

use super::Reading;
use crate::Nanos;
use crate::profile::merge_periods;
use std::collections::VecDeque;
use std::sync::Arc;

/// Each period has its own stacks, so dropping it frees them too. A clone shares the periods.
#[derive(Clone)]
pub struct Window {
    length: Nanos,
    /// Oldest first.
    periods: VecDeque<Arc<Reading>>,
}

impl Window {
    pub fn new(length: Nanos) -> Self {
        Self {
            length,
            periods: VecDeque::new(),
        }
    }

    /// When the window that ends at `end` begins.
    pub fn start_for(&self, end: Nanos) -> Nanos {
        end.saturating_sub(self.length)
    }

    /// Adds the newest period, and drops those that have left the window.
    pub fn push(&mut self, period: Reading) {
        let start = self.start_for(period.profile.meta.stopped_at);
        self.periods
            .retain(|kept| kept.profile.meta.stopped_at > start);
        self.periods.push_back(Arc::new(period));
    }

    pub fn clear(&mut self) {
        self.periods.clear();
    }

    /// One profile of the window. The newest period has the counters for all of it.
    pub fn join(&self) -> Result<Reading, String> {
        let profiles = Vec::from_iter(self.periods.iter().map(|period| &period.profile));
        let mut profile = merge_periods(&profiles)?;
        if let Some(newest) = profiles.last().map(|newest| &newest.meta) {
            let counters = &mut profile.meta.counters;
            counters.drain(..counters.len() - newest.counters.len());
            profile.clip(self.start_for(newest.stopped_at)..newest.stopped_at);
        }
        Ok(Reading {
            profile,
            used_safepoints: self.periods.iter().any(|period| period.used_safepoints),
            failure: self
                .periods
                .iter()
                .find_map(|period| period.failure.clone()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Meta, Profile, Thread};

    #[test]
    fn a_failure_is_reported_until_its_period_leaves() {
        let mut window = Window::new(25);
        let mut seen = Vec::new();
        for started_at in (100..150).step_by(10) {
            let meta = Meta {
                started_at,
                stopped_at: started_at + 10,
                unix_started_at: started_at,
                interval: 1,
                ..Meta::default()
            };
            window.push(Reading {
                profile: Profile {
                    meta,
                    threads: vec![Thread::only("main")],
                    ..Profile::default()
                },
                used_safepoints: false,
                failure: (started_at == 100).then(|| "lost".into()),
            });
            let joined = window.join().unwrap();
            seen.push((joined.profile.meta.duration(), joined.failure.is_some()));
        }
        assert_eq!(
            seen,
            [(10, true), (20, true), (25, true), (25, false), (25, false)]
        );
    }
}
