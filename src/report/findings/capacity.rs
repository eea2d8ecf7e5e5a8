//! How whole processes use their threads and their GVL. The rules about threads, pools and the queue
//! all take their remedy from here, so that they agree.

use crate::analysis::Digest;
use crate::analysis::digest::load::Served;
use crate::profile::LabelsId;
use crate::report::cell::counted;

/// A process is warming up while loading and compiling are this share of its work.
const WARMING_SHARE: f64 = 0.25;
/// The GVL is crowded if this many threads wait for it while one runs. Three threads, as Rails has
/// by default, never reach that.
const CROWD: f64 = 2.0;
/// A crowd matters if its waits are this share of the work. Short bursts have less.
pub const CROWD_OF_WORK: f64 = 0.25;

pub struct Capacity {
    /// In one process.
    pub threads: u32,
    /// Of all requests.
    pub served: Served,
    /// Whether the waits are those of a fresh process, which end by themselves.
    pub is_warming: bool,
    pub is_crowded: bool,
}

impl Capacity {
    pub fn new(digest: &Digest) -> Self {
        let (profile, load) = (digest.profile, &digest.sums.load);
        let served = load.served(|_| true);
        let counts = |labels: LabelsId| served.count == 0.0 || profile.labels.is_of_request(labels);
        let (mut held, mut waited, mut warming) = (0.0, 0.0, 0.0);
        for (_, sums) in load.parties.iter().filter(|it| counts(it.0.labels)) {
            held += sums.held;
            waited += sums.delayed;
            warming += sums.warming;
        }
        let mut work = held;
        if served.count > 0.0 {
            held = served.computed + served.cpu_wait;
            // A busy machine lengthens every wait, and that part is no fault of the threads.
            waited = served.gvl_wait * served.computed / held;
            work = served.seconds - served.gvl_wait - served.lock_wait - served.pool_wait;
        }
        let compiling = (profile.meta.vm.as_ref()).map_or(0.0, |vm| vm.compile_time as f64 / 1e9);
        Self {
            threads: load.threads(profile),
            served,
            is_warming: warming + compiling >= WARMING_SHARE * work,
            is_crowded: waited > CROWD * held,
        }
    }

    /// The share of the time for which the GVL is held while every thread has a request.
    pub fn gvl_use(&self) -> f64 {
        let served = &self.served;
        let held = served.computed + served.cpu_wait;
        f64::from(self.threads) * held / served.seconds.max(f64::MIN_POSITIVE)
    }

    /// The remedy for a GVL that is full. Fewer threads alone would move the wait to the server's
    /// queue, and leave the clients' p99 no shorter.
    pub fn more_processes(&self, threads: u32, has_pool: bool) -> String {
        let each = counted(threads.into(), "thread", "threads");
        let each = match (self.threads, has_pool) {
            (1, _) => String::new(),
            (_, true) => format!(", {each} and a pool of {threads}"),
            (_, false) => format!(" and {each}"),
        };
        format!("Run twice as many processes, each with a core of its own{each}.")
    }
}
