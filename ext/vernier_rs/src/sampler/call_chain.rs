//! Joins an external Enumerator's fiber to the fibers that wait for it in `next`. Signal-safe.

use super::state::ruby_thread;
use crate::vm::VALUE;
use crate::vm::capabilities::Capability;
use crate::vm::internals::control_frame::ControlFrames;
use crate::vm::internals::fiber::Fiber;
use crate::vm::thread::RubyThread;
use crate::vm::walk::Walk;
use vernier_rs_core::record::thread_state::{Callers, ThreadState};

/// A fiber and its callers. All are alive, and none runs, for as long as this is used.
#[derive(Clone, Copy)]
pub struct CallChain<'a> {
    pub fiber: Fiber<'a>,
    pub callers: Callers,
}

impl<'a> CallChain<'a> {
    /// The fiber that a thread is in, and its callers. A signal can land between a switch and its
    /// hook, so this follows a switch that the thread's state doesn't have yet. All that is
    /// read of fibers and locks begins here, so without those capabilities there is no chain.
    ///
    /// # Safety
    ///
    /// The thread must not run, and no object move, for as long as the result is used.
    #[inline]
    pub unsafe fn of(thread: &ThreadState) -> Option<Self> {
        let is_readable = Capability::FiberWaits.is_on() && Capability::LockHolders.is_on();
        let ruby_thread = ruby_thread(thread).filter(|_| is_readable)?;
        // SAFETY: the thread doesn't run meanwhile, and no object moves.
        let fiber = unsafe { Fiber::running_in(ruby_thread) }?;
        let (seen, callers) = (thread.fibers.current.get(), thread.fibers.callers());
        let callers = if seen == fiber.address() || seen == 0 {
            callers
        } else if let Some(rest) = callers.outside(fiber.address()) {
            rest
        // SAFETY: marking pins the fibers in a thread's state.
        } else if unsafe { is_in_next(Fiber::at(seen)) } {
            callers.with(seen)
        } else {
            Callers::default()
        };
        Some(Self { fiber, callers })
    }

    /// Innermost first. If a switch was missed, a caller may have gone on, and the chain ends.
    pub fn fibers(self) -> impl Iterator<Item = Fiber<'a>> {
        // SAFETY: a chain's fibers are alive, and don't run.
        let callers = self.callers.iter().map_while(|address| unsafe {
            Some(Fiber::at(address)).filter(|&caller| is_in_next(caller))
        });
        std::iter::once(self.fiber).chain(callers)
    }
}

/// Walks a thread, and on from an Enumerator's fiber into its callers.
///
/// # Safety
///
/// As for [`Walk::read`].
#[inline]
pub unsafe fn read_with_callers(walk: &mut Walk, state: &ThreadState, thread: RubyThread) {
    // SAFETY: the thread doesn't run meanwhile, and no object moves.
    unsafe {
        match CallChain::of(state).filter(|chain| !chain.callers.is_empty()) {
            Some(chain) => walk.read_fibers(chain.fibers()),
            None => walk.read(thread),
        }
    }
}

/// Whether a fiber waits in `Enumerator#next`, `peek` or the like. No other C method of
/// Enumerator's leaves its fiber.
unsafe fn is_in_next(fiber: Fiber) -> bool {
    // SAFETY: the fiber doesn't run meanwhile, and the VM never changes that variable.
    unsafe {
        ControlFrames::of(fiber).and_then(|frames| frames.innermost_c_class())
            == Some(rb_sys::rb_cEnumerator)
    }
}

/// The objects to pin, for a fiber and its callers.
///
/// # Safety
///
/// The fibers must have been pinned since they were seen.
pub unsafe fn references(fiber: u64, callers: Callers) -> impl Iterator<Item = VALUE> {
    let all = callers.iter().chain((fiber != 0).then_some(fiber));
    // SAFETY: the fibers have been pinned since they were seen.
    all.map(|address| unsafe { Fiber::at(address) }.object())
}
