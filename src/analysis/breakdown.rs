//! Splits a thread's time by state.

use crate::Nanos;
use crate::profile::{Detail, Meta, State, Thread};

/// Seconds, by [`State`].
pub type Breakdown = [f64; State::ALL.len()];

/// Uses the markers' exact times if they cover the thread's life, and otherwise the samples.
/// Markers don't tell blocking from computing without the GVL, so that split always comes from the
/// samples.
pub fn breakdown(thread: &Thread, meta: &Meta) -> Breakdown {
    let mut sampled = Breakdown::default();
    for sample in &thread.samples {
        sampled[sample.state as usize] += (sample.weight * meta.interval) as f64 / 1e9;
    }
    let mut exact = from_markers(thread);
    let [by_markers, by_samples] = [exact, sampled].map(|times| times.iter().sum::<f64>());
    let covers =
        (by_markers - by_samples).abs() <= 0.02 * by_samples + 4.0 * meta.period as f64 / 1e9;
    if by_markers == 0.0 || !covers {
        return sampled;
    }
    let [blocked, native] = [State::Blocked, State::Native].map(|state| state as usize);
    if sampled[native] > 0.0 {
        exact[native] = exact[blocked] * sampled[native] / (sampled[native] + sampled[blocked]);
        exact[blocked] -= exact[native];
    }
    exact
}

fn from_markers(thread: &Thread) -> Breakdown {
    let mut times = Breakdown::default();
    let mut add = |state: State, time: Nanos| times[state as usize] += time as f64 / 1e9;
    for marker in &thread.markers {
        let length = marker.end.unwrap_or(0).saturating_sub(marker.start);
        match &marker.detail {
            &Detail::StateSpan(state) => add(state, length),
            Detail::GcPause(_) => add(State::Gc, length),
            Detail::Switching(clocks) => {
                add(State::Running, clocks.running);
                add(State::Blocked, clocks.blocked);
                add(State::Stalled, clocks.stalled);
            }
            _ => {}
        }
    }
    let [running, gc] = [State::Running, State::Gc].map(|state| state as usize);
    times[gc] = times[gc].min(times[running]);
    times[running] -= times[gc];
    times
}
