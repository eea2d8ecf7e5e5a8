//! Counts exceptions. The VM looks for this hook only as it raises, and rewrites no code for it.
//!
//! Runs in the main Ractor, with the GVL, where a `TracePoint` would. Must not raise.

use super::call_chain::read_with_callers;
use super::registry::{self, Registry, when_active};
use super::threads;
use crate::vm::hooks::EventHook;
use crate::vm::thread::RubyThread;
use crate::vm::walk::Walk;
use crate::vm::{VALUE, new_objects};
use magnus::Ruby;
use vernier_rs_core::record::RateLimiter;
use vernier_rs_core::{Nanos, os, panic};

/// After a burst of this many raises, only one in each `WALK_GAP` gets a walk. The others are
/// charged to the stack that last raised their class.
const WALK_BURST: u64 = 1000;
const WALK_GAP: Nanos = 500_000;

static WALKS: RateLimiter = RateLimiter::new();

pub static HOOK: EventHook = EventHook {
    callback: on_raise,
    events: rb_sys::RUBY_EVENT_RAISE,
};

unsafe extern "C" fn on_raise(_: VALUE, argument: *mut rb_sys::rb_trace_arg_t) {
    // SAFETY: a hook runs on a Ruby thread that holds the GVL.
    let ruby = unsafe { Ruby::get_unchecked() };
    // An overflow under the lock would leave it held.
    if !new_objects::is_stack_nearly_full(&ruby) {
        // SAFETY: the argument is of a raise, so it has an exception.
        let class = unsafe { named_class(rb_sys::rb_tracearg_raised_exception(argument)) };
        when_active(|| count(&ruby, class));
    }
}

/// The exception's nearest class that has a name. The log pins each class, and a program may make
/// anonymous ones without end.
///
/// # Safety
///
/// `exception` must be alive.
unsafe fn named_class(exception: VALUE) -> VALUE {
    // SAFETY: a class that has an instance is initialized, so neither call raises or allocates.
    // `Object` has a name, which ends the loop.
    unsafe {
        let mut class = rb_sys::rb_obj_class(exception);
        while rb_sys::rb_mod_name(class) == rb_sys::Qnil as VALUE {
            class = rb_sys::rb_class_superclass(class);
        }
        class
    }
}

fn count(ruby: &Ruby, class: VALUE) {
    let Some(state) = threads::current(ruby).filter(|state| !state.is_ending.get()) else {
        return;
    };
    let (thread, now, mut registry) = (RubyThread::current(ruby), os::now(), registry::lock());
    let Registry { running, walk, .. } = &mut *registry;
    let walk = walk.get_or_insert_with(Walk::boxed);
    let (is_throttled, mut has_walked) = (WALKS.is_throttled(now), false);
    for session in running.iter_mut().filter(|it| it.records(thread.value())) {
        let last = session.raises.last_stack(state.serial(), class);
        let stack = last.filter(|_| is_throttled).unwrap_or_else(|| {
            if !std::mem::replace(&mut has_walked, true) {
                WALKS.spend(now, WALK_GAP, WALK_BURST * WALK_GAP);
                // SAFETY: this is the thread's own stack, at a point where Ruby code could read it.
                unsafe { read_with_callers(walk, state, thread) };
            }
            panic::lock(&session.stacks).intern(walk.frames())
        });
        session.raises.count(state.serial(), stack, class, now);
    }
}
