//! Adds to a worker's period the profiles of the children that it forked for its jobs.
//!
//! A process for each job would bury every table of threads or processes. So forks that ran one
//! after another share a **lane**, which has the worker's pid, and one process id in all periods.

use super::{Process, Profile, merge_periods};
use crate::memory::{self, Grow};
use crate::{Nanos, sort};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

/// One period of a fork.
pub struct JobFork {
    pub profile: Profile,
    /// The period is all of the fork's life. Any other fork stays a process of its own.
    pub is_whole: bool,
}

pub fn with_job_forks(own: &Profile, mut forks: Vec<JobFork>) -> Result<Profile, String> {
    let worker = own.threads.first().ok_or("no thread")?.process();
    sort::by_key(&mut forks, |fork| fork.profile.meta.started_at);
    let mut lane_ends = Vec::<Nanos>::new();
    for JobFork { profile, is_whole } in &mut forks {
        for thread in &mut profile.threads {
            thread.stopped_at.get_or_insert(profile.meta.stopped_at);
        }
        if !*is_whole {
            // The fork's object ids began as the worker's, and a merge would change one of the two.
            for thread in &mut profile.threads {
                thread.identity.object_id = id_of((thread.process_id, thread.identity.object_id));
            }
            continue;
        }
        let free = (lane_ends.iter()).position(|&end| end <= profile.meta.started_at);
        let lane = free.unwrap_or_else(|| {
            memory::push(&mut lane_ends, 0);
            lane_ends.len() - 1
        });
        lane_ends[lane] = profile.meta.stopped_at;
        let id = id_of((worker.id, lane));
        move_to_lane(profile, Process { id, ..worker });
    }
    let mut all = memory::collect(forks.iter().map(|fork| &fork.profile).chain([own]));
    sort::by_key(&mut all, |profile| profile.meta.started_at);
    let mut merged = merge_periods(&all)?;
    // A fork may have begun in the worker's last period, and so have come first.
    sort::by_key(&mut merged.threads, |thread| thread.process() != worker);
    merged.meta.pid = worker.pid;
    Ok(merged)
}

/// Gives each thread the identity that its like had in the lane's earlier forks.
fn move_to_lane(profile: &mut Profile, lane: Process) {
    let mut counts = FxHashMap::<String, u32>::default();
    for thread in &mut profile.threads {
        let identity = &mut thread.identity;
        // The main thread has the process's title, and a thread with no name has its object id.
        let name = match identity.is_main {
            true => "forked for a job",
            false => (identity.name).trim_end_matches(&format!(" ({})", identity.object_id)),
        };
        identity.name = name.into();
        counts.make_room(1);
        let count = counts.entry(identity.name.clone()).or_default();
        *count += 1;
        identity.object_id = id_of((lane.id, &identity.name, count));
        (thread.pid, thread.process_id) = (lane.pid, lane.id);
    }
    (profile.meta.counters.iter_mut()).for_each(|counter| counter.process = lane);
}

/// A number of 53 bits, which JavaScript reads exactly.
fn id_of(key: impl std::hash::Hash) -> u64 {
    FxBuildHasher.hash_one(key) >> 11
}
