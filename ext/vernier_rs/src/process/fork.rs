//! The `pthread_atfork` handlers, and what this process knows of its own forks.
//!
//! The handlers run inside `fork`, on any thread. They must not call into the VM.

use crate::sampler::ForkGuard;
use crate::vm::foreign;
use crate::vm::internals::scheduler;
use crate::{bursts, heap, listener, malloc};
use std::cell::Cell;
use std::mem::ManuallyDrop;
use vernier_rs_core::record::RelaxedU64;
use vernier_rs_core::{MILLISECOND, Nanos, os, remote};

/// The intermediate process of a double fork lives no longer than this.
const INTERMEDIATE_LIFETIME: Nanos = 1000 * MILLISECOND;

/// An intermediate process uses at most this much CPU before it forks. More is work worth saving.
const INTERMEDIATE_CPU: Nanos = 50 * MILLISECOND;

static FORK_COUNT: RelaxedU64 = RelaxedU64::new(0);
static FORKED_AT: RelaxedU64 = RelaxedU64::new(0);
/// This process's CPU time when it last forked. A child's begins at zero.
static CPU_AT_FORK: RelaxedU64 = RelaxedU64::new(0);
/// The id of the last child that Ruby forked from this process, or zero.
pub(super) static LAST_CHILD: RelaxedU64 = RelaxedU64::new(0);

type Guards = (ForkGuard, malloc::ForkGuard, remote::ForkGuard);

thread_local! {
    static GUARD: Cell<Option<ManuallyDrop<Guards>>> = const { Cell::new(None) };
}

/// How many forks lie between this process and the one that loaded the extension.
pub fn fork_count() -> u64 {
    FORK_COUNT.get()
}

/// None in the process that loaded the extension.
pub fn seconds_since_fork() -> Option<f64> {
    (fork_count() > 0).then(|| (os::now() - FORKED_AT.get()) as f64 / 1e9)
}

/// Whether this is the intermediate process of a double fork: it was forked a moment ago, did
/// little but fork in turn, and hasn't waited for that child.
pub fn is_intermediate() -> bool {
    fork_count() > 0
        && os::now() - FORKED_AT.get() < INTERMEDIATE_LIFETIME
        && CPU_AT_FORK.get() < INTERMEDIATE_CPU
        && LAST_CHILD.get() != 0
        && os::exit::has_child(LAST_CHILD.get() as u32)
}

pub fn add_handlers() {
    // SAFETY: the callbacks don't unwind, and Ruby never unloads an extension.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

fn take_guard() -> Option<Guards> {
    GUARD.take().map(ManuallyDrop::into_inner)
}

extern "C" fn before() {
    CPU_AT_FORK.set(os::process_cpu());
    let guards = (
        ForkGuard::acquire(),
        malloc::ForkGuard::acquire(),
        remote::ForkGuard::acquire(),
    );
    GUARD.set(Some(ManuallyDrop::new(guards)));
}

extern "C" fn in_parent() {
    drop(take_guard());
}

extern "C" fn in_child() {
    FORK_COUNT.increment();
    FORKED_AT.set(os::now());
    LAST_CHILD.set(0);
    if let Some((sampler, trackers, sockets)) = take_guard() {
        sampler.release_in_child();
        trackers.release_in_child();
        sockets.release_in_child();
    }
    if cfg!(all(ruby_gte_3_4, ruby_lt_4_0)) && scheduler::has_gvl() {
        // SAFETY: this is the child's only thread, which had the GVL as it forked.
        unsafe { scheduler::reset_interrupt_locks() };
    }
    foreign::note_fork();
    heap::note_fork();
    heap::workers::note_fork();
    bursts::note_fork();
    listener::note_fork();
}
