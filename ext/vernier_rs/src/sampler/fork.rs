//! Leaves a forked child with the sampler off, its locks free and its signals as they were.
//!
//! Runs inside `fork`, on any thread. Must not touch the VM.

use super::registry::{self, Registry};
use super::signal_driver::{self, SignalDriver};
use super::state::TARGETS;
use super::{allocation_hook, gvl_hook, unwinding};
use std::mem;
use std::sync::{LazyLock, MutexGuard};
use vernier_rs_core::panic::lock;

/// The sampler's locks. They are held across a fork, so that no other thread is in the middle of
/// changing a table. The parent just drops them.
pub struct ForkGuard {
    driver: MutexGuard<'static, SignalDriver>,
    _loader: MutexGuard<'static, ()>,
    registry: MutexGuard<'static, Registry>,
}

impl ForkGuard {
    pub fn acquire() -> Self {
        LazyLock::force(&TARGETS);
        Self {
            driver: signal_driver::lock(),
            _loader: lock(&unwinding::LOADER),
            registry: registry::lock(),
        }
    }

    pub fn release_in_child(mut self) {
        self.driver.halt_in_child();
        gvl_hook::HOOK.note_fork();
        allocation_hook::replan();
        unwinding::note_fork();
        self.registry.remove_all_threads();
        // Freeing the parent's samples would copy the pages that they are on.
        mem::forget(mem::take(&mut self.registry.running));
        mem::forget(mem::take(&mut self.registry.stopped));
    }
}
