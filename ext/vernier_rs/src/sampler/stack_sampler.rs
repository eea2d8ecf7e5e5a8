//! Charges the ticks that have passed to the calling thread's stack.
//!
//! Runs in the signal handler and in hooks. Must not allocate Ruby objects.

use super::call_chain::{CallChain, read_with_callers};
use super::events::{self, IfFull};
use super::lock_state::{self, LockState};
use super::state::{CLOCK, ruby_thread};
use super::{job_trigger, unwinding};
use crate::vm::fault_guard::{self, Owner};
use crate::vm::gc;
use crate::vm::walk::Walk;
use std::cell::UnsafeCell;
use std::ffi::c_void;
use vernier_rs_core::profile::{DropReason, State};
use vernier_rs_core::record::event::{Ticks, Usage};
use vernier_rs_core::record::thread_state::ThreadState;
use vernier_rs_core::record::{MAX_TARGETS, Position};
use vernier_rs_core::stack_table::Frames;
use vernier_rs_core::{Nanos, os};

/// What a walk is taken to cost beyond what can be timed: the signal's delivery and return.
const DELIVERY_COST: Nanos = 5_000;
/// A walk that seems to take longer was preempted.
const LONGEST_WALK: Nanos = 250_000;
/// Walks may take one part in this many of a thread's time, after a burst of this length.
const WALK_SHARE: u64 = 5;
const WALK_BURST: Nanos = 2_000_000;
/// A wait or a collection this long gets a walk even while walks are throttled.
const ALWAYS_WALK: Nanos = 1_000_000;

struct Buffer(UnsafeCell<Walk>);

// SAFETY: a buffer is used only by the signal target of the same index, through its one
// `StackSampler`.
unsafe impl Sync for Buffer {}

static BUFFERS: [Buffer; MAX_TARGETS] =
    [const { Buffer(UnsafeCell::new(Walk::new())) }; MAX_TARGETS];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Context {
    /// Anywhere in the VM, so the walk may fault. Holds the handler's third argument.
    Signal(*mut c_void),
    /// At a point where the VM's frames are in order.
    Hook,
    /// In a hook, as this thread's own collection ends.
    GcExit,
}

/// The right to walk the calling thread's stack. Only the unsafe constructors make one, and a
/// thread has at most one at a time.
pub struct StackSampler<'a> {
    thread: &'a ThreadState,
    context: Context,
}

impl<'a> StackSampler<'a> {
    /// # Safety
    ///
    /// The caller must be the `SIGPROF` handler, on `thread` itself, with faults unblocked and no
    /// hook under way. `ucontext` is the handler's third argument.
    pub unsafe fn in_handler(thread: &'a ThreadState, ucontext: *mut c_void) -> Self {
        Self {
            thread,
            context: Context::Signal(ucontext),
        }
    }

    /// Runs `work` with the handler kept out.
    ///
    /// # Safety
    ///
    /// The caller must be `thread` itself, with the GVL, in one of the VM's hooks or jobs. `work`
    /// must not call Ruby or allocate a Ruby object, since either could run another hook.
    #[inline]
    pub unsafe fn in_hook<T>(thread: &'a ThreadState, work: impl FnOnce(&mut Self) -> T) -> T {
        thread.excluding_handler(|| {
            work(&mut Self {
                thread,
                context: Context::Hook,
            })
        })
    }

    /// Like [`Self::in_hook`], but `work` may walk although the GC is running.
    ///
    /// # Safety
    ///
    /// As for [`Self::in_hook`], and this thread's collection must have stopped moving objects.
    pub unsafe fn at_gc_exit(thread: &'a ThreadState, work: impl FnOnce(&mut Self)) {
        thread.excluding_handler(|| {
            work(&mut Self {
                thread,
                context: Context::GcExit,
            })
        });
    }

    /// Reports the code that is running now, with the ticks since the last report, if any.
    pub fn sample(&mut self, now: Nanos) {
        let ticks = self
            .thread
            .ticks(State::Running, (now, now), CLOCK.position(now));
        self.report(&[ticks], self.thread.usage(now));
        if let Some(event) = self.thread.reread_cpu_in_run(now) {
            events::report(self.thread, &event, Frames::default(), self.if_full());
        }
    }

    /// Reports the spans that have ticks, with one walk for them all. They must be consecutive.
    #[inline]
    pub fn charge(&mut self, spans: &[Ticks], usage: impl FnOnce() -> Usage) {
        let first = spans.iter().position(Ticks::any);
        let last = spans.iter().rposition(Ticks::any);
        if let (Some(first), Some(last)) = (first, last) {
            self.report(&spans[first..=last], usage());
        }
    }

    fn report(&mut self, spans: &[Ticks], usage: Usage) {
        let (Some(first), Some(last)) = (spans.first(), spans.last()) else {
            return;
        };
        let (thread, now, if_full) = (self.thread, os::now(), self.if_full());
        let is_short = now.saturating_sub(first.seen.0) < ALWAYS_WALK;
        let stack = if is_short && thread.walk_limiter.is_throttled(now) {
            Err(DropReason::Overload)
        } else {
            self.walk(now)
        };
        // SAFETY: the walk has just shown that the thread's stack may be read.
        let stack = stack.map(|frames| (frames, unsafe { lock_state_in(thread, last) }));
        for &ticks in spans {
            match &stack {
                Ok((frames, locks)) => {
                    events::report_sampled(thread, ticks, usage, (*frames, locks), if_full);
                }
                Err(reason) => events::report_missed(thread, ticks, *reason, if_full),
            }
        }
        thread.was_throttled.set(false);
        thread.set_accounted(last.until);
    }

    /// Reports the pools that the thread held in its last sample, if that was left for now.
    pub fn report_pools(&mut self) {
        let [from, until] = &self.thread.pool_ticks;
        let (from, until) = (Position(from.get()), Position(until.get()));
        self.thread.pool_ticks[1].set(0);
        if until > from && self.context == Context::Hook {
            // SAFETY: this is the thread's own hook, and only the main Ractor's leave any for
            // later.
            let locks =
                unsafe { CallChain::of(self.thread).map(|chain| LockState::on_pools(chain)) };
            for event in locks.iter().flat_map(|all| all.events((from, until))) {
                events::report_in_hook(self.thread, &event);
            }
        }
    }

    fn if_full(&self) -> IfFull {
        match self.context {
            Context::Signal(_) => IfFull::Drop,
            Context::Hook | Context::GcExit => IfFull::Drain,
        }
    }

    /// Room for a walk that the caller makes itself.
    pub fn buffer(&mut self) -> Option<&mut Walk> {
        // SAFETY: this thread is that target, and `self` is its only sampler and stays borrowed.
        Some(unsafe { &mut *BUFFERS[self.thread.target()?.0].0.get() })
    }

    pub fn walk(&mut self, now: Nanos) -> Result<Frames<'_>, DropReason> {
        let (state, context) = (self.thread, self.context);
        let (Some(thread), Some(target), Some(walk)) =
            (ruby_thread(state), state.target(), self.buffer())
        else {
            return Err(DropReason::Late);
        };
        let in_foreign_gc = || context != Context::GcExit && gc::is_running();
        if in_foreign_gc() {
            return Err(DropReason::UnseenGc);
        }
        let mut is_sound = true;
        if state.is_ending.get() {
            // The thread's `ec` is being torn down: https://bugs.ruby-lang.org/issues/21441
            walk.clear();
        } else if let Context::Signal(ucontext) = context {
            // SAFETY: this is the thread's own stack, no collection is under way, and the closure
            // only writes to the buffer and the flag.
            let survived = unsafe {
                fault_guard::attempt(Owner::SignalTarget(target), || {
                    read_with_callers(walk, state, thread);
                    walk.forget_stale_line(thread);
                    is_sound = walk.is_sound();
                })
            };
            is_sound &= survived;
            if is_sound && unwinding::WANTED.get() {
                // SAFETY: this is the handler, with faults unblocked, and `ucontext` is its
                // argument.
                unsafe { unwinding::with_frames(ucontext, |handles| walk.push_native(handles)) };
            }
        } else {
            // SAFETY: this is the thread's own stack, and nothing is being moved.
            unsafe { read_with_callers(walk, state, thread) };
        }
        let cost = os::now().saturating_sub(now).min(LONGEST_WALK) + DELIVERY_COST;
        state.walk_limiter.spend(now, cost * WALK_SHARE, WALK_BURST);
        // Another Ractor may have begun a collection, if this thread was waiting for it to.
        if is_sound && !in_foreign_gc() {
            return Ok(walk.frames());
        }
        walk.clear();
        Err(DropReason::Unwalkable)
    }
}

/// A running thread may be in a signal handler or a collection, where pools can't be read. The job
/// does that, a moment later.
///
/// # Safety
///
/// The caller must be `thread` itself, with the GVL, and no other thread may be collecting.
#[inline]
unsafe fn lock_state_in(thread: &ThreadState, ticks: &Ticks) -> LockState {
    if thread.is_ending.get() {
        return LockState::default();
    }
    if !ticks.state.holds_gvl() {
        // SAFETY: this is the thread itself, with the GVL: only the GVL hook reports a wait.
        return unsafe { LockState::of_waiting(thread) };
    }
    if lock_state::leave_pools_for_job(thread, ticks) {
        job_trigger::request_run();
    }
    // SAFETY: the caller is that thread, so its chain stays as it is.
    let read = |chain| unsafe { LockState::of_running(chain, lock_state::guard_for(thread)) };
    // SAFETY: the caller is that thread, and no collection is moving objects.
    unsafe { CallChain::of(thread) }
        .map(read)
        .unwrap_or_default()
}
