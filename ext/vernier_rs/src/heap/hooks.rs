//! Sees every allocation, and every free.
//!
//! Runs inside the allocator and the collector; on Ruby 4.0, in every Ractor at once. Must not
//! allocate Ruby objects, call methods or raise. A new object is half built, and isn't read.

use super::{WATCHERS, Watchers, watchers};
use crate::ruby_api::error;
use crate::vm::frames::Walk;
use crate::vm::hooks::{EventHook, Job, traced_event, traced_object};
use crate::vm::thread::RubyThread;
use crate::vm::{VALUE, gc, ractor};
use magnus::{Error, Ruby};
use rb_sys::{RUBY_INTERNAL_EVENT_GC_ENTER as ENTER, RUBY_INTERNAL_EVENT_GC_EXIT as EXIT, rb_trace_arg_t};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use vernier_rs_core::live_heap::LiveHeap;
use vernier_rs_core::{os, panic};

const MISSED_FREES: &str = "Ruby freed objects without saying which, so the survivors aren't known. Before Ruby 4.0 \
    that happens when another Ractor collects garbage, or a finished Ractor is collected";

static NEW: EventHook = EventHook { callback: on_new, events: rb_sys::RUBY_INTERNAL_EVENT_NEWOBJ };
static FREE: EventHook = EventHook { callback: on_free, events: rb_sys::RUBY_INTERNAL_EVENT_FREEOBJ };
static STEP: EventHook = EventHook { callback: on_gc_step, events: ENTER | EXIT };
static TIDY: Job = Job::new(tidy);

/// Allocations so far, and the number of the next that any tracker wants. Ractors may lose counts
/// to each other, which only moves the random choice.
static SEEN: AtomicU64 = AtomicU64::new(0);
static WANTED: AtomicU64 = AtomicU64::new(u64::MAX);

/// The VM's count of swept objects at the end of the last step that the hooks saw.
static SWEPT: AtomicU64 = AtomicU64::new(0);
static IN_STEP: AtomicBool = AtomicBool::new(false);

pub fn add(ruby: &Ruby) -> Result<(), Error> {
    if !TIDY.register(ruby) {
        return Err(error(ruby, Job::REFUSAL));
    }
    crate::sampler::watch_forks();
    gc::prepare(ruby);
    let _no_collection = gc::Held::new(ruby);
    check_for_missed_frees();
    [&STEP, &FREE, &NEW].into_iter().try_for_each(|hook| hook.add(ruby))
}

pub fn remove_unneeded(ruby: &Ruby) {
    let watchers = watchers();
    plan(&watchers);
    let is_watched = !watchers.trackers.is_empty();
    let is_collected = watchers.trackers.iter().any(|tracker| tracker.next.is_some());
    drop(watchers);
    if !is_collected {
        NEW.remove(ruby);
    }
    if !is_watched {
        FREE.remove(ruby);
        STEP.remove(ruby);
    }
}

pub fn after_gap(heap: &mut LiveHeap) -> u64 {
    SEEN.load(Relaxed).saturating_add(heap.next_gap())
}

pub fn plan(watchers: &Watchers) {
    WANTED.store(
        watchers.trackers.iter().filter_map(|tracker| tracker.next).min().unwrap_or(u64::MAX),
        Relaxed,
    );
}

/// If a sweep went by unseen, any tracked address may dangle, so all are forgotten unread.
pub fn check_for_missed_frees() {
    if cfg!(ruby_lt_4_0) && SWEPT.swap(gc::swept_objects(), Relaxed) != SWEPT.load(Relaxed) {
        give_up(MISSED_FREES);
    }
    IN_STEP.store(false, Relaxed);
}

/// Call from a compaction function.
pub fn after_compaction(compactor: &magnus::gc::Compactor) {
    if cfg!(ruby_lt_4_0) && !IN_STEP.load(Relaxed) {
        return give_up(MISSED_FREES);
    }
    guarded(|watchers| {
        // SAFETY: every free has been seen, so each address is an object, or was one when this began.
        let new_address = |address| unsafe { gc::new_address(compactor, address) };
        watchers.trackers.iter_mut().for_each(|tracker| tracker.heap.relocate(new_address));
    });
}

/// Call in a forked child. If the lock is held, C code forked without the GVL, and runs no Ruby.
pub fn note_fork() {
    if let Ok(mut watchers) = WATCHERS.try_lock() {
        // Freeing the parent's tables would copy the pages that they are on.
        watchers.trackers.extract_if(.., |tracker| !tracker.survives_fork).for_each(std::mem::forget);
    }
}

fn give_up(reason: &str) {
    for tracker in &mut watchers().trackers {
        tracker.heap.clear();
        tracker.next = None;
        tracker.failure.get_or_insert_with(|| reason.to_owned());
    }
}

#[inline]
fn guarded(work: impl FnOnce(&mut Watchers)) {
    if let Err(message) = panic::contain(|| work(&mut watchers())) {
        give_up(&format!("internal error: {message}"));
    }
}

unsafe extern "C" fn on_new(_: VALUE, argument: *mut rb_trace_arg_t) {
    let number = SEEN.load(Relaxed) + 1;
    SEEN.store(number, Relaxed);
    if number >= WANTED.load(Relaxed) {
        // SAFETY: the VM passes a valid argument, on a thread that holds the GVL.
        let (object, ruby) = unsafe { (traced_object(argument), Ruby::get_unchecked()) };
        guarded(|watchers| track(&ruby, watchers, object, number));
    }
}

/// Another Ractor's object is passed over: reading it later would race with that Ractor.
fn track(ruby: &Ruby, watchers: &mut Watchers, object: VALUE, number: u64) {
    let walk = watchers.walk.get_or_insert_with(Walk::boxed);
    let is_ours = cfg!(ruby_lt_4_0) || ractor::is_main(ruby);
    if is_ours {
        // SAFETY: this is the thread's own stack, at a point where the GC could read it.
        unsafe { walk.read(RubyThread::current(ruby)) };
    }
    let now = os::now();
    for tracker in
        watchers.trackers.iter_mut().filter(|tracker| tracker.next.is_some_and(|next| next <= number))
    {
        if is_ours {
            let stack = panic::lock(&tracker.stacks).intern(walk.frames());
            tracker.heap.insert(object, stack, now);
        }
        tracker.next = Some(after_gap(&mut tracker.heap));
    }
    plan(watchers);
}

unsafe extern "C" fn on_free(_: VALUE, argument: *mut rb_trace_arg_t) {
    // SAFETY: the VM passes a valid argument.
    let object = unsafe { traced_object(argument) };
    guarded(|watchers| watchers.trackers.iter_mut().for_each(|tracker| tracker.heap.remove(object)));
}

unsafe extern "C" fn on_gc_step(_: VALUE, argument: *mut rb_trace_arg_t) {
    // SAFETY: the VM passes a valid argument.
    if unsafe { traced_event(argument) } == ENTER {
        check_for_missed_frees();
        return IN_STEP.store(true, Relaxed);
    }
    IN_STEP.store(false, Relaxed);
    if cfg!(ruby_lt_4_0) {
        SWEPT.store(gc::swept_objects(), Relaxed);
    }
    guarded(|watchers| {
        watchers.trackers.iter_mut().for_each(|tracker| tracker.heap.shrink());
        if watchers.trackers.is_empty() {
            // SAFETY: this is a Ruby thread.
            unsafe { TIDY.trigger() };
        }
    });
}

/// Removes the hooks after their last tracker was collected, or left behind by a fork.
unsafe extern "C" fn tidy(_: *mut c_void) {
    // SAFETY: a job runs on a Ruby thread that holds the GVL.
    let ruby = unsafe { Ruby::get_unchecked() };
    if ractor::is_main(&ruby) {
        remove_unneeded(&ruby);
    }
}
