//! What every thread of a process was doing at one instant.

use crate::analysis::{WaitKind, kind_of_wait};
use crate::os;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Dump {
    /// Each method's name and path.
    pub methods: Vec<(String, String)>,
    pub threads: Vec<ThreadDump>,
    /// For how many seconds the thread with the GVL reached no safe point, if it didn't.
    pub stuck_for: Option<f64>,
    /// What is missing, and why.
    pub notes: Vec<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ThreadDump {
    /// The address of the `Thread`.
    pub id: u64,
    pub name: Option<String>,
    pub native_id: Option<u64>,
    pub is_main: bool,
    /// The thread is one of the gem's.
    pub is_own: bool,
    pub status: ThreadStatus,
    /// The thread is in C code that let go of the GVL, and so may be computing.
    pub is_in_c: bool,
    /// The thread has had its status for at least this long.
    pub seconds: Option<f64>,
    pub labels: BTreeMap<String, String>,
    pub request: Option<InFlight>,
    pub awaits: Option<Awaited>,
    /// Indexes into the methods, and lines. The innermost is first.
    pub stack: Vec<(usize, i32)>,
    /// The stack's outer frames are left out.
    pub is_truncated: bool,
}

/// A thread's state, named as a breakdown's keys are, in the order that a dump lists them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThreadStatus {
    Gc,
    Running,
    /// Computing without the GVL.
    Native,
    GvlWait,
    #[default]
    Blocked,
}

/// A request or a job that hasn't ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InFlight {
    pub name: String,
    pub id: Option<String>,
    /// Unknown if the request began before the process listened.
    pub seconds: Option<f64>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Awaited {
    pub obstacle: Obstacle,
    /// Indexes of the threads that are in the way.
    pub holders: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Obstacle {
    Lock,
    Pool,
    /// The end of a thread.
    Thread,
}

impl Dump {
    /// To the VM, a thread that computes without the GVL is waiting. This asks the kernel, unless the
    /// call is known to be a wait: one that has just ended may be queued for a CPU.
    pub fn note_computing(&mut self) {
        for thread in self.threads.iter_mut().filter(|thread| thread.is_in_c) {
            let leaf = thread
                .stack
                .first()
                .map(|&(it, _)| self.methods[it].0.clone());
            if kind_of_wait(leaf.as_slice()) == WaitKind::Other
                && thread.native_id.is_some_and(os::is_computing)
            {
                thread.status = ThreadStatus::Native;
            }
        }
    }

    /// Whether every index in the dump is in range.
    pub fn is_whole(&self) -> bool {
        self.threads.iter().all(|thread| {
            let mut holders = thread.awaits.iter().flat_map(|awaited| &awaited.holders);
            holders.all(|&holder| holder < self.threads.len())
                && (thread.stack.iter()).all(|&(method, _)| method < self.methods.len())
        })
    }

    /// The rings of threads in which each waits for the next. A wait for a pool is in no ring,
    /// since a pool has other owners and a timeout.
    pub fn deadlocks(&self) -> Vec<Vec<usize>> {
        let next = |index: usize| {
            let awaited = self.threads[index].awaits.as_ref()?;
            let holder = awaited.holders.first().copied();
            holder.filter(|_| awaited.obstacle != Obstacle::Pool)
        };
        let (mut rings, mut is_seen) = (Vec::new(), vec![false; self.threads.len()]);
        for start in 0..self.threads.len() {
            let (mut path, mut place) = (Vec::new(), Some(start));
            while let Some(index) = place.filter(|&index| !is_seen[index]) {
                is_seen[index] = true;
                path.push(index);
                place = next(index);
            }
            if let Some(first) = path.iter().position(|&index| Some(index) == place) {
                rings.push(path.split_off(first));
            }
        }
        rings
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deadlock_is_a_ring_without_those_queued_behind_it_or_at_a_pool() {
        let waits = [
            (Obstacle::Thread, 1),
            (Obstacle::Lock, 2),
            (Obstacle::Thread, 1),
            (Obstacle::Lock, 2),
            (Obstacle::Pool, 5),
            (Obstacle::Lock, 4),
        ];
        let thread = |(obstacle, holder)| ThreadDump {
            awaits: Some(Awaited {
                obstacle,
                holders: vec![holder],
            }),
            ..ThreadDump::default()
        };
        let dump = Dump {
            threads: waits.map(thread).into(),
            ..Dump::default()
        };
        assert_eq!(dump.deadlocks(), [[1, 2]]);
    }
}
