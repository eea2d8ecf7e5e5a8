//! Splits a thread's time by state.

use super::SpanIndex;
use crate::Nanos;
use crate::profile::{Detail, Meta, Profile, SpanKind, State, Thread};
use std::collections::BTreeMap;

/// Seconds, by [`State`].
type Times = [f64; State::ALL.len()];

#[derive(Clone, Copy, Default)]
pub struct Breakdown {
    pub by_state: Times,
    /// Seconds with the GVL but without a CPU. They aren't in `by_state`.
    pub cpu_wait: f64,
}

/// Uses the markers' exact times if they cover the thread's life, and otherwise the samples.
/// Markers don't tell blocking from computing without the GVL, so that split always comes from the
/// samples.
pub fn breakdown(thread: &Thread, meta: &Meta) -> Breakdown {
    let (mut sampled, mut cpu_wait) = (Times::default(), 0.0);
    let cpu_waits = SpanIndex::of_cpu_waits(thread);
    for sample in &thread.samples {
        let seconds = (sample.weight * meta.interval) as f64 / 1e9;
        sampled[sample.state as usize] += seconds;
        cpu_wait += seconds * cpu_waits.cpu_wait_share(sample);
    }
    let mut exact = from_markers(thread);
    let [by_markers, by_samples] = [exact, sampled].map(|times| times.iter().sum::<f64>());
    let covers =
        (by_markers - by_samples).abs() <= 0.02 * by_samples + 4.0 * meta.period as f64 / 1e9;
    if by_markers == 0.0 || !covers {
        return take_out(cpu_wait, sampled);
    }
    let [blocked, native] = [State::Blocked, State::Native].map(|state| state as usize);
    if sampled[native] > 0.0 {
        exact[native] = exact[blocked] * sampled[native] / (sampled[native] + sampled[blocked]);
        exact[blocked] -= exact[native];
    }
    let cpu_waits = thread.spans.iter().map(|span| match span.kind {
        SpanKind::CpuWait { total, .. } => total as f64 / 1e9,
        _ => 0.0,
    });
    take_out(cpu_waits.sum(), exact)
}

/// Running and GC each give up the same share.
fn take_out(cpu_wait: f64, mut by_state: Times) -> Breakdown {
    let [running, gc] = [State::Running, State::Gc].map(|state| state as usize);
    let with_gvl = by_state[running] + by_state[gc];
    let cpu_wait = cpu_wait.min(with_gvl);
    if cpu_wait > 0.0 {
        for state in [running, gc] {
            by_state[state] *= 1.0 - cpu_wait / with_gvl;
        }
    }
    Breakdown { by_state, cpu_wait }
}

/// For how many seconds the cgroup was held back, and its quota in CPUs. Processes may share one,
/// so it is the worst of them.
pub fn throttling(profile: &Profile) -> Option<(f64, f64)> {
    let mut by_process = BTreeMap::<_, (f64, f64)>::new();
    for thread in profile.everyone() {
        for span in &thread.spans {
            if let SpanKind::Throttled { total, quota } = span.kind {
                let (seconds, cpus) = by_process.entry(thread.process()).or_default();
                (*seconds, *cpus) = (*seconds + total as f64 / 1e9, quota as f64 / 1e3);
            }
        }
    }
    by_process.into_values().max_by(|a, b| a.0.total_cmp(&b.0))
}

fn from_markers(thread: &Thread) -> Times {
    let mut times = Times::default();
    let mut add = |state: State, time: Nanos| times[state as usize] += time as f64 / 1e9;
    for marker in &thread.markers {
        let length = marker.end.unwrap_or(0).saturating_sub(marker.start);
        match &marker.detail {
            &Detail::StateSpan(state) => add(state, length),
            Detail::GcPause(_) => add(State::Gc, length),
            Detail::Switching(clocks) => {
                add(State::Running, clocks.running);
                add(State::Blocked, clocks.blocked);
                add(State::GvlWait, clocks.stalled);
            }
            _ => {}
        }
    }
    let [running, gc] = [State::Running, State::Gc].map(|state| state as usize);
    times[gc] = times[gc].min(times[running]);
    times[running] -= times[gc];
    times
}
