//! Sees allocations, and the death of each tracked object.
//!
//! Runs inside the allocator and the collector; on Ruby 4.0, in every Ractor at once. Must not
//! allocate Ruby objects, call methods or raise. A new object is half built.

use super::{ACTIVE, ActiveTrackers, Tracker, active, naming};
use crate::bursts::{self, Watcher};
use crate::vm::hooks::{EventHook, Job, traced_event, traced_object};
use crate::vm::internals::{marks, trace_arg};
use crate::vm::new_objects;
use crate::vm::thread::RubyThread;
use crate::vm::walk::Walk;
use crate::vm::{VALUE, frames, gc, ractor};
use magnus::{Error, Ruby};
use rb_sys::RUBY_INTERNAL_EVENT_GC_END_MARK as END_MARK;
use rb_sys::{
    RUBY_INTERNAL_EVENT_GC_ENTER as ENTER, RUBY_INTERNAL_EVENT_GC_EXIT as EXIT, rb_trace_arg_t,
};
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use vernier_rs_core::record::FreeBatch;
use vernier_rs_core::record::live_heap::Survivor;
use vernier_rs_core::record::pacing::Duty;
use vernier_rs_core::{os, panic};

const MISSED_FREES: &str = "Ruby freed objects without saying which, so the survivors aren't \
    known. That happens after the program's at_exit blocks; before Ruby 4.0, also when another \
    Ractor collects garbage or is collected";

static NEW: Watcher = Watcher::new(on_new, give_up);
static FREE: EventHook = EventHook {
    callback: on_free,
    events: rb_sys::RUBY_INTERNAL_EVENT_FREEOBJ,
};
static STEP: EventHook = EventHook {
    callback: on_gc_step,
    events: ENTER | END_MARK | EXIT,
};
static JOB: Job = Job::new();

/// Freed addresses. Only a sweep adds any, and sweeps exclude each other. The batch is emptied
/// before the GC's step ends, so before any of them can hold a new object.
static FREED: FreeBatch = FreeBatch::empty();

/// The allocations seen so far, and the number of the next that any tracker wants. Ractors may lose counts
/// to each other, which only moves the random choice.
static SEEN: AtomicU64 = AtomicU64::new(0);
static WANTED: AtomicU64 = AtomicU64::new(u64::MAX);

/// The VM's count of swept objects at the end of the last step that the hooks saw.
static SWEPT: AtomicU64 = AtomicU64::new(0);
static IN_STEP: AtomicBool = AtomicBool::new(false);
/// The number of the last collection whose marking the hooks saw end.
static MARKED: AtomicU64 = AtomicU64::new(0);

pub fn add(ruby: &Ruby, with_frees: bool, duty: Duty) -> Result<(), Error> {
    JOB.register(ruby, run_job)?;
    let _no_collection = gc::Disabled::new(ruby);
    check_for_missed_frees();
    STEP.add(ruby)?;
    if with_frees {
        FREE.add(ruby)?;
    }
    let of_others = active().duty().unwrap_or_default();
    NEW.add(ruby, duty.and(of_others))
}

/// Ruby removes every hook after the `at_exit` blocks, and a profile may be stopped later than
/// that.
pub fn outlast_teardown(ruby: &Ruby) -> Result<(), Error> {
    STEP.add_another(ruby).and_then(|()| FREE.add_another(ruby))
}

pub fn remove_unneeded(ruby: &Ruby) {
    let active = active();
    plan(&active);
    let is_any_active = !active.list.is_empty();
    let duty = active.duty();
    let needs_frees = active.list.iter().any(|tracker| !tracker.reads_marks);
    drop(active);
    NEW.adjust(ruby, duty);
    if !needs_frees {
        FREE.remove(ruby);
    }
    if !is_any_active {
        STEP.remove(ruby);
    }
}

pub fn next_to_track(tracker: &mut Tracker) -> u64 {
    let gap = tracker.heap.next_gap(NEW.stretch(tracker.is_paced));
    SEEN.load(Relaxed).saturating_add(gap)
}

pub fn plan(active: &ActiveTrackers) {
    WANTED.store(
        active
            .list
            .iter()
            .filter_map(|tracker| tracker.next)
            .min()
            .unwrap_or(u64::MAX),
        Relaxed,
    );
}

/// If a sweep or the end of a marking went by unseen, any tracked address may dangle. All are then
/// forgotten unread.
pub fn check_for_missed_frees() {
    let has_moved = |seen: &AtomicU64, count| seen.swap(count, Relaxed) != count;
    // A step with no end means that the VM has turned the hooks off.
    let missed_exit = IN_STEP.swap(false, Relaxed);
    let missed_sweep =
        has_moved(&SWEPT, gc::swept_objects()) && (missed_exit || !may_miss_sweeps());
    if missed_sweep | has_moved(&MARKED, gc::markings()) {
        give_up(MISSED_FREES);
        FREED.clear();
    }
    trace_arg::forget_unmuted();
}

/// Another allocation hook can set off a sweep, which calls no hook. That is harmless to trackers
/// that dropped the dead when the marking ended.
fn may_miss_sweeps() -> bool {
    trace_arg::HOOKS_MAY_COLLECT && active().list.iter().all(|tracker| tracker.reads_marks)
}

/// Has the hooks see the end of a marking that another allocation hook set off.
pub fn watch_muted_marking(_while_marking: &magnus::gc::Marker) {
    if trace_arg::HOOKS_MAY_COLLECT
        && gc::is_running()
        && !IN_STEP.load(Relaxed)
        && !active().list.is_empty()
    {
        check_for_missed_frees();
        // SAFETY: a collection calls this mark function on a Ruby thread, and `on_gc_step`, which
        // is hooked while a tracker is active, makes the calls that must follow.
        let is_unmuted = unsafe { trace_arg::unmute_gc_hooks(&Ruby::get_unchecked()) };
        IN_STEP.store(is_unmuted, Relaxed);
    }
}

/// Call from a compaction function.
pub fn after_compaction(compactor: &magnus::gc::Compactor) {
    let sees_sweep = IN_STEP.load(Relaxed) || may_miss_sweeps();
    if !sees_sweep || MARKED.load(Relaxed) != gc::count() {
        return give_up(MISSED_FREES);
    }
    with_trackers(|active| {
        remove_freed(active);
        // SAFETY: every free has been seen, so each address is an object, or was one when this
        // began.
        let new_address = |address| unsafe { gc::new_address(compactor, address) };
        for tracker in &mut active.list {
            tracker.heap().relocate(new_address);
            panic::lock(&tracker.stacks).relocate(new_address);
        }
    });
}

/// Call in a forked child. If the lock is held, C code forked without the GVL, and runs no Ruby.
pub fn note_fork() {
    if !super::IS_FORKING_FOR_SNAPSHOT.get() {
        forget_trackers();
    }
}

/// Drops the trackers that don't go on in a forked child.
pub fn forget_trackers() {
    if let Ok(mut active) = ACTIVE.try_lock() {
        // Freeing the parent's tables would copy the pages that they are on.
        for tracker in active.list.extract_if(.., |tracker| !tracker.survives_fork) {
            panic::lock(&tracker.stacks).unwatch();
            std::mem::forget(tracker);
        }
    }
}

fn give_up(reason: &str) {
    for tracker in &mut active().list {
        tracker.give_up(reason);
    }
}

fn remove_freed(active: &mut ActiveTrackers) {
    let addresses = FREED.take();
    for tracker in &mut active.list {
        let heap = tracker.heap();
        addresses.clone().for_each(|address| heap.remove(address));
    }
}

/// A panic or a lack of memory leaves the trackers' contents in doubt, so they all give up.
#[inline]
fn with_trackers(work: impl FnOnce(&mut ActiveTrackers)) {
    if let Err(failure) = panic::contain(|| work(&mut active())) {
        give_up(&failure.to_string());
    }
}

/// Only counts most objects. The rest is out of line, so that this saves few registers.
unsafe extern "C" fn on_new(_: VALUE, argument: *mut rb_trace_arg_t) {
    // SAFETY: the VM passes a valid argument.
    let object = unsafe { traced_object(argument) };
    let number = SEEN.load(Relaxed) + 1;
    SEEN.store(number, Relaxed);
    // SAFETY: this is the new object, and the thread holds the GVL.
    unsafe {
        if number >= WANTED.load(Relaxed)
            || ractor::may_forbid_hooks(object)
            || new_objects::needs_stack_check(argument)
        {
            on_new_slowly(&Ruby::get_unchecked(), argument, object, number);
        }
    }
}

/// # Safety
///
/// `object` must be the hook's new object.
#[inline(never)]
unsafe fn on_new_slowly(ruby: &Ruby, argument: *mut rb_trace_arg_t, object: VALUE, number: u64) {
    // SAFETY: this is the hook's new object.
    if unsafe { ractor::forbids_hooks(object) } {
        give_up(ractor::HOOKS_REFUSAL);
        return NEW.remove(ruby);
    }
    if new_objects::needs_stack_check(argument)
        && NEW.own_hook.suspend_if_stack_is_full(ruby, argument)
    {
        return JOB.trigger(ruby);
    }
    if number >= WANTED.load(Relaxed) {
        with_trackers(|active| track(ruby, active, object, number));
    }
}

/// Another Ractor's object is passed over: reading it later would race with that Ractor.
fn track(ruby: &Ruby, active: &mut ActiveTrackers, object: VALUE, number: u64) {
    let walk = active.walk.get_or_insert_with(Walk::boxed);
    let is_ours = !active.is_naming && (cfg!(ruby_lt_4_0) || ractor::is_main(ruby));
    let (thread, now, mut was_paced) = (RubyThread::current(ruby), os::now(), false);
    if is_ours {
        // SAFETY: this is the thread's own stack, at a point where the GC could read it.
        unsafe { walk.read(thread) };
    }
    for tracker in active
        .list
        .iter_mut()
        .filter(|tracker| tracker.next.is_some_and(|next| next <= number))
    {
        if is_ours && tracker.reader != Some(thread) {
            let mut stacks = panic::lock(&tracker.stacks);
            let known_funcs = stacks.table().funcs.len();
            let stack = stacks.intern(walk.frames());
            if stacks.table().funcs.len() > known_funcs {
                JOB.trigger(ruby);
            }
            drop(stacks);
            tracker.insert(Survivor {
                address: object,
                stack,
                born_at: now,
                level: bursts::level(tracker.is_paced),
            });
            was_paced |= tracker.is_paced;
        }
        tracker.next = Some(next_to_track(tracker));
    }
    plan(active);
    if was_paced {
        bursts::charge_sample(now);
    }
}

unsafe extern "C" fn on_free(_: VALUE, argument: *mut rb_trace_arg_t) {
    // SAFETY: the VM passes a valid argument.
    let object = unsafe { traced_object(argument) };
    // SAFETY: the object is freed only after this returns.
    if unsafe { frames::is_frame(object) } {
        with_trackers(|active| {
            active
                .list
                .iter()
                .for_each(|tracker| panic::lock(&tracker.stacks).forget(object))
        });
    }
    if FREED.push(object).is_err() {
        with_trackers(remove_freed);
    }
}

unsafe extern "C" fn on_gc_step(_: VALUE, argument: *mut rb_trace_arg_t) {
    // SAFETY: the VM passes a valid argument.
    match unsafe { traced_event(argument) } {
        ENTER => {
            check_for_missed_frees();
            IN_STEP.store(true, Relaxed);
        }
        END_MARK => {
            end_marking();
            // No hook will see the rest of a step that another allocation hook set off.
            if trace_arg::mute_gc_hooks() {
                end_step();
            }
        }
        _ => {
            trace_arg::mute_gc_hooks();
            end_step();
        }
    }
}

fn end_marking() {
    if !IN_STEP.load(Relaxed) {
        return;
    }
    MARKED.store(gc::count(), Relaxed);
    let is_minor = gc::is_minor();
    // SAFETY: the step began with a check, so each address outlived the last sweep or is newer than
    // it.
    let is_marked = |address| unsafe { marks::is_marked(address) };
    // SAFETY: each address outlived the last sweep or is newer, as for `is_marked`.
    let is_old = |address| unsafe { gc::is_old(address) };
    let may_demote = may_demote();
    let stays_old = |address| !may_demote && is_old(address);
    with_trackers(|active| {
        for tracker in &mut active.list {
            if tracker.reads_marks {
                tracker
                    .heap()
                    .remove_unmarked(is_minor, is_marked, stays_old);
                // Asking for a mark is slow, and most frames are old.
                panic::lock(&tracker.stacks)
                    .forget_dead(|frame| (is_minor && is_old(frame)) || is_marked(frame));
            } else {
                tracker.heap().note_marking();
            }
        }
    });
}

/// Ruby 3.3 can make a copy young again if it grew old inside `clone`
/// (`rb_copy_wb_protected_attribute` in `gc.c`). That takes markings in quick succession, as under
/// `GC.stress`.
fn may_demote() -> bool {
    const MOST_OBJECTS_IN_CLONE: u64 = 1000;
    static ALLOCATED: AtomicU64 = AtomicU64::new(0);
    let allocated = gc::allocated_objects();
    cfg!(ruby_lt_3_4)
        && allocated.abs_diff(ALLOCATED.swap(allocated, Relaxed)) < MOST_OBJECTS_IN_CLONE
}

fn end_step() {
    IN_STEP.store(false, Relaxed);
    SWEPT.store(gc::swept_objects(), Relaxed);
    with_trackers(|active| {
        remove_freed(active);
        active
            .list
            .iter_mut()
            .for_each(|tracker| tracker.heap().shrink());
        // A hook that is still suspended asked for the job in a fiber that has died, or in too deep
        // a stack.
        if active.list.is_empty() || NEW.own_hook.is_suspended() {
            // SAFETY: this is a Ruby thread.
            JOB.trigger(&unsafe { Ruby::get_unchecked() });
        }
    });
}

/// Names new frames, resumes a suspended hook, and removes the hooks once their last tracker has
/// been collected or left behind by a fork.
unsafe extern "C" fn run_job(_: *mut c_void) {
    // SAFETY: a job runs on a Ruby thread that holds the GVL.
    let ruby = unsafe { Ruby::get_unchecked() };
    if ractor::is_main(&ruby) && !new_objects::is_stack_nearly_full(&ruby) {
        NEW.own_hook.resume(&ruby).unwrap_or_else(give_up);
        if let Err(failure) = panic::contain(|| naming::name_new_frames(&ruby)) {
            give_up(&failure.to_string());
        }
        if active().list.is_empty() {
            remove_unneeded(&ruby);
        }
    }
}
