//! The sets of labels that threads have had. A thread's state holds the id of its current set.

use super::call_chain::CallChain;
use super::state::is_active;
use super::{registry, suspensions, threads};
use crate::vm::VALUE;
use magnus::Ruby;
use std::sync::{LazyLock, Mutex, MutexGuard};
use vernier_rs_core::profile::LabelSet;
use vernier_rs_core::record::live_labels::LiveLabels;
use vernier_rs_core::{os, panic};

static TABLE: LazyLock<Mutex<LiveLabels>> = LazyLock::new(Mutex::default);

/// Only for a caller that has the main Ractor's GVL.
pub fn table() -> MutexGuard<'static, LiveLabels> {
    panic::lock(&TABLE)
}

pub fn set_labels(_ruby: &Ruby, thread: VALUE, set: LabelSet) {
    if let Some(state) = threads::state_of(thread).filter(|_| is_active()) {
        state.set_labels(table().take(set, os::now()));
        // SAFETY: `ruby` shows that the caller has the GVL, outside a collection.
        let fiber = unsafe { CallChain::of(state) }.map(|chain| chain.fiber.address());
        if fiber == Some(state.fibers.current.get()) {
            state.fibers.set_labels(state.labels());
        }
    }
}

/// Frees the sets that no session can refer to. Call after a session begins, and after one is gone.
pub fn free_unused() {
    let (registry, mut table, now) = (registry::lock(), table(), os::now());
    let sessions = registry.running.iter().chain(&registry.stopped);
    match sessions.map(|session| session.timeline.started_at()).min() {
        Some(oldest) => {
            registry
                .states()
                .for_each(|state| table.renew(state.labels(), now));
            suspensions::lock()
                .labels()
                .for_each(|labels| table.renew(labels, now));
            table.forget_before(oldest);
        }
        None if !is_active() => *table = LiveLabels::default(),
        None => {}
    }
}
