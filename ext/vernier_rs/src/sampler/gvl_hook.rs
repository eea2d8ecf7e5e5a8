//! Records GVL hand-overs.
//!
//! Runs inside the scheduler's lock, sometimes on another thread than the one the event is about.
//! Must not allocate Ruby objects or raise, nor read one unless the event comes with the GVL.
//!
//! A hand-over with no tick in it costs two readings of the clock: no lock, no walk, and seldom a
//! system call.

use super::events::{self, IfFull};
use super::registry::{self, when_active};
use super::stack_sampler::StackSampler;
use super::state::CLOCK;
use super::threads::{self, register_target, unregister_target};
use super::{deadlock_hook, lock_state, requests};
use crate::vm::hooks::GvlHook;
use crate::vm::thread::RubyThread;
use rb_sys::{
    RUBY_INTERNAL_THREAD_EVENT_EXITED as EXITED, RUBY_INTERNAL_THREAD_EVENT_READY as READY,
    RUBY_INTERNAL_THREAD_EVENT_RESUMED as RESUMED, RUBY_INTERNAL_THREAD_EVENT_STARTED as STARTED,
    RUBY_INTERNAL_THREAD_EVENT_SUSPENDED as SUSPENDED,
};
use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use vernier_rs_core::profile::DropReason;
use vernier_rs_core::record::RelaxedU64;
use vernier_rs_core::record::thread_state::{StateSpan, ThreadState};
use vernier_rs_core::{Nanos, os};

pub static HOOK: GvlHook = GvlHook::new(on_event, rb_sys::RUBY_INTERNAL_THREAD_EVENT_MASK);

/// A signal that is in flight when a run ends lands in this hook, and would blame the blocking call
/// for what came before it. It is ignored, unless the run was so short that no signal could land
/// anywhere else.
const SHORT_RUN: Nanos = 25_000;

/// Never zero, and changes whenever a thread releases a GVL. Lost updates do no harm.
static RELEASES: RelaxedU64 = RelaxedU64::new(1);

/// The thread that last took the main Ractor's GVL.
static LAST_OWNER: AtomicPtr<ThreadState> = AtomicPtr::new(ptr::null_mut());

unsafe extern "C" fn on_event(
    event: u32,
    data: *const rb_sys::rb_internal_thread_event_data_t,
    _: *mut c_void,
) {
    // SAFETY: these are the hook's own arguments.
    unsafe { deadlock_hook::on_event(event, data) };
    when_active(|| {
        // SAFETY: the VM passes valid data.
        let value = unsafe { (*data).thread };
        if matches!(event, SUSPENDED | EXITED) {
            RELEASES.increment();
        }
        // SAFETY: the VM keeps the thread alive and in place until it exits, and no use is later.
        let ruby_thread = || unsafe { RubyThread::from_raw(value) };
        match (event, threads::state_of(value)) {
            (SUSPENDED, Some(thread)) => suspend(thread, thread.backlog()),
            (READY, Some(thread)) => make_ready(thread),
            // SAFETY: this event runs on the thread that it is about, with the GVL.
            (RESUMED, Some(thread)) => unsafe { resume(thread) },
            (EXITED, Some(thread)) => exit(thread),
            (STARTED, None) => {
                // SAFETY: this event runs on the thread that creates the other, with the GVL.
                let creator = unsafe { rb_sys::rb_thread_current() };
                registry::lock().add_new_thread(ruby_thread(), creator);
            }
            // A thread from before the start that no list had is in another Ractor.
            (SUSPENDED, None) => {
                if let Some(thread) = discover(ruby_thread()) {
                    suspend(thread, DropReason::OtherRactor);
                }
            }
            (RESUMED, None) => {
                if let Some(thread) = discover(ruby_thread()) {
                    make_ready(thread);
                    // SAFETY: as for the other RESUMED.
                    unsafe { resume(thread) };
                }
            }
            _ => {}
        }
    });
}

#[cold]
fn discover(thread: RubyThread) -> Option<&'static ThreadState> {
    registry::lock().add_old_thread(thread)
}

fn make_ready(thread: &ThreadState) {
    if !thread.holds_gvl.get() && thread.ready().is_none() {
        let now = os::now();
        let by_itself = thread.native().handle == os::thread_handle();
        thread
            .releases_when_ready
            .set(if by_itself { RELEASES.get() } else { 0 });
        thread.set_ready(Some((now, CLOCK.position(now))));
    }
}

/// A waiting thread's stack can't change, so it is walked now, and only if a tick fell in the wait.
///
/// # Safety
///
/// The caller must be the hook, on `thread` itself, which has just taken the GVL.
unsafe fn resume(thread: &'static ThreadState) {
    if thread.holds_gvl.get() {
        unregister_target(thread);
        return register_target(thread);
    }
    // SAFETY: this is the thread itself, which has just taken the GVL.
    unsafe { take_over(thread) };
    let read_clocks = || {
        let now = os::now();
        (now, CLOCK.position(now))
    };
    let (now, position) = match thread.ready() {
        // The thread asked for the GVL itself, and nobody had to release it: no time has passed.
        Some(ready) if thread.releases_when_ready.get() == RELEASES.get() => ready,
        Some(_) => read_clocks(),
        None => {
            // The thread was already in the queue when sampling began.
            thread.set_ready(Some((thread.clocks().at, thread.accounted())));
            read_clocks()
        }
    };
    let end_wait = |sampler: &mut StackSampler| {
        register_target(thread);
        let [blocked, mut stalled] = thread.wait_until(now, position);
        stalled.clocks.switches += 1;
        thread.set_clocks(stalled.clocks);
        thread.set_ready(None);
        sampler.charge(&[blocked.ticks, stalled.ticks], || {
            let usage = thread.usage_in_wait(&stalled.clocks);
            events::report_any(thread, thread.note_cpu(usage.cpu, &stalled.clocks));
            usage
        });
        events::report_any(thread, thread.reread_cpu_after_wait(&stalled.clocks));
        // SAFETY: this is the thread itself, which has just taken the GVL.
        unsafe { requests::note_wait(thread, blocked.ticks.seen) };
        report_if_long(thread, &blocked);
        report_if_long(thread, &stalled);
    };
    // SAFETY: this is the thread's own hook, with the GVL, and the closure doesn't touch Ruby.
    unsafe { StackSampler::in_hook(thread, end_wait) };
}

/// Looks at where the GVL's last owner waits, which it couldn't do itself as it let go.
///
/// # Safety
///
/// The caller must be `thread` itself, with the GVL.
#[inline]
pub unsafe fn take_over(thread: &'static ThreadState) {
    let last = LAST_OWNER.load(Relaxed);
    if !ptr::eq(last, thread) && thread.in_main_ractor.get() {
        LAST_OWNER.store(ptr::from_ref(thread).cast_mut(), Relaxed);
        // SAFETY: states are never freed, and the caller holds the main Ractor's GVL.
        unsafe {
            if let Some(last) = last.as_ref() {
                requests::note_hand_over(last);
                lock_state::look_for_pool(last);
            }
        }
    }
}

fn suspend(thread: &ThreadState, backlog: DropReason) {
    let now = os::now();
    if now.saturating_sub(thread.clocks().at) < SHORT_RUN {
        unregister_target(thread);
    } else {
        thread.excluding_handler(|| unregister_target(thread));
    }
    let position = CLOCK.position(now);
    // The thread may have been preempted since, and a signal have charged that time to this run.
    let end = if thread.accounted() > position {
        os::now()
    } else {
        now
    };
    let span = thread.run_until(end, position);
    thread.set_clocks(span.clocks);
    let cpu_wait = thread.reread_cpu_after_run(&span.clocks);
    thread.set_ready(None);
    thread.gc_since.set(0);
    thread.holds_gvl.set(false);
    events::report_missed(thread, span.ticks, backlog, IfFull::Drain);
    events::report_any(thread, cpu_wait);
    report_if_long(thread, &span);
}

/// Closes the record of a thread that is gone.
#[cold]
pub fn exit(thread: &ThreadState) {
    if thread.holds_gvl.get() {
        suspend(thread, thread.backlog());
    }
    registry::lock().remove_thread(thread);
}

#[inline]
fn report_if_long(thread: &ThreadState, span: &StateSpan) {
    events::report_any(thread, span.event(CLOCK.interval()));
}
