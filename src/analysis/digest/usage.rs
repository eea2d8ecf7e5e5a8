//! How much of its life each thread held the GVL, and was in a request.

use crate::Nanos;
use crate::analysis::breakdown;
use crate::memory::{self, Grow};
use crate::profile::{Mode, Profile, State};

/// The times are seconds.
#[derive(Clone, Default)]
pub struct Usage {
    pub life: f64,
    pub with_gvl: f64,
    pub busy: f64,
    pub has_requests: bool,
    /// Where its last request ended.
    covered: Nanos,
}

pub fn add(usage: &mut Vec<Usage>, part: &Profile) {
    let (meta, threads) = (&part.meta, part.everyone());
    if meta.mode != Mode::Wall {
        return;
    }
    usage.make_room(threads.len() - usage.len());
    usage.resize(threads.len(), Usage::default());
    for (sums, thread) in usage.iter_mut().zip(threads) {
        let time = breakdown(thread, meta);
        let [running, gc] = [State::Running, State::Gc].map(|state| time.by_state[state as usize]);
        sums.life += time.by_state.iter().sum::<f64>() + time.cpu_wait;
        sums.with_gvl += running + gc + time.cpu_wait;
        sums.has_requests |= !thread.requests.is_empty();
        let mut requests = memory::collect(&thread.requests);
        requests.sort_unstable_by_key(|request| request.start);
        for request in requests {
            let from = sums.covered.max(meta.started_at).max(request.start);
            let until = request.end.min(meta.stopped_at);
            sums.covered = sums.covered.max(until);
            sums.busy += until.saturating_sub(from) as f64 / 1e9 * request.count();
        }
    }
}
