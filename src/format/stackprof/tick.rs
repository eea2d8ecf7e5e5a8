//! Linux fires a CPU timer only at the kernel's ticks, and StackProf still states the interval that
//! it asked for.

use crate::{MILLISECOND, Nanos, memory};

const USUAL_TICK: Nanos = 4 * MILLISECOND;
const LONGEST_TICK: Nanos = 10 * MILLISECOND;

/// The interval of a profile of CPU time, and any caveat. `gaps` are microseconds between samples.
pub fn interval(stated: Nanos, gaps: &[i64]) -> (Nanos, Option<String>) {
    let mut gaps = memory::collect(gaps.iter().map(|&gap| gap as f64 * 1e3));
    gaps.sort_unstable_by(f64::total_cmp);
    let [short, median] = [4, 2].map(|part| gaps.get(gaps.len() / part).copied());
    if short.is_some_and(|gap| gap < 1.5 * stated as f64) {
        return (stated, None);
    }
    // Waits make the gaps uneven, and only a steady gap is the tick.
    let steady = short.zip(median).filter(|it| it.1 < 1.05 * it.0);
    let tick = steady.map(|it| ((it.1 / 1e5).round() * 1e5) as Nanos);
    let (interval, caveat) = match tick.filter(|&it| it > stated && it <= LONGEST_TICK) {
        Some(tick) => (tick, "so the interval is estimated from the timestamps"),
        None if stated < USUAL_TICK => (stated, "often 4 ms, so these times may be too low"),
        None => return (stated, None),
    };
    let cause = "on Linux, StackProf samples CPU time no faster than the kernel's tick";
    (interval, Some(format!("{cause}, {caveat}")))
}
