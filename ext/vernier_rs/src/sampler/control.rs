//! Starts and stops sessions, and keeps the sampler on for just as long as one is running.
//!
//! A function that takes `&Ruby` runs in the main Ractor. None lets another thread run, or an
//! interrupt in, while the sampler is half on.

use super::reconfigure::{apply_settings, stop_if_unused};
use super::registry::{self, Registry};
use super::session::{Session, SessionId, Settings, ThreadFilter, Unreported};
use super::state::{ACTIVE, CLOCK, RING, TARGETS, is_active};
use super::{
    adoption, allocation_hook, events, gc_hook, gvl_hook, job, job_trigger, labels, lock_state,
    raise_hook, requests, signal_driver, suspensions, thread_hook, threads, unwinding,
};
use crate::pool;
use crate::vm::capabilities::Capability;
use crate::vm::thread::RubyThread;
use crate::vm::walk::Walk;
use crate::vm::{error, ractor};
use magnus::{Error, Ruby};
use std::sync::atomic::Ordering::Release;
use vernier_rs_core::record::thread_state::THREADS_SHARE_CLOCKS;
use vernier_rs_core::stack_table::SharedStacks;
use vernier_rs_core::{Nanos, os};

/// Starts a session, and returns when it began. `adopt_all` then adds the threads but the caller.
pub fn start(
    ruby: &Ruby,
    settings: Settings,
    stacks: SharedStacks,
    thread_filter: Option<ThreadFilter>,
) -> Result<(SessionId, Nanos), Error> {
    let started =
        add_hooks(ruby, settings).and_then(|()| begin(ruby, settings, stacks, thread_filter));
    if started.is_err() {
        stop_if_unused(ruby)?;
    }
    started
}

fn add_hooks(ruby: &Ruby, settings: Settings) -> Result<(), Error> {
    job_trigger::JOB.register(ruby, job::run)?;
    if !is_active() {
        // Ruby read this as it started.
        let variable = std::env::var("RUBY_MN_THREADS");
        THREADS_SHARE_CLOCKS
            .set(variable.is_ok_and(|value| value.parse().is_ok_and(|on: i32| on > 0)));
    }
    if settings.options.by_cpu && THREADS_SHARE_CLOCKS.get() {
        return Err(error(
            ruby,
            "CPU mode needs each thread's own CPU clock, and with RUBY_MN_THREADS they share them",
        ));
    }
    if settings.options.native_frames {
        Capability::NativeFrames.require(ruby, "take native frames")?;
        unwinding::prepare().map_err(|cause| error(ruby, cause))?;
    }
    if !is_active() {
        pool::prepare(ruby);
        ractor::note_main(ruby);
        requests::forget_all();
        gvl_hook::HOOK.add(ruby)?;
        gc_hook::HOOK.add(ruby)?;
        thread_hook::HOOK.add(ruby)?;
        raise_hook::HOOK.add(ruby)?;
    }
    if settings.allocation_interval > 0 {
        let of_others = registry::lock().duty().unwrap_or_default();
        allocation_hook::HOOK.add(ruby, settings.duty.and(of_others))?;
    }
    Ok(())
}

fn begin(
    ruby: &Ruby,
    settings: Settings,
    stacks: SharedStacks,
    thread_filter: Option<ThreadFilter>,
) -> Result<(SessionId, Nanos), Error> {
    if !is_active() {
        RING.clear();
        TARGETS.clear();
        // A fork leaves the parent's behind.
        lock_state::forget_pools();
    } else {
        read_cpu_clock(ruby);
    }
    apply_settings(ruby, Some(settings))?;

    let me = RubyThread::current(ruby);
    let mut registry = registry::lock();
    let now = os::now();
    let position = CLOCK.position(now);
    let id = SessionId(registry.next_number());
    registry.began.get_or_insert((now, position));
    add_session(
        &mut registry,
        Session {
            thread_filter,
            ..Session::new(id, settings, stacks, now, position)
        },
    );
    let state = registry
        .state_of(me.value())
        .or_else(|| registry.add_old_thread(me));
    let without_signals = registry
        .running
        .iter()
        .any(|session| !session.settings.allows_signals);
    for session in &mut registry.running {
        session.used_safepoints |= without_signals;
        if let Some(thread) = state.and_then(|state| session.timeline.thread(state.serial())) {
            thread.is_start |= session.id == id;
        }
    }
    drop(registry);
    labels::free_unused();

    ACTIVE.store(true, Release);
    if let Some(state) = threads::current(ruby) {
        adoption::note_main_ractor(ruby, state);
    }
    Ok((id, now))
}

fn add_session(registry: &mut Registry, mut session: Session) {
    session.allocations = allocation_hook::new_log(session.settings);
    registry.add(session);
    allocation_hook::replan();
}

/// Clears the caller's `is_start`, when a thread of the gem's starts a profile for another process.
/// A starting thread's waits are otherwise taken for the program's work.
pub fn disown_start(ruby: &Ruby) {
    let Some(serial) = threads::current(ruby).map(|state| state.serial()) else {
        return;
    };
    for session in &mut registry::lock().running {
        if let Some(thread) = session.timeline.thread(serial) {
            thread.is_start = false;
        }
    }
}

/// Ends a session's recording, and returns when. Given a stack table, also returns a new session
/// that takes over at that instant. A session inherited through a fork has nothing to end.
pub fn stop(
    ruby: &Ruby,
    id: SessionId,
    next_stacks: Option<SharedStacks>,
) -> (Nanos, Option<SessionId>) {
    allocation_hook::resume(ruby);
    let samples_allocations = registry::lock().duty().is_some();
    if samples_allocations && !allocation_hook::is_called(ruby) {
        registry::lock().note_lost_hooks();
    }
    suspensions::forget_freed(ruby);
    read_cpu_clock(ruby);
    let end = || {
        let now = os::now();
        // SAFETY: since `forget_freed`, this thread has neither allocated a Ruby object nor let
        // another Ractor stop it.
        (now, unsafe {
            end_session(&mut registry::lock(), ruby, id, now, next_stacks)
        })
    };
    let ended = match threads::current(ruby) {
        Some(state) => state.excluding_handler(end),
        None => end(),
    };
    labels::free_unused();
    allocation_hook::measure(ruby);
    if let Err(cause) = stop_if_unused(ruby) {
        // Formatting an exception calls Ruby, so it comes before the lock.
        let message = cause.to_string();
        registry::lock().note_failure(message);
    }
    ended
}

/// Ends a session's recording. Given a stack table, returns another that takes over at the same
/// instant. The caller holds the main Ractor's GVL, with the handler kept out.
///
/// # Safety
///
/// There must have been no collection since [`suspensions::forget_freed`].
unsafe fn end_session(
    registry: &mut Registry,
    ruby: &Ruby,
    id: SessionId,
    now: Nanos,
    next_stacks: Option<SharedStacks>,
) -> Option<SessionId> {
    // This is read before the drain. Whatever another Ractor reports meanwhile then overlaps
    // it, which a timeline can tell, and leaves no gap.
    let position = CLOCK.position(now);
    let states = registry.states_in_order().into_iter();
    let unreported = Vec::from_iter(states.map(|state| Unreported::of(state, now, position)));
    registry.drain();
    let mut session = registry::take(&mut registry.running, id)?;
    let walk = registry.walk.get_or_insert_with(Walk::boxed);
    // SAFETY: there has been no collection since `forget_freed`.
    unsafe { session.close_fibers(ruby, (now, position), walk) };
    for rest in &unreported {
        session.close(ruby, rest, walk);
    }

    let traces = session.traces.end((now, position));

    let next = next_stacks.map(|stacks| {
        let next = SessionId(registry.next_number());
        add_session(
            registry,
            Session {
                used_safepoints: session.used_safepoints,
                thread_filter: session.thread_filter.clone(),
                traces,
                ..Session::new(next, session.settings, stacks, now, position)
            },
        );
        next
    });
    registry.stopped.push(session);
    next
}

/// Reports the caller's wait for a CPU, so that it falls on the right side of a start or a stop.
/// The Ractor's other threads reported theirs as they let go of the GVL.
fn read_cpu_clock(ruby: &Ruby) {
    if let Some(state) = threads::current(ruby) {
        state.excluding_handler(|| {
            let clocks = state.run_until(os::now(), state.accounted()).clocks;
            events::report_any(state, state.reread_cpu(&clocks));
        });
    }
}

/// Call as the `at_exit` blocks end. After them, Ruby removes every hook by itself.
pub fn note_exit() {
    registry::lock().is_exiting = true;
}

/// Call before the VM is torn down.
pub fn shut_down() {
    signal_driver::lock().halt();
}

/// Drops a session whose collector is being freed. Runs inside the garbage collector.
pub fn abandon(id: SessionId) {
    let mut registry = registry::lock();
    registry::take(&mut registry.stopped, id);
    if registry::take(&mut registry.running, id).is_some() && is_active() {
        job_trigger::request_repair();
    }
}
