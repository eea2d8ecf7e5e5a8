//! Finds the locks and pools that a thread or a fiber waits for, and those that it holds.
//!
//! A lock state is read only for a sample. Like a stack, it can't change during a wait. Must not
//! allocate Ruby objects.

use super::call_chain::CallChain;
use crate::pool::Pool;
use crate::vm::fault_guard::{self, Owner};
use crate::vm::internals::control_frame::ControlFrames;
use crate::vm::internals::fiber::Fiber;
use crate::vm::internals::mutex::RbMutex;
use crate::vm::{VALUE, gc};
use vernier_rs_core::profile::Resource;
use vernier_rs_core::record::event::{Event, LockUse, Ticks};
use vernier_rs_core::record::thread_state::ThreadState;
use vernier_rs_core::record::{Position, RelaxedU64};

const MAX_LOCKS: usize = 8;

/// The pools that were last waited for, the latest first, and then zeros. Marking pins them. Only
/// the main Ractor's running thread changes this.
static POOLS: [RelaxedU64; 8] = [const { RelaxedU64::new(0) }; 8];

pub fn pools() -> impl Iterator<Item = VALUE> {
    POOLS
        .iter()
        .map(RelaxedU64::get)
        .take_while(|&pool| pool != 0)
}

pub fn forget_pools() {
    POOLS.iter().for_each(|pool| pool.set(0));
}

/// Notes the ticks of a running thread's sample, for the job to look at its pools. True if there is
/// any pool to look at, and the job must be asked for.
#[inline]
pub fn leave_pools_for_job(thread: &ThreadState, ticks: &Ticks) -> bool {
    let [from, until] = &thread.pool_ticks;
    let is_needed = pools().next().is_some() && thread.in_main_ractor.get() && ticks.any();
    if is_needed {
        // If the last sample's ticks are still here, no job has run since, so the range grows.
        if until.get() != ticks.from.0 {
            from.set(ticks.from.0);
        }
        until.set(ticks.until.0);
    }
    is_needed
}

/// The first few that were found.
#[derive(Clone, Copy, Default)]
pub struct LockState([Option<LockUse>; MAX_LOCKS]);

/// For each of these, the chain's fibers must not run, and no object move. All but
/// [`Self::of_running`] read objects, so they aren't for a signal handler or a collection.
impl LockState {
    /// Only the locks that something is waiting for. Signal-safe.
    #[inline]
    pub unsafe fn of_running(chain: CallChain, guard: Owner) -> Self {
        let mut locks = Self::default();
        // SAFETY: the chain's fibers don't run, and `guard` is the caller's own.
        unsafe { locks.add_locks(chain, true, guard) };
        locks
    }

    /// The rest, for a running thread of the main Ractor.
    pub unsafe fn on_pools(chain: CallChain) -> Self {
        let mut locks = Self::default();
        // SAFETY: the chain's fibers don't run, and the caller holds the main Ractor's GVL.
        unsafe { locks.add_pools(chain, true) };
        locks
    }

    /// For a thread that is off the GVL, or has only just taken it.
    pub unsafe fn of_waiting(thread: &ThreadState) -> Self {
        let mut locks = Self::default();
        // SAFETY: the thread's fibers don't run, and no collection is under way.
        unsafe {
            let Some(chain) = CallChain::of(thread) else {
                return locks;
            };
            let has_pools = thread.in_main_ractor.get();
            let lock = RbMutex::blocking(chain.fiber).map(|lock| Resource::lock(lock.address()));
            let awaited = lock.or_else(|| has_pools.then(|| find_awaited_pool(chain.fiber, 0))?);
            locks.extend(awaited.map(LockUse::Awaits));
            locks.add_locks(chain, true, guard_for(thread));
            if has_pools {
                locks.add_pools(chain, true);
            }
            locks.add_locks(chain, false, guard_for(thread));
        }
        locks
    }

    /// For a fiber of the main Ractor whose innermost `depth` frames are its scheduler's.
    pub unsafe fn of_suspended(chain: CallChain, depth: usize) -> Self {
        let mut locks = Self::default();
        // SAFETY: the fiber is suspended, the GVL is held, and a frame keeps its receiver alive.
        unsafe {
            let awaited = find_awaited_pool(chain.fiber, depth).or_else(|| {
                let lock = RbMutex::of(ControlFrames::of(chain.fiber)?.receivers().nth(depth)?)?;
                (!lock.is_held_by(chain.fiber)).then(|| Resource::lock(lock.address()))
            });
            locks.extend(awaited.map(LockUse::Awaits));
            locks.add_locks(chain, true, Owner::WithGvl);
            locks.add_pools(chain, false);
            locks.add_locks(chain, false, Owner::WithGvl);
        }
        locks
    }

    /// Whether any of them is certain to explain a wait.
    pub fn are_contended(&self) -> bool {
        matches!(
            self.0[0],
            Some(LockUse::Awaits(_) | LockUse::HoldsContended(_))
        )
    }

    #[inline]
    pub fn events(&self, ticks: (Position, Position)) -> impl Iterator<Item = Event> {
        let locks = self.0.iter().map_while(|&lock_use| lock_use);
        locks.map(move |lock_use| Event::LockUse { ticks, lock_use })
    }

    #[inline]
    unsafe fn add_locks(&mut self, chain: CallChain, contended: bool, guard: Owner) {
        let lock_use = if contended {
            LockUse::HoldsContended
        } else {
            LockUse::Holds
        };
        // SAFETY: the fibers don't run, the sampler has installed the guard, and the closure owns
        // nothing. Locks found before a fault still count.
        unsafe {
            fault_guard::attempt(guard, || {
                let held = RbMutex::held_in_thread(chain.fiber)
                    .filter(|lock| lock.has_waiters() == contended)
                    .filter(|lock| chain.fibers().any(|fiber| lock.is_held_by(fiber)));
                self.extend(held.map(|lock| lock_use(Resource::lock(lock.address()))));
            })
        };
    }

    unsafe fn add_pools(&mut self, chain: CallChain, for_thread: bool) {
        for object in pools() {
            // SAFETY: the pool is pinned, and the GVL is held, outside a collection.
            let servers = unsafe { Pool::of(object) }
                .into_iter()
                .flat_map(Pool::servers);
            let held = servers.filter(|pool| {
                chain
                    .fibers()
                    .any(|fiber| pool.is_held_by(fiber, for_thread))
            });
            self.extend(held.map(|pool| LockUse::HoldsContended(resource(object, pool))));
        }
    }

    #[inline]
    fn extend(&mut self, locks: impl IntoIterator<Item = LockUse>) {
        let free = self.0.iter_mut().filter(|place| place.is_none());
        locks
            .into_iter()
            .zip(free)
            .for_each(|(lock_use, place)| *place = Some(lock_use));
    }
}

/// Notes the pool that a waiting thread of the main Ractor is queued at, if any. That must be known
/// before its owners' samples are taken, and the waiter's own comes only afterwards.
///
/// # Safety
///
/// The caller must hold the main Ractor's GVL, outside a collection of its own.
pub unsafe fn look_for_pool(thread: &ThreadState) {
    let is_waiting = !thread.holds_gvl.get() && thread.ready().is_none() && !thread.is_ending.get();
    if is_waiting && thread.in_main_ractor.get() && !gc::is_running() {
        // SAFETY: the caller holds the thread's GVL, so the thread can't run.
        unsafe { CallChain::of(thread).map(|chain| find_awaited_pool(chain.fiber, 0)) };
    }
}

/// Notes and returns the pool that a fiber is queued at, below its innermost `depth` frames.
///
/// # Safety
///
/// The caller must hold the main Ractor's GVL, outside a collection, and the fiber must not run.
pub unsafe fn find_awaited_pool(fiber: Fiber, depth: usize) -> Option<Resource> {
    // SAFETY: the GVL is held, outside a collection, and the fiber doesn't run.
    let (object, pool) = unsafe { Pool::awaited_by(fiber, depth) }?;
    let mut moved = object;
    for place in &POOLS {
        let earlier = place.get();
        place.set(std::mem::replace(&mut moved, earlier));
        if earlier == object {
            break;
        }
    }
    Some(resource(object, pool))
}

/// The fault guard under which a thread's locks are read. A signal target reads its own, and any
/// other thread's are read at a stop.
pub fn guard_for(thread: &ThreadState) -> Owner {
    thread.target().map_or(Owner::WithGvl, Owner::SignalTarget)
}

fn resource(object: VALUE, pool: Pool) -> Resource {
    Resource {
        id: pool.id(object),
        capacity: pool.size(),
    }
}
