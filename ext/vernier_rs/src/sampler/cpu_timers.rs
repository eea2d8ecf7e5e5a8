//! Takes the native stacks of threads that compute without the GVL.
//!
//! An ordinary signal could fail such a thread's system call with `EINTR`. A timer on its own CPU
//! clock fires only while it computes. [`index_in`] and [`on_signal`] run in the signal handler:
//! they must not allocate, lock or panic.

use super::events::{self, IfFull};
use super::{collector_thread, unwinding};
use crate::vm::walk::MAX_NATIVE_DEPTH;
use libc::{c_void, siginfo_t};
use rustc_hash::FxHashMap;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::*};
use std::sync::{LazyLock, Mutex};
use vernier_rs_core::native::CpuAlarm;
use vernier_rs_core::os::{self, signal};
use vernier_rs_core::panic::lock;
use vernier_rs_core::record::event::{Event, Serial};
use vernier_rs_core::record::thread_state::ThreadState;
use vernier_rs_core::stack_table::Frames;

const MAX_TIMERS: usize = 4096;
/// A timer's signal carries this, plus its index in [`THREADS`].
const FIRST_VALUE: u64 = u64::from_be_bytes(*b"alarms\0\0");

/// Each timer's thread, or null.
static THREADS: [AtomicPtr<ThreadState>; MAX_TIMERS] =
    [const { AtomicPtr::new(ptr::null_mut()) }; MAX_TIMERS];

/// Taken under the signal driver's or the registry's mutex, so never held across a fork.
static TIMERS: LazyLock<Mutex<FxHashMap<Serial, Timer>>> = LazyLock::new(Mutex::default);

struct Timer {
    alarm: CpuAlarm,
    index: usize,
}

impl Timer {
    fn new(thread: &'static ThreadState) -> Option<Self> {
        let index = THREADS
            .iter()
            .position(|entry| entry.load(Relaxed).is_null())?;
        let alarm = CpuAlarm::new(thread.native().id, FIRST_VALUE + index as u64).ok()?;
        THREADS[index].store(ptr::from_ref(thread).cast_mut(), Release);
        thread.is_timer_armed.set(false);
        Some(Self { alarm, index })
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        THREADS[self.index].store(ptr::null_mut(), Release);
    }
}

/// Which timer this signal is from, if it is from one.
pub fn index_in(info: &siginfo_t) -> Option<usize> {
    let index = signal::timer_value(info)?.wrapping_sub(FIRST_VALUE) as usize;
    (index < MAX_TIMERS).then_some(index)
}

/// Reports where the timer's thread is computing.
///
/// # Safety
///
/// The caller must be a signal handler. `context` is its third argument, if a fault may interrupt
/// it.
pub unsafe fn on_signal(index: usize, context: Option<*mut c_void>) {
    // SAFETY: an entry is null or a state, and states are never freed.
    let Some(thread) = (unsafe { THREADS[index].load(Acquire).as_ref() }) else {
        return;
    };
    thread.is_timer_armed.set(false);
    let is_computing =
        !thread.holds_gvl.get() && !thread.is_in_hook() && thread.native().id == os::thread_id();
    if let Some(context) = context.filter(|_| is_computing) {
        let report = |handles: &[u64]| {
            let frames = Frames::new(handles, &[0; MAX_NATIVE_DEPTH]);
            events::report(
                thread,
                &Event::Computing { at: os::now() },
                frames,
                IfFull::Drop,
            );
        };
        // SAFETY: as the caller promised.
        unsafe { unwinding::with_frames(context, report) };
    }
}

/// Arms a timer for each thread that is off the GVL. For the collector thread.
pub fn arm(threads: impl Iterator<Item = &'static ThreadState>) {
    let mut timers = lock(&TIMERS);
    if !collector_thread::may_signal() || !unwinding::WANTED.get() {
        return timers.clear();
    }
    for thread in threads {
        if thread.holds_gvl.get() || !thread.has_own_clock() || thread.native().id == 0 {
            continue;
        }
        if !timers.contains_key(&thread.serial()) {
            timers.extend(Timer::new(thread).map(|timer| (thread.serial(), timer)));
        }
        if let Some(timer) = timers.get(&thread.serial())
            && !thread.is_timer_armed.get()
        {
            thread.is_timer_armed.set(true);
            timer.alarm.arm();
        }
    }
}

pub fn remove(thread: Serial) {
    lock(&TIMERS).remove(&thread);
}

pub fn remove_all() {
    lock(&TIMERS).clear();
}
