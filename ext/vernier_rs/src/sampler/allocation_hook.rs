//! Samples allocations.
//!
//! The hook runs inside the allocator; on Ruby 4.0, in every Ractor at once. It must not allocate
//! Ruby objects, call methods or raise. A new object is half built, so the job measures it later.

use super::call_chain::read_with_callers;
use super::registry::{self, Registry, when_active};
use super::session::Settings;
use super::state::is_active;
use super::{job_trigger, threads};
use crate::bursts::{self, Watcher};
use crate::vm::hooks::traced_object;
use crate::vm::new_objects;
use crate::vm::thread::RubyThread;
use crate::vm::walk::Walk;
use crate::vm::{VALUE, object, objspace_library, ractor};
use magnus::Ruby;
use vernier_rs_core::record::{AllocationLog, RelaxedU64};
use vernier_rs_core::{os, panic};

pub static HOOK: Watcher = Watcher::new(on_new, note_missed);

/// Allocations seen so far. Ractors may lose counts to each other, which only moves the random
/// choice.
static SEEN: RelaxedU64 = RelaxedU64::new(0);
/// The number of the next allocation that any session wants.
static WANTED: RelaxedU64 = RelaxedU64::new(0);

/// None for a session that samples no allocations.
pub fn new_log(settings: Settings) -> Option<AllocationLog> {
    let (interval, stretch) = (
        settings.allocation_interval,
        HOOK.stretch(settings.is_paced),
    );
    (interval > 0).then(|| AllocationLog::new(SEEN.get(), interval, stretch))
}

/// Makes the next allocation recompute [`WANTED`].
pub fn replan() {
    WANTED.set(0);
}

/// Turns the hook on again, if it is suspended.
pub fn resume(ruby: &Ruby) {
    HOOK.own_hook.resume(ruby).unwrap_or_else(note_missed);
}

fn note_missed(reason: &str) {
    registry::lock().note_missed_allocations(reason);
}

/// Whether the VM still calls the hook, or would if it weren't suspended or between two bursts.
pub fn is_called(ruby: &Ruby) -> bool {
    let (before, wanted) = (SEEN.get(), WANTED.get());
    WANTED.set(u64::MAX);
    ruby.ary_new();
    WANTED.set(wanted);
    let was_called = SEEN.get() != before;
    SEEN.set(before);
    was_called || HOOK.own_hook.is_suspended() || HOOK.is_in_bursts()
}

unsafe extern "C" fn on_new(_: VALUE, argument: *mut rb_sys::rb_trace_arg_t) {
    // SAFETY: the VM passes a valid argument, on a thread that holds the GVL.
    let (object, ruby) = unsafe { (traced_object(argument), Ruby::get_unchecked()) };
    // SAFETY: this is the new object.
    if unsafe { ractor::forbids_hooks(object) } {
        note_missed(ractor::HOOKS_REFUSAL);
        return HOOK.remove(&ruby);
    }
    if new_objects::needs_stack_check(argument)
        && HOOK.own_hook.suspend_if_stack_is_full(&ruby, argument)
    {
        return job_trigger::request_repair();
    }
    let number = SEEN.increment();
    if number >= WANTED.get() {
        when_active(|| record(&ruby, object, number));
        if !is_active() {
            // A fork has left the hook behind.
            job_trigger::request_repair();
        }
    }
}

/// Another Ractor's object is skipped: measuring it would race with that Ractor.
fn record(ruby: &Ruby, object: VALUE, number: u64) {
    let thread = RubyThread::current(ruby);
    let is_wanted = ractor::is_main(ruby) && !objspace_library::is_listing(thread);
    let state = threads::current(ruby).filter(|_| is_wanted);
    let mut registry = registry::lock();
    let Registry { running, walk, .. } = &mut *registry;
    let walk = walk.get_or_insert_with(Walk::boxed);
    let (now, mut wanted, mut was_paced) = (os::now(), u64::MAX, false);
    // SAFETY: this is the thread's own stack, at a point where the GC could read it.
    unsafe {
        match state {
            Some(state) => read_with_callers(walk, state, thread),
            None => walk.read(thread),
        }
    }
    for session in running {
        let (is_recorded, is_paced) = (session.records(thread.value()), session.settings.is_paced);
        let Some(log) = &mut session.allocations else {
            continue;
        };
        if log.takes(number, HOOK.stretch(is_paced))
            && is_recorded
            && let Some(state) = state
        {
            let intern = || panic::lock(&session.stacks).intern(walk.frames());
            let level = bursts::level(is_paced);
            was_paced |= is_paced;
            if let Err(failure) = panic::contain(|| log.push(state, now, intern(), level, object)) {
                log.close();
                session.failure.get_or_insert(failure.to_string());
            }
            job_trigger::request_measuring();
        }
        wanted = wanted.min(log.next_due());
    }
    WANTED.set(wanted);
    if was_paced {
        bursts::charge_sample(now);
    }
}

/// Gives the sampled objects their class and size. For a safe point in the main Ractor.
pub fn measure(_ruby: &Ruby) {
    loop {
        let Some((id, object)) = registry::lock().next_unmeasured() else {
            return;
        };
        // SAFETY: the log pins the object, and at a safe point it is fully built.
        let (class, bytes) = unsafe { object::measure(object) };
        let mut registry = registry::lock();
        if let Some(log) = registry
            .session(id)
            .and_then(|session| session.allocations.as_mut())
        {
            log.measured(class, bytes);
        }
    }
}
