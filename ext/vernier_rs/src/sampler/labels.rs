//! The sets of labels that threads have had. A slot holds the id of its thread's present one.

use super::is_active;
use super::slot::Slot;
use crate::vm::thread::RubyThread;
use std::sync::{Arc, Mutex, Weak};
use vernier_rs_core::panic::lock;
use vernier_rs_core::profile::{LabelSet, LabelSets};

/// The table lasts while any collector may still have its ids. Both locks are taken only with the
/// main Ractor's GVL.
pub type SharedLabels = Arc<Mutex<LabelSets>>;

static TABLE: Mutex<Weak<Mutex<LabelSets>>> = Mutex::new(Weak::new());

pub fn label_table() -> SharedLabels {
    let mut current = lock(&TABLE);
    current.upgrade().unwrap_or_else(|| {
        let table = SharedLabels::default();
        *current = Arc::downgrade(&table);
        table
    })
}

pub fn set_labels(thread: RubyThread, set: LabelSet) {
    if let Some(slot) = Slot::of(thread.value()).filter(|_| is_active()) {
        slot.labels.set(lock(&label_table()).id(set).0.into());
    }
}
