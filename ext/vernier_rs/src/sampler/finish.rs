//! Names what a stopped session saw, and hands over its recording.
//!
//! Runs Ruby code, so other threads may run meanwhile, and may finish the same session first.

use super::session::{Session, SessionId};
use super::{is_active, labels, registry, thread_hook, ticker};
use crate::vm::{hooks, object};
use magnus::rb_sys::FromRawValue;
use magnus::{Error, Ruby, Value};
use rustc_hash::FxHashMap;
use vernier_rs_core::profile::Recording;

pub fn finish(ruby: &Ruby, id: SessionId) -> Result<Option<Recording>, Error> {
    // A child forked next must not inherit the lock on the hooks, held for one that was removed.
    if !is_active() {
        hooks::await_gvl_hooks(ruby)?;
    }

    // The session pins its threads until they are named, and its classes for as long as it exists.
    for (serial, thread) in with(id, |session| session.unnamed.clone()).unwrap_or_default() {
        if with(id, |session| session.unnamed.contains_key(&serial)) == Some(true) {
            let (identity, tid) = thread_hook::identify(ruby, thread)?;
            with(id, |session| session.identify(serial, identity, tid));
        }
    }
    let mut names = FxHashMap::default();
    for class in with(id, |session| Some(session.allocations.as_ref()?.classes()))
        .flatten()
        .unwrap_or_default()
    {
        if with(id, |_| ()).is_some() {
            // SAFETY: the session exists, so the word is still a class or `false`.
            names.insert(
                class,
                object::class_name(ruby, unsafe { Value::from_raw(class.word()) })?,
            );
        }
    }

    let session = registry::take(&mut registry::lock().stopped, id);
    let recording = session.map(|mut session| {
        session.used_safepoints |= ticker::was_displaced_since(session.timeline.started_at());
        let (mut recording, table) = (session.into_recording(&names), labels::table());
        recording.keep_labels(|id| table.set(id));
        recording
    });
    labels::tidy();
    Ok(recording)
}

fn with<T>(id: SessionId, work: impl FnOnce(&mut Session) -> T) -> Option<T> {
    registry::lock().session(id).map(work)
}
