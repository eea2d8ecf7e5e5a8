//! Tells a thread that waits for work from one that waits in the middle of its work.

use crate::profile::{Profile, Sample, State, Thread};

/// Where a pool's threads wait for their next job.
const WAITS_FOR_WORK: [&str; 5] = [
    "Thread::Queue#pop",
    "Thread::SizedQueue#pop",
    "Thread::ConditionVariable#wait",
    "Thread::Mutex#sleep",
    "Monitor#wait_for_cond",
];

/// Where a thread waits for another, whose time is in the profile already.
const WAITS_FOR_THREAD: [&str; 2] = ["Thread#join", "Thread#value"];

/// A thread that outlives the profile, and is blocked for this share of its time, counts as idle.
const PARKED_SHARE: f64 = 0.98;

/// Whether each of the thread's samples is an idle wait.
pub fn classifier<'a>(profile: &'a Profile, thread: &'a Thread) -> impl Fn(&Sample) -> bool {
    let weight = |state: Option<State>| -> u64 {
        let samples = thread
            .samples
            .iter()
            .filter(|sample| state.is_none_or(|state| state == sample.state));
        samples.map(|sample| sample.weight).sum()
    };
    let is_parked = !thread.is_start
        && thread.stopped_at.is_none()
        && weight(Some(State::Blocked)) as f64 >= PARKED_SHARE * weight(None) as f64;
    move |sample| {
        let leaf = || &*profile.stacks[profile.stacks.leaf(sample.stack).func].name;
        sample.state == State::Blocked
            && (is_parked
                || (!thread.is_start && WAITS_FOR_WORK.contains(&leaf()))
                || (profile.threads.len() > 1 && WAITS_FOR_THREAD.contains(&leaf())))
    }
}
