//! Samples a thread that sleeps in C code while it holds the GVL, which a signal would wake.
//!
//! Runs on the collector thread. The other thread may wake at any moment, so its frames are copied
//! first, and the copy is used only if that thread's CPU clock has stood still.

use super::call_chain::CallChain;
use super::events::{self, IfFull};
use super::job_trigger;
use super::lock_state::{self, LockState};
use super::state::CLOCK;
use crate::vm::capabilities::Capability;
use crate::vm::fault_guard::{self, Owner};
use crate::vm::foreign::{RunningThread, VmGuard};
use crate::vm::gc;
use crate::vm::internals::stack_copy::StackCopy;
use crate::vm::walk::{self, Walk};
use vernier_rs_core::profile::State;
use vernier_rs_core::record::TargetGuard;
use vernier_rs_core::record::event::Serial;
use vernier_rs_core::record::thread_state::ThreadState;
use vernier_rs_core::{Nanos, os};

#[derive(Default)]
pub struct SleepSampler {
    buffers: Option<(StackCopy, Box<Walk>)>,
    /// The last walk's thread, CPU time and count of markings, and the lock state that went with
    /// it.
    last: Option<((Serial, Nanos, u64), LockState)>,
}

impl SleepSampler {
    /// `cpu` is the thread's CPU time when it was found asleep. False if its stack couldn't be read.
    pub fn sample(&mut self, target: &TargetGuard<ThreadState>, cpu: Nanos, now: Nanos) -> bool {
        let Some(vm) = VmGuard::acquire().filter(|_| Capability::SleepStacks.is_on()) else {
            return false;
        };
        let thread = target.thread;
        let (copy, walk) =
            (self.buffers).get_or_insert_with(|| (StackCopy::new(walk::CAPACITY), Walk::boxed()));
        // Until the frames are in the ring, only this keeps them from being freed.
        let running = vm.running(target);
        if thread.is_in_hook() || gc::is_running() || os::cpu_time(thread.native()) != Some(cpu) {
            return false;
        }
        let key = (thread.serial(), cpu, gc::markings());
        if self.last.is_none_or(|(last, _)| last != key) {
            self.last = read(&running, cpu, copy, walk).map(|locks| (key, locks));
        }
        let Some((_, locks)) = &self.last else {
            return false;
        };
        let ticks = thread.ticks(State::Running, (now, now), CLOCK.position(now));
        if ticks.any() {
            let stack = (walk.frames(), locks);
            events::report_sampled(thread, ticks, thread.usage(now), stack, IfFull::Drop);
            thread.set_accounted(ticks.until.max(thread.accounted()));
            if lock_state::leave_pools_for_job(thread, &ticks) {
                job_trigger::request_run_in(target);
            }
        }
        true
    }
}

/// Puts the thread's stack in `walk`, and returns its locks. None if the thread has run meanwhile.
fn read(
    running: &RunningThread,
    cpu: Nanos,
    copy: &mut StackCopy,
    walk: &mut Walk,
) -> Option<LockState> {
    let (thread, owner) = (running.state(), Owner::CollectorThread);
    let (mut chain, mut is_sound) = (None, false);
    // SAFETY: the thread can't end, and no collection can free or move what it refers to. If it wakes,
    // the first two steps read garbage, but only within bounds and under the fault guard, and the
    // clock shows it. The closures own nothing.
    unsafe {
        fault_guard::attempt(owner, || {
            chain = CallChain::of(thread).filter(|chain| copy.read(chain.fibers()).is_some());
        });
        let locks = LockState::of_running(chain?, owner);
        if os::cpu_time(thread.native()) != Some(cpu) {
            return None;
        }
        let fiber = chain?.fiber;
        fault_guard::attempt(owner, || {
            walk.read_copy(copy, fiber);
            is_sound = walk.is_sound();
        });
        is_sound.then_some(locks)
    }
}
