//! Diagnoses with their remedies. Each rule is a file, with a function from [`Evidence`].
//!
//! A wrong finding is worse than none, so in doubt a rule finds nothing.

mod bloat;
mod blocked_event_loop;
mod capacity;
mod causes;
mod contention;
mod cpu_starved;
mod deadlock;
mod evidence;
mod exceptions;
mod factory_cascade;
pub mod finding;
mod gc_heavy;
pub mod growth;
mod gvl_contention;
mod hot_method;
mod leak;
mod lock_contention;
mod n_plus_one;
mod n_plus_one_advice;
mod native_leak;
mod pool_exhausted;
mod saturated;
mod slow_boot;
mod slow_upstream;
mod unshared;
mod yjit;

use crate::analysis::Digest;
use crate::profile::Mode;
use crate::sort;
use evidence::Evidence;
use finding::{Finding, Findings, MOST};

/// The least active samples in a profile of time, and the least samples behind one finding.
const LEAST_SAMPLES: f64 = 100.0;
const LEAST_SAMPLES_A_FINDING: f64 = 20.0;
/// Only so many of the costliest findings are searched for shared causes.
const MOST_JOINED: usize = 50;

type Rule = (&'static str, fn(&Evidence) -> Vec<Finding>);

const RULES_OF_TIME: &[Rule] = &[
    ("n_plus_one", n_plus_one::find),
    ("gvl_contention", gvl_contention::find),
    ("saturated", saturated::find),
    ("slow_upstream", slow_upstream::find),
    ("pool_exhausted", pool_exhausted::find),
    ("lock_contention", lock_contention::find),
    ("deadlock", deadlock::find),
    ("cpu_starved", cpu_starved::find),
    ("gc_heavy", gc_heavy::find),
    ("exceptions", exceptions::find),
    ("yjit", yjit::find),
    ("blocked_event_loop", blocked_event_loop::find),
    ("slow_boot", slow_boot::find),
    ("factory_cascade", factory_cascade::find),
    ("hot_method", hot_method::find),
];
const RULES_OF_MEMORY: &[Rule] = &[
    ("leak", leak::find),
    ("native_leak", native_leak::find),
    ("bloat", bloat::find),
    ("unshared", unshared::find),
];
const RULES_OF_MALLOC: &[Rule] = &[
    ("native_leak", native_leak::find_lines),
    ("bloat", bloat::find),
];

/// None if no rule can judge the profile.
pub fn find(digest: &Digest) -> Option<Findings> {
    let all = &digest.samples;
    let meta = &all.profile.meta;
    let (rules, sample) = match meta.mode {
        _ if meta.lacks_times && meta.mode != Mode::Heap => return None,
        Mode::Wall | Mode::Cpu => (RULES_OF_TIME, meta.period as f64 / 1e9),
        Mode::Retained | Mode::Heap => (RULES_OF_MEMORY, 0.0),
        Mode::Malloc => (RULES_OF_MALLOC, 0.0),
        Mode::Custom => return None,
    };
    super::footprint::require([(all.profile, all.items.len())], 0);
    let evidence = Evidence::new(digest);
    let in_fibers: f64 = evidence.waits.iter().map(|wait| wait.in_fibers).sum();
    let has_enough_samples = evidence.active.total().amount + in_fibers >= LEAST_SAMPLES * sample;
    let mut list = Vec::new();
    for &(rule, find) in rules.iter().filter(|_| has_enough_samples) {
        let found = find(&evidence).into_iter();
        let sure = found.filter(|finding| finding.cost >= LEAST_SAMPLES_A_FINDING * sample);
        list.extend(sure.map(|finding| (rule, finding)));
    }
    sort::descending(&mut list, |row| row.1.cost);
    list.truncate(MOST_JOINED);
    causes::join(&evidence, &mut list);
    list.truncate(MOST);
    Some(Findings {
        banner: cpu_starved::banner(&evidence).filter(|_| has_enough_samples),
        list,
        unit: all.unit,
        has_enough_samples,
    })
}
