//! The threads that may be sent `SIGPROF`.
//!
//! A thread registers when it gets the GVL and unregisters before it releases it; with Ractors,
//! several are registered at once. Unregistering waits for a signal in flight. So no signal reaches
//! a thread that is off the GVL, where it could fail a system call with `EINTR`.

use super::sync::{AtomicPtr, AtomicU8, AtomicUsize, Ordering::*, fence, yield_now};
use std::ptr;

/// The most threads that can be sampled while running in parallel.
pub const MAX_TARGETS: usize = if cfg!(loom) { 2 } else { 64 };

const EMPTY: u8 = 0;
/// A thread owns the entry.
const TAKEN: u8 = 1;
/// The entry's `thread` is filled in.
const READY: u8 = 2;
/// The collector thread holds a [`TargetGuard`] on the target.
const GUARDED: u8 = 4;
/// A signal was sent, and its handler hasn't run.
const SIGNALLED: u8 = 8;

/// An index below [`MAX_TARGETS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TargetId(pub usize);

struct Target<T> {
    state: AtomicU8,
    thread: AtomicPtr<T>,
}

/// A fixed, lock-free table of threads.
pub struct SignalTargets<T: 'static> {
    targets: [Target<T>; MAX_TARGETS],
    /// No entry from this index on has ever been taken.
    used: AtomicUsize,
}

impl<T: Sync> Default for SignalTargets<T> {
    fn default() -> Self {
        let empty = |_| Target {
            state: AtomicU8::new(EMPTY),
            thread: AtomicPtr::new(ptr::null_mut()),
        };
        Self {
            targets: std::array::from_fn(empty),
            used: AtomicUsize::new(1),
        }
    }
}

impl<T: Sync> SignalTargets<T> {
    /// Adds the calling thread. None if the table is full.
    pub fn register(&self, thread: &'static T) -> Option<TargetId> {
        let claim = |target: &Target<T>| {
            let claimed = target.state.compare_exchange(EMPTY, TAKEN, SeqCst, Relaxed);
            claimed.is_ok()
        };
        let index = self.targets.iter().position(claim)?;
        if index >= self.used.load(Relaxed) {
            self.used.fetch_max(index + 1, SeqCst);
        }
        let (target, thread) = (&self.targets[index], ptr::from_ref(thread).cast_mut());
        target.thread.store(thread, Relaxed);
        target.state.store(TAKEN | READY, Release);
        Some(TargetId(index))
    }

    /// Removes the calling thread, once any signal sent to it has had its chance to arrive.
    pub fn unregister(&self, id: TargetId) {
        let state = &self.targets[id.0].state;
        loop {
            let seen = state.load(Acquire);
            if seen & (GUARDED | SIGNALLED) != 0 {
                // The kernel delivers a pending signal on the way back from any system call. If the
                // flag outlasts this one, the thread has blocked the signal.
                yield_now();
            }
            if seen & GUARDED == 0 && state.compare_exchange(seen, EMPTY, AcqRel, Relaxed).is_ok() {
                return;
            }
        }
    }

    /// Waits until the collector thread holds no guard.
    pub fn wait_for_guards(&self) {
        fence(SeqCst);
        let is_guarded = |target: &Target<T>| target.state.load(Acquire) & GUARDED != 0;
        while self.in_use().any(is_guarded) {
            yield_now();
        }
    }

    /// Calls `work` with each thread, which can't unregister meanwhile. `work` must not panic.
    pub fn for_each(&self, mut work: impl FnMut(TargetGuard<'_, T>)) {
        for target in self.in_use() {
            let guard = |state| (state & READY != 0).then_some(state | GUARDED);
            let Ok(before) = target.state.fetch_update(SeqCst, Relaxed, guard) else {
                continue;
            };
            if let Some(thread) = target.thread() {
                work(TargetGuard {
                    thread,
                    unacknowledged: before & SIGNALLED != 0,
                    state: &target.state,
                });
            }
            target.state.fetch_and(!GUARDED, Release);
        }
    }

    /// For the handler: the registered thread that `is_me` picks.
    pub fn find(&self, is_me: impl Fn(&T) -> bool) -> Option<&'static T> {
        let registered = self
            .in_use()
            .filter(|it| it.state.load(Acquire) & READY != 0);
        registered
            .filter_map(Target::thread)
            .find(|thread| is_me(thread))
    }

    /// For the handler: marks the signal as delivered to the thread that `is_me` picks.
    pub fn acknowledge(&self, is_me: impl Fn(&T) -> bool) -> Option<&'static T> {
        self.in_use().find_map(|target| {
            let signalled = target.state.load(Acquire) & SIGNALLED != 0;
            let thread = target
                .thread()
                .filter(|thread| signalled && is_me(thread))?;
            target.state.fetch_and(!SIGNALLED, Relaxed);
            Some(thread)
        })
    }

    pub fn is_empty(&self) -> bool {
        self.in_use()
            .all(|target| target.state.load(SeqCst) == EMPTY)
    }

    /// Removes every thread. The collector thread must not be running.
    pub fn clear(&self) {
        for target in self.in_use() {
            target.state.store(EMPTY, Release);
        }
    }

    fn in_use(&self) -> impl Iterator<Item = &Target<T>> {
        self.targets.iter().take(self.used.load(SeqCst))
    }
}

impl<T> Target<T> {
    fn thread(&self) -> Option<&'static T> {
        // SAFETY: the pointer is null, or came from the `&'static T` given to `register`.
        unsafe { self.thread.load(Relaxed).as_ref() }
    }
}

/// Keeps one thread from unregistering, and so from releasing the GVL or exiting.
pub struct TargetGuard<'a, T: 'static> {
    pub thread: &'static T,
    /// The last signal hasn't been handled.
    pub unacknowledged: bool,
    state: &'a AtomicU8,
}

impl<T> TargetGuard<'_, T> {
    /// Calls `send`, which signals the thread.
    pub fn signal(&self, send: impl FnOnce()) {
        self.state.fetch_or(SIGNALLED, SeqCst);
        send();
    }
}
