//! A hook on allocations that keeps away from the end of the machine stack.
//!
//! Recursion in C, such as `Marshal.load`'s, ends in a fault, and Ruby jumps from there to the `rescue`.
//! A hook is the deepest call of each level, so the jump would leave the VM's lock held, or one of ours,
//! and the program would hang. So the hook turns itself off in time, and a job turns it on again.

use super::hooks::{EventCallback, EventHook};
use super::ractor;
use magnus::Ruby;
use rb_sys::rb_trace_arg_t;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use vernier_rs_core::{Nanos, os};

/// Ruby calls a stack full with 16 kB or more left. A place that passed vouches for this much below it.
const BELOW: usize = 4 * 1024;
/// With it, for this much in all. Above a machine stack lies its VM stack, so no other one ends there.
const SPAN: usize = 64 * 1024;

/// The lowest address that is vouched for.
static FLOOR: AtomicUsize = AtomicUsize::new(0);
static LAST_MISSED_AT: AtomicU64 = AtomicU64::new(0);

pub const CAVEAT: &str = "allocations were missed while a stack was nearly full";

/// Whether any hook has been off for want of room since then.
pub fn were_missed_since(time: Nanos) -> bool {
    LAST_MISSED_AT.load(Relaxed) > time
}

/// A quick first test for [`NewObjectHook::steps_aside`]. A hook's argument is on the machine stack.
#[inline]
pub fn may_lack_room(argument: *mut rb_trace_arg_t) -> bool {
    argument.addr().wrapping_sub(FLOOR.load(Relaxed)) > SPAN
}

/// Whether the stack is nearly full. A job must then put off its chores: it is as deep as the hook was.
pub fn lacks_room(_ruby: &Ruby) -> bool {
    // SAFETY: this is a Ruby thread, and the call only compares addresses.
    unsafe { rb_sys::ruby_stack_check() != 0 }
}

pub struct NewObjectHook {
    hook: EventHook,
    is_aside: AtomicBool,
}

impl NewObjectHook {
    pub const fn new(callback: EventCallback) -> Self {
        let hook = EventHook {
            callback,
            events: rb_sys::RUBY_INTERNAL_EVENT_NEWOBJ,
        };
        Self {
            hook,
            is_aside: AtomicBool::new(false),
        }
    }

    pub fn add(&self, ruby: &Ruby) -> Result<(), magnus::Error> {
        self.is_aside.store(false, Relaxed);
        self.hook.add(ruby)
    }

    pub fn remove(&self, ruby: &Ruby) {
        self.is_aside.store(false, Relaxed);
        self.hook.remove(ruby);
    }

    pub fn is_aside(&self) -> bool {
        self.is_aside.load(Relaxed)
    }

    /// For the callback. If true, it must have a job call [`Self::come_back`], and do nothing else.
    #[cold]
    pub fn steps_aside(&self, ruby: &Ruby, argument: *mut rb_trace_arg_t) -> bool {
        if !lacks_room(ruby) {
            FLOOR.store(argument.addr() - BELOW, Relaxed);
            return false;
        }
        self.hook.remove(ruby);
        self.is_aside.store(true, Relaxed);
        LAST_MISSED_AT.store(os::now(), Relaxed);
        true
    }

    /// Turns it on again if it stepped aside, or says why it stays off: a Ractor may have started unseen.
    /// For the main Ractor.
    pub fn come_back(&self, ruby: &Ruby) -> Result<(), &'static str> {
        if !self.is_aside.swap(false, Relaxed) {
            return Ok(());
        }
        LAST_MISSED_AT.store(os::now(), Relaxed);
        if ractor::may_have_started() {
            return Err(ractor::HOOKS_REFUSAL);
        }
        self.hook
            .add(ruby)
            .map_err(|_| "there was no memory for the allocation hook")
    }
}
