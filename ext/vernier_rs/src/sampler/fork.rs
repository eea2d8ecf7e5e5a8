//! Leaves a forked child with the sampler off, its locks free and its signals as they were.
//!
//! Runs inside `fork`, on any thread. Must not touch the VM.

use super::control::{self, Machinery};
use super::registry::{self, Registry};
use super::{TARGETS, allocation_hook, gvl_hook, unwinding};
use std::cell::Cell;
use std::mem::{self, ManuallyDrop};
use std::sync::{LazyLock, MutexGuard, Once};
use vernier_rs_core::panic::lock;

thread_local! {
    /// Held across the fork, so that no other thread is in the middle of changing a table.
    static LOCKS: Cell<Option<ManuallyDrop<Locks>>> = const { Cell::new(None) };
}

type Locks = (
    MutexGuard<'static, Machinery>,
    MutexGuard<'static, ()>,
    MutexGuard<'static, Registry>,
);

pub fn watch() {
    static WATCHING: Once = Once::new();
    WATCHING.call_once(|| {
        LazyLock::force(&TARGETS);
        // SAFETY: the callbacks don't unwind, and Ruby never unloads an extension.
        unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    });
}

extern "C" fn before() {
    let locks = (
        control::machinery(),
        lock(&unwinding::ASKING_LOADER),
        registry::lock(),
    );
    LOCKS.set(Some(ManuallyDrop::new(locks)));
}

extern "C" fn in_parent() {
    drop(LOCKS.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    let Some((mut machinery, _asking, mut registry)) = LOCKS.take().map(ManuallyDrop::into_inner)
    else {
        return;
    };
    machinery.halt_in_child();
    gvl_hook::HOOK.note_fork();
    allocation_hook::replan();
    unwinding::note_fork();
    crate::heap::note_fork();
    registry.retire_all();
    // Freeing the parent's samples would copy the pages that they are on.
    mem::forget(mem::take(&mut registry.running));
    mem::forget(mem::take(&mut registry.stopped));
}
