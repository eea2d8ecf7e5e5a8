//! Names what a stopped session saw, and hands over its recording.
//!
//! Runs Ruby code, so other threads may run meanwhile, and may finish the same session first.

use super::session::{Session, SessionId};
use super::state::is_active;
use super::{collector_thread, labels, registry};
use crate::vm::{hooks, object};
use magnus::rb_sys::FromRawValue;
use magnus::{Error, Ruby, Value};
use rustc_hash::FxHashMap;
use vernier_rs_core::record::Recording;

pub fn finish(ruby: &Ruby, id: SessionId) -> Result<Option<Recording>, Error> {
    // Another thread may still be inside the GVL hook that was removed. A child forked next would
    // inherit the VM's lock on its hooks, held.
    if !is_active() {
        hooks::await_gvl_hooks(ruby)?;
    }

    // The session pins its threads until they are named, and its classes for as long as it exists.
    for (serial, thread) in with(id, |session| session.unnamed.clone()).unwrap_or_default() {
        if with(id, |session| session.unnamed.contains_key(&serial)) == Some(true) {
            let description = thread.describe(ruby)?;
            with(id, |session| session.name_thread(serial, description));
        }
    }
    let mut names = FxHashMap::default();
    let classes = |session: &mut Session| {
        let allocated = session.allocations.iter().flat_map(|log| log.classes());
        Vec::from_iter(allocated.chain(session.raises.classes()))
    };
    for class in with(id, classes).unwrap_or_default() {
        if with(id, |_| ()).is_some() {
            // SAFETY: the session exists, so the word is still a class or `false`.
            names.insert(
                class,
                object::class_name(ruby, unsafe { Value::from_raw(class) })?,
            );
        }
    }

    let session = registry::take(&mut registry::lock().stopped, id);
    let recording = session.map(|mut session| {
        session.used_safepoints |=
            collector_thread::was_displaced_since(session.timeline.started_at());
        let (mut recording, table) = (session.into_recording(&names), labels::table());
        recording.keep_labels(|id| table.set(id));
        recording
    });
    labels::free_unused();
    Ok(recording)
}

fn with<T>(id: SessionId, work: impl FnOnce(&mut Session) -> T) -> Option<T> {
    registry::lock().session(id).map(work)
}
