//! The sets of labels that threads have had. A slot holds the id of its thread's present one.

use super::slot::Slot;
use super::{is_active, registry};
use crate::vm::thread::RubyThread;
use std::sync::{LazyLock, Mutex, MutexGuard};
use vernier_rs_core::profile::LabelSet;
use vernier_rs_core::record::live_labels::LiveLabels;
use vernier_rs_core::{os, panic};

static TABLE: LazyLock<Mutex<LiveLabels>> = LazyLock::new(Mutex::default);

/// Only for a caller that has the main Ractor's GVL.
pub fn table() -> MutexGuard<'static, LiveLabels> {
    panic::lock(&TABLE)
}

pub fn set_labels(thread: RubyThread, set: LabelSet) {
    if let Some(slot) = Slot::of(thread.value()).filter(|_| is_active()) {
        slot.labels.set(table().take(set, os::now()).0.into());
    }
}

/// Frees the sets that no session can have. Call after one has begun, and after one is gone.
pub fn tidy() {
    let (registry, mut table, now) = (registry::lock(), table(), os::now());
    match registry
        .running
        .iter()
        .chain(&registry.stopped)
        .map(|session| session.timeline.started_at())
        .min()
    {
        Some(oldest) => {
            registry
                .slots()
                .for_each(|slot| table.renew(slot.labels(), now));
            table.forget_before(oldest);
        }
        None if !is_active() => *table = LiveLabels::default(),
        None => {}
    }
}
