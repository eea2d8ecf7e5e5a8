//! A `NEWOBJ` hook that turns itself off near the end of the machine stack.
//!
//! Recursion in C, such as `Marshal.load`'s, ends in a fault, and Ruby jumps from there to the
//! `rescue`. A hook is the deepest call of each level, so the jump would leave the VM's lock held,
//! or one of ours, and the program would hang. So the hook is suspended in time, and a job resumes
//! it.

use super::capabilities::Premise;
use super::hooks::{EventCallback, EventHook};
use super::{ractor, walk};
use magnus::Ruby;
use rb_sys::rb_trace_arg_t;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use vernier_rs_core::{Nanos, os};

/// After `ruby_stack_check` passes, skip it for addresses up to this much deeper. It fails with
/// 16 kB or more left.
const CHECKED_BELOW: usize = 4 * 1024;
/// The whole range of addresses that then skip the check. A thread's VM stack lies above its
/// machine stack, so no other machine stack ends within the range.
const CHECKED_RANGE: usize = 64 * 1024;

/// The lowest address that needs no check.
static CHECKED_FROM: AtomicUsize = AtomicUsize::new(0);
static LAST_MISSED_AT: AtomicU64 = AtomicU64::new(0);

pub const NO_MEMORY: &str = "there was no memory for the allocation hook";

/// Why a profile that began then may lack some objects.
pub fn caveat(start: Nanos) -> Option<&'static str> {
    if LAST_MISSED_AT.load(Relaxed) > start {
        Some("allocations were missed while a stack was nearly full")
    } else {
        // In previews of Ruby 4.1, ZJIT's code takes slots by itself.
        (walk::HAS_ZJIT.get() && !Premise::KnownRuby.holds())
            .then_some("objects that ZJIT's code allocates may be missing")
    }
}

/// A quick test before [`NewObjectHook::suspend_if_stack_is_full`]. A hook's argument is on the
/// machine stack.
#[inline]
pub fn needs_stack_check(argument: *mut rb_trace_arg_t) -> bool {
    argument.addr().wrapping_sub(CHECKED_FROM.load(Relaxed)) > CHECKED_RANGE
}

/// A postponed job runs as deep as the hook that asked for it, so it must ask this too.
pub fn is_stack_nearly_full(_ruby: &Ruby) -> bool {
    // SAFETY: this is a Ruby thread, and the call only compares addresses.
    unsafe { rb_sys::ruby_stack_check() != 0 }
}

pub struct NewObjectHook {
    hook: EventHook,
    is_suspended: AtomicBool,
}

impl NewObjectHook {
    pub const fn new(callback: EventCallback) -> Self {
        let hook = EventHook {
            callback,
            events: rb_sys::RUBY_INTERNAL_EVENT_NEWOBJ,
        };
        Self {
            hook,
            is_suspended: AtomicBool::new(false),
        }
    }

    pub fn add(&self, ruby: &Ruby) -> Result<(), magnus::Error> {
        self.is_suspended.store(false, Relaxed);
        self.hook.add(ruby)
    }

    /// Returns what [`EventHook::remove_and_count`] does.
    pub fn remove(&self, ruby: &Ruby) -> u32 {
        self.is_suspended.store(false, Relaxed);
        self.hook.remove_and_count(ruby)
    }

    pub fn is_suspended(&self) -> bool {
        self.is_suspended.load(Relaxed)
    }

    /// Call from the callback. After true, the callback must only ask a job to call
    /// [`Self::resume`].
    #[cold]
    pub fn suspend_if_stack_is_full(&self, ruby: &Ruby, argument: *mut rb_trace_arg_t) -> bool {
        if !is_stack_nearly_full(ruby) {
            CHECKED_FROM.store(argument.addr() - CHECKED_BELOW, Relaxed);
            return false;
        }
        self.hook.remove(ruby);
        self.is_suspended.store(true, Relaxed);
        LAST_MISSED_AT.store(os::now(), Relaxed);
        true
    }

    /// Turns a suspended hook on again, or says why it stays off: a Ractor may have started
    /// meanwhile. For the main Ractor.
    pub fn resume(&self, ruby: &Ruby) -> Result<(), &'static str> {
        if !self.is_suspended.swap(false, Relaxed) {
            return Ok(());
        }
        LAST_MISSED_AT.store(os::now(), Relaxed);
        if ractor::may_have_started() {
            return Err(ractor::HOOKS_REFUSAL);
        }
        self.hook.add(ruby).map_err(|_| NO_MEMORY)
    }
}
