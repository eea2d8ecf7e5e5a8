//! Sends ticks where a signal can't carry a value, and tells them from the program's own `SIGPROF`.
//!
//! A thread has at most one tick on its way, which is noted here. Any other signal is the program's.
//! If that arrives first it is taken for the tick, and the tick then goes to the program.

use super::NativeThread;
use nix::sys::pthread::{Pthread, pthread_kill};
use nix::sys::signal::Signal;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

/// The id of each thread that has a tick on its way, at its hash.
static SENT: [AtomicU64; 4096] = [const { AtomicU64::new(0) }; 4096];

fn entry(thread_id: u64) -> &'static AtomicU64 {
    &SENT[thread_id as usize % SENT.len()]
}

/// # Safety
///
/// The thread must stay alive during the call.
pub unsafe fn send(thread: NativeThread) {
    // Two pending signals would become one. A thread whose entry is taken misses this tick.
    let entry = entry(thread.id);
    if entry.compare_exchange(0, thread.id, SeqCst, SeqCst).is_ok()
        && pthread_kill(thread.handle as Pthread, Signal::SIGPROF).is_err()
    {
        entry.store(0, SeqCst);
    }
}

/// For the handler: whether the calling thread was due a tick, which it then no longer is.
pub fn take() -> bool {
    let me = super::thread_id();
    entry(me).compare_exchange(me, 0, SeqCst, SeqCst).is_ok()
}

pub fn forget_all() {
    // A write would make the table's pages resident.
    let sent = SENT.iter().filter(|entry| entry.load(SeqCst) != 0);
    sent.for_each(|entry| entry.store(0, SeqCst));
}
