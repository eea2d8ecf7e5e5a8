//! Shows new objects to a callback: all of them, or only those in bursts.
//!
//! Callbacks that want bursts share one `NEWOBJ` hook, which a job turns on and off as the
//! [`BurstPlan`] says. Changing hooks isn't safe for other Ractors, so once one has run, each
//! callback sees every object.

mod pace;
mod poll_timer;

pub use poll_timer::halt;

use crate::vm::capabilities::Capability;
use crate::vm::hooks::{EventCallback, Job, traced_object};
use crate::vm::new_objects::{self, NewObjectHook};
use crate::vm::{VALUE, gc, ractor};
use magnus::{Error, Ruby};
use rb_sys::rb_trace_arg_t;
use std::ffi::c_void;
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use vernier_rs_core::record::burst_plan::{BurstPlan, ROUND, Step};
use vernier_rs_core::record::pacing::{Duty, Level};
use vernier_rs_core::record::{RelaxedBool, RelaxedU64};
use vernier_rs_core::{MILLISECOND, Nanos, os, panic::lock};

/// A job that runs this long after it was asked for had no safe point to run at.
const HELD_AFTER: Nanos = 100_000;
/// A thread that is stuck in a `TracePoint` keeps removed hooks in the VM's list, where every event
/// passes them. Past this many, the hook stays on between bursts, for twice as long each time.
const MOST_DEAD_HOOKS: u32 = 8;

static HOOK: NewObjectHook = NewObjectHook::new(on_new);
static JOB: Job = Job::new();
/// Locked only with the main Ractor's GVL.
static PLAN: Mutex<Option<BurstPlan>> = Mutex::new(None);

/// The sampler's watcher and the heap trackers', while they want bursts.
static WATCHERS: [AtomicPtr<Watcher>; 2] = [const { AtomicPtr::new(ptr::null_mut()) }; 2];
/// The bits of the present round's duty cycle, or zero if no watcher wants bursts.
static DUTY_CYCLE: RelaxedU64 = RelaxedU64::new(0);
static IS_HOOKED: RelaxedBool = RelaxedBool::new(false);
static HOOKED_UNTIL: RelaxedU64 = RelaxedU64::new(0);
static IS_IN_BURST: RelaxedBool = RelaxedBool::new(false);
/// The objects until the next step.
static LEFT: RelaxedU64 = RelaxedU64::new(0);

/// A callback for new objects, and the share that it sees. Only the main Ractor may change it.
pub struct Watcher {
    callback: EventCallback,
    /// Told why the callback will see no more objects.
    on_failure: fn(&str),
    /// Used while the callback sees every object.
    pub own_hook: NewObjectHook,
    /// The two parts of the [`Duty`] that was asked for. Both are zero while the watcher is off.
    fixed: RelaxedU64,
    is_paced: RelaxedBool,
}

impl Watcher {
    pub const fn new(callback: EventCallback, on_failure: fn(&str)) -> Self {
        Self {
            callback,
            on_failure,
            own_hook: NewObjectHook::new(callback),
            fixed: RelaxedU64::new(0),
            is_paced: RelaxedBool::new(false),
        }
    }

    /// Shows the callback at least that share of the objects.
    pub fn add(&'static self, ruby: &Ruby, duty: Duty) -> Result<(), Error> {
        self.want(duty);
        if duty.fixed >= 1.0 || has_other_ractors(ruby) || !Capability::Bursts.is_on() {
            self.leave_bursts(ruby);
            return self.own_hook.add(ruby);
        }
        JOB.register(ruby, run_job)?;
        poll_timer::start(ruby, &JOB)?;
        self.own_hook.remove(ruby);
        if !self.is_in_bursts() {
            let free = WATCHERS.iter().find(|slot| slot.load(Relaxed).is_null());
            free.expect("each watcher has a slot")
                .store(ptr::from_ref(self).cast_mut(), Relaxed);
        }
        replan(ruby);
        Ok(())
    }

    /// Changes the share of a watcher that is on. None turns the watcher off.
    pub fn adjust(&'static self, ruby: &Ruby, duty: Option<Duty>) {
        match duty {
            None => self.remove(ruby),
            Some(share) if [Duty::default(), share].contains(&self.wanted()) => {}
            // Adding a hook isn't safe once another Ractor has started.
            Some(_) if has_other_ractors(ruby) => {}
            Some(share) => {
                if self.add(ruby, share).is_err() {
                    (self.on_failure)("the allocation hook couldn't be changed");
                }
            }
        }
    }

    pub fn remove(&self, ruby: &Ruby) {
        self.want(Duty::default());
        self.leave_bursts(ruby);
        self.own_hook.remove(ruby);
    }

    /// How many objects the callback sees, for each that a sampler's rate counts.
    pub fn stretch(&self, is_paced: bool) -> f64 {
        let duty_cycle = match self.is_in_bursts() {
            true => f64::from_bits(DUTY_CYCLE.get()),
            false => 1.0,
        };
        duty_cycle * level(is_paced).weight() as f64
    }

    fn wanted(&self) -> Duty {
        Duty {
            fixed: f64::from_bits(self.fixed.get()),
            is_paced: self.is_paced.get(),
        }
    }

    fn want(&self, duty: Duty) {
        self.fixed.set(duty.fixed.to_bits());
        self.is_paced.set(duty.is_paced);
    }

    pub fn is_in_bursts(&self) -> bool {
        watchers().any(|watcher| ptr::eq(watcher, self))
    }

    fn leave_bursts(&self, ruby: &Ruby) {
        if let Some(slot) = WATCHERS
            .iter()
            .find(|slot| ptr::eq(slot.load(Relaxed), self))
        {
            slot.store(ptr::null_mut(), Relaxed);
            replan(ruby);
        }
    }

    fn fail(&self, ruby: &Ruby, reason: &str) {
        self.remove(ruby);
        (self.on_failure)(reason);
    }
}

/// The level of a sample that is taken now.
pub fn level(is_paced: bool) -> Level {
    if is_paced { pace::level() } else { Level(0) }
}

/// Counts the cost of a paced sample that began then. In bursts, the job changes the level.
pub fn charge_sample(began: Nanos) {
    let wanted = pace::charge_sample(began);
    if DUTY_CYCLE.get() == 0 {
        pace::set_level(wanted);
    }
}

/// Call in a forked child, where no profile goes on. A hook that is left removes itself.
pub fn note_fork() {
    for slot in &WATCHERS {
        slot.store(ptr::null_mut(), Relaxed);
    }
    DUTY_CYCLE.set(0);
    poll_timer::note_fork();
}

#[inline]
fn watchers() -> impl Iterator<Item = &'static Watcher> {
    // SAFETY: a slot is null or has a static.
    WATCHERS
        .iter()
        .filter_map(|slot| unsafe { slot.load(Relaxed).as_ref() })
}

fn has_other_ractors(ruby: &Ruby) -> bool {
    poll_timer::saw_other_ractor(ruby) || ractor::may_have_started()
}

/// Follows a change in the watchers. Allocates only if a watcher was added.
fn replan(ruby: &Ruby) {
    let Some(duty) = watchers().map(Watcher::wanted).reduce(Duty::and) else {
        DUTY_CYCLE.set(0);
        *lock(&PLAN) = None;
        unhook(ruby);
        return poll_timer::stop(ruby);
    };
    if DUTY_CYCLE.get() == 0 || lock(&PLAN).as_ref().map(BurstPlan::duty) != Some(duty) {
        IS_IN_BURST.set(false);
        let plan = BurstPlan::new(duty, pace::level(), gc::allocated_objects(), os::now());
        follow(&plan);
        *lock(&PLAN) = Some(plan);
        poll_timer::fire_now(ruby);
    }
}

fn follow(plan: &BurstPlan) {
    DUTY_CYCLE.set(plan.duty().at(plan.level()).to_bits());
    pace::set_level(plan.level());
}

fn unhook(ruby: &Ruby) {
    if IS_HOOKED.get() {
        IS_HOOKED.set(false);
        if let Some(excess) = HOOK.remove(ruby).checked_sub(MOST_DEAD_HOOKS) {
            HOOKED_UNTIL.set(os::now() + (ROUND << excess.min(24)));
        }
    }
}

unsafe extern "C" fn on_new(data: VALUE, argument: *mut rb_trace_arg_t) {
    // SAFETY: the VM passes a valid argument, on a Ruby thread that holds the GVL. The callbacks
    // get what the VM would give them.
    unsafe {
        let ruby = Ruby::get_unchecked();
        if ractor::forbids_hooks(traced_object(argument)) {
            watchers().for_each(|watcher| watcher.fail(&ruby, ractor::HOOKS_REFUSAL));
            return unhook(&ruby);
        }
        if new_objects::needs_stack_check(argument)
            && HOOK.suspend_if_stack_is_full(&ruby, argument)
        {
            IS_HOOKED.set(false);
            return poll_timer::fire_now(&ruby);
        }
        let left = LEFT.get();
        LEFT.set(left.saturating_sub(1));
        if left == 1 {
            poll_timer::fire_now(&ruby);
        }
        if IS_IN_BURST.get() {
            watchers().for_each(|watcher| (watcher.callback)(data, argument));
        }
    }
}

unsafe extern "C" fn run_job(_: *mut c_void) {
    // SAFETY: a job runs on a Ruby thread that holds the GVL.
    let (ruby, now) = (unsafe { Ruby::get_unchecked() }, os::now());
    if !ractor::is_main(&ruby) || new_objects::is_stack_nearly_full(&ruby) {
        return poll_timer::set(now, MILLISECOND);
    }
    if has_other_ractors(&ruby) {
        watchers().for_each(|watcher| see_everything(&ruby, watcher));
    }
    if watchers().next().is_none() {
        return replan(&ruby);
    }
    let was_held = poll_timer::clear().is_some_and(|asked| now.saturating_sub(asked) > HELD_AFTER);
    let objects = gc::allocated_objects();
    let step = lock(&PLAN).as_mut().map(|plan| {
        let charge = |cost| pace::charge(cost, now);
        let level = plan
            .take_paced_cost()
            .map_or_else(pace::wanted_level, charge);
        plan.change_level(level);
        let step = plan.step(objects, now, was_held);
        follow(plan);
        step
    });
    IS_IN_BURST.set(matches!(step, Some(Step::Sample(_))));
    match step {
        Some(Step::Sample(count) | Step::Count(count)) => {
            LEFT.set(count);
            if !IS_HOOKED.get() {
                IS_HOOKED.set(true);
                if HOOK.add(&ruby).is_err() {
                    watchers().for_each(|watcher| watcher.fail(&ruby, new_objects::NO_MEMORY));
                }
            }
        }
        Some(Step::Sleep(time)) => {
            LEFT.set(0);
            if now >= HOOKED_UNTIL.get() {
                unhook(&ruby);
            }
            poll_timer::set(now, time);
        }
        None => {}
    }
}

fn see_everything(ruby: &Ruby, watcher: &'static Watcher) {
    if ractor::may_have_started() {
        watcher.fail(ruby, ractor::HOOKS_REFUSAL);
    } else if watcher.add(ruby, Duty::WHOLE).is_err() {
        watcher.fail(ruby, new_objects::NO_MEMORY);
    }
}
