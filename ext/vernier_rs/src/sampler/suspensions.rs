//! The fibers that schedulers have suspended, by address.
//!
//! A program may abandon such fibers, and each keeps a stack mapped. So only some are pinned. Any
//! other may have been freed, and is read only as it resumes, or once the heap has shown it alive.

use super::call_chain;
use crate::vm::VALUE;
use crate::vm::internals::fiber::Fiber;
use crate::vm::internals::objspace;
use magnus::Ruby;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{LazyLock, Mutex, MutexGuard};
use vernier_rs_core::memory::Grow;
use vernier_rs_core::profile::{LabelsId, State};
use vernier_rs_core::record::Position;
use vernier_rs_core::record::event::{Serial, Ticks};
use vernier_rs_core::record::thread_state::{Callers, ThreadState};
use vernier_rs_core::{Nanos, panic};

const MAX_PINNED: usize = 1024;

/// Locked only with the main Ractor's GVL or in marking, so no fork finds it held.
static TABLE: LazyLock<Mutex<Suspensions>> = LazyLock::new(Mutex::default);

/// The lock's owner must not take another of the sampler's locks, or allocate a Ruby object.
pub fn lock() -> MutexGuard<'static, Suspensions> {
    panic::lock(&TABLE)
}

#[derive(Clone, Copy)]
pub struct Suspension {
    pub thread: &'static ThreadState,
    pub serial: Serial,
    pub since: (Nanos, Position),
    pub labels: LabelsId,
    /// Empty unless the fiber is pinned.
    pub callers: Callers,
    /// A hash of the innermost frames. A change means that a switch was missed, or that a new fiber
    /// has the address.
    pub fingerprint: u64,
}

impl Suspension {
    pub fn ticks(&self, (now, position): (Nanos, Position)) -> Ticks {
        Ticks {
            state: State::Blocked,
            seen: (self.since.0, now.max(self.since.0)),
            from: self.since.1,
            until: position.max(self.since.1),
        }
    }

    /// A thread's fibers are no longer pinned once it has exited.
    fn is_of_living_thread(&self) -> bool {
        self.thread.object().is_some() && self.thread.serial() == self.serial
    }

    fn uncount(&self) {
        let count = &self.thread.fibers.suspended;
        count.set(
            count
                .get()
                .saturating_sub(self.is_of_living_thread().into()),
        );
    }
}

#[derive(Default)]
pub struct Suspensions {
    pinned: FxHashMap<u64, Suspension>,
    unpinned: FxHashMap<u64, Suspension>,
}

impl Suspensions {
    pub fn has(&self, fiber: Fiber) -> bool {
        self.pinned.contains_key(&fiber.address()) || self.unpinned.contains_key(&fiber.address())
    }

    pub fn insert(&mut self, fiber: Fiber, mut suspension: Suspension) {
        self.remove(fiber);
        let map = if self.pinned.len() < MAX_PINNED {
            &mut self.pinned
        } else {
            suspension.callers = Callers::default();
            &mut self.unpinned
        };
        map.make_room(1);
        map.insert(fiber.address(), suspension);
        suspension.thread.fibers.suspended.increment();
    }

    #[inline]
    pub fn remove(&mut self, fiber: Fiber) -> Option<Suspension> {
        let removed = self.pinned.remove(&fiber.address());
        let removed = removed.or_else(|| self.unpinned.remove(&fiber.address()));
        removed
            .filter(Suspension::is_of_living_thread)
            .inspect(Suspension::uncount)
    }

    /// # Safety
    ///
    /// There must have been no collection since [`forget_freed`], nor be one while they are used.
    pub unsafe fn fibers(&self) -> impl Iterator<Item = (Fiber<'_>, &Suspension)> {
        let all = self.pinned.iter().chain(&self.unpinned);
        let living = all.filter(|(_, suspension)| suspension.is_of_living_thread());
        // SAFETY: `forget_freed` dropped the dead fibers, and there has been no collection since.
        living.map(|(&address, suspension)| (unsafe { Fiber::at(address) }, suspension))
    }

    pub fn labels(&self) -> impl Iterator<Item = LabelsId> {
        self.pinned
            .values()
            .chain(self.unpinned.values())
            .map(|suspension| suspension.labels)
    }

    /// Adds the fibers to pin to `words`, and forgets those that won't resume. For marking.
    pub fn add_references(&mut self, words: &mut Vec<VALUE>) {
        // SAFETY: such a fiber of a living thread has been pinned since it was suspended.
        unsafe {
            retain(&mut self.pinned, |address| !Fiber::at(address).has_ended());
            for (&address, suspension) in &self.pinned {
                words.extend(call_chain::references(address, suspension.callers));
            }
        }
    }
}

/// Goes through the heap, if any fiber isn't pinned. The caller must hold no lock.
pub fn forget_freed(ruby: &Ruby) {
    let count = lock().unpinned.len();
    if count == 0 {
        return;
    }
    let mut alive = FxHashSet::default();
    // Without room for the set, or beside another Ractor, those that aren't pinned are all forgotten.
    if alive.try_reserve(count).is_ok() {
        objspace::each_object(ruby, |object| {
            // SAFETY: the object is alive, and some fiber was suspended, so the layouts are known.
            let fiber = unsafe { Fiber::of(object) }.map(Fiber::address);
            alive.extend(fiber.filter(|address| lock().unpinned.contains_key(address)));
        });
    }
    retain(&mut lock().unpinned, |address| alive.contains(&address));
}

/// `is_kept` is asked only about the fibers of living threads.
fn retain(map: &mut FxHashMap<u64, Suspension>, is_kept: impl Fn(u64) -> bool) {
    let is_gone =
        |&address: &u64, each: &mut Suspension| !(each.is_of_living_thread() && is_kept(address));
    map.extract_if(is_gone)
        .for_each(|(_, suspension)| suspension.uncount());
}
