//! Starts and stops sessions, and keeps the machinery on for just as long as one is running.
//!
//! A function that takes `&Ruby` runs in the main Ractor. None lets another thread run, or an
//! interrupt in, while the sampler is half on.

use super::gvl_hook::running_slot;
use super::handler::SIGPROF;
use super::session::{Family, Session, SessionId, Settings, SharedStacks};
use super::slot::Slot;
use super::ticker::{self, Ticker};
use super::{
    ACTIVE, CLOCK, RING, TARGETS, allocation_hook, fork, gc_hook, gvl_hook, is_active, job, labels,
    registry, thread_hook, unwinding, usage,
};
use crate::ruby_api::error;
use crate::vm::thread::RubyThread;
use crate::vm::{VALUE, fault_guard, gc, hooks, ractor};
use magnus::{Error, Ruby};
use std::sync::atomic::Ordering::Release;
use std::sync::{Mutex, MutexGuard};
use vernier_rs_core::os::NativeThread;
use vernier_rs_core::{Nanos, os, panic};

/// The parts that are outside the VM. Its mutex is taken before the registry's, by the same rules.
pub struct Machinery {
    ticker: Option<Ticker>,
    signals_wanted: bool,
    /// How many callers of [`step_aside`] are under way.
    aside: usize,
}

static MACHINERY: Mutex<Machinery> = Mutex::new(Machinery {
    ticker: None,
    signals_wanted: false,
    aside: 0,
});

pub fn machinery() -> MutexGuard<'static, Machinery> {
    panic::lock(&MACHINERY)
}

impl Machinery {
    fn run_at(&mut self, interval: Nanos) -> std::io::Result<()> {
        if self.ticker.is_none() || CLOCK.interval() != interval {
            self.ticker.take().into_iter().for_each(Ticker::stop);
            CLOCK.set_interval(os::now(), interval);
            self.ticker = Some(Ticker::spawn()?);
        }
        Ok(())
    }

    fn want_signals(&mut self, wanted: bool) {
        self.signals_wanted = wanted;
        if wanted && self.aside == 0 {
            fault_guard::install();
            SIGPROF.install();
            ticker::allow_signals(true);
        } else {
            ticker::allow_signals(false);
            SIGPROF.uninstall(true);
        }
    }

    /// Stops everything that could run by itself. Touches nothing in the VM.
    pub fn halt(&mut self) {
        ACTIVE.store(false, Release);
        self.ticker.take().into_iter().for_each(Ticker::stop);
        TARGETS.clear();
        self.want_signals(false);
        fault_guard::uninstall();
    }

    /// The same in a forked child, where the ticker doesn't exist.
    pub fn halt_in_child(&mut self) {
        std::mem::forget(self.ticker.take());
        self.aside = 0;
        self.halt();
    }
}

/// Starts a session, and returns when it began. Its other threads come through [`adopt`].
/// `family` is called once no collection can move its threads before they are pinned.
pub fn start(
    ruby: &Ruby,
    settings: Settings,
    stacks: SharedStacks,
    family: impl FnOnce() -> Family,
) -> Result<(SessionId, Nanos), Error> {
    let started = prepare(ruby, settings).and_then(|()| begin(ruby, settings, stacks, family()));
    if started.is_err() {
        settle(ruby)?;
    }
    started
}

fn prepare(ruby: &Ruby, settings: Settings) -> Result<(), Error> {
    if !job::JOB.register(ruby) {
        return Err(error(ruby, hooks::Job::REFUSAL));
    }
    if !is_active() {
        // Ruby read this as it started.
        usage::THREADS_SHARE_CLOCKS.set(
            std::env::var("RUBY_MN_THREADS")
                .is_ok_and(|value| value.parse().is_ok_and(|on: i32| on > 0)),
        );
    }
    if settings.options.by_cpu && usage::THREADS_SHARE_CLOCKS.get() {
        return Err(error(
            ruby,
            "CPU mode needs each thread's own CPU clock, and with RUBY_MN_THREADS they share them",
        ));
    }
    fork::watch();
    if settings.options.native_frames {
        unwinding::prepare().map_err(|cause| error(ruby, cause))?;
    }
    if !is_active() {
        gc::prepare(ruby);
        ractor::note_main(ruby);
        gvl_hook::HOOK.add(ruby)?;
        gc_hook::HOOK.add(ruby)?;
        thread_hook::HOOK.add(ruby)?;
    }
    if settings.allocation_interval > 0 {
        allocation_hook::HOOK.add(ruby)?;
    }
    Ok(())
}

fn begin(
    ruby: &Ruby,
    settings: Settings,
    stacks: SharedStacks,
    family: Family,
) -> Result<(SessionId, Nanos), Error> {
    if !is_active() {
        RING.clear();
        TARGETS.clear();
    }
    tune(ruby, Some(settings))?;

    let me = RubyThread::current(ruby);
    let mut registry = registry::lock();
    let now = os::now();
    let position = CLOCK.position(now);
    let id = SessionId(registry.next_number());
    registry.began.get_or_insert((now, position));
    registry.add(Session {
        family,
        ..Session::new(id, settings, stacks, now, position)
    });
    let slot = registry
        .slot_for(me.value())
        .or_else(|| registry.enrol_old(me));
    let without_signals = registry
        .running
        .iter()
        .any(|session| !session.settings.allows_signals);
    for session in &mut registry.running {
        session.used_safepoints |= without_signals;
        if let Some(thread) = slot.and_then(|slot| session.timeline.thread(slot.serial())) {
            thread.is_start |= session.id == id;
        }
    }
    drop(registry);
    labels::tidy();

    ACTIVE.store(true, Release);
    running_slot(me).inspect(|slot| slot.in_main_ractor.set(true));
    Ok((id, now))
}

/// Fits the machinery to the running sessions and one that is about to join. False if there is none.
fn tune(ruby: &Ruby, joining: Option<Settings>) -> Result<bool, Error> {
    let all: Vec<_> = registry::lock()
        .running
        .iter()
        .map(|session| session.settings)
        .chain(joining)
        .collect();
    let Some(interval) = all.iter().map(|settings| settings.options.interval).min() else {
        return Ok(false);
    };
    let mut machinery = machinery();
    usage::WANTS_CPU.set(all.iter().any(|settings| settings.options.by_cpu));
    unwinding::WANTED.set(all.iter().any(|settings| settings.options.native_frames));
    if !unwinding::WANTED.get() {
        unwinding::disarm_all();
    }
    let wanted = all.iter().all(|settings| settings.allows_signals);
    if wanted != machinery.signals_wanted {
        machinery.want_signals(wanted);
    }
    let spawned = machinery.run_at(interval);
    drop(machinery);
    spawned
        .map(|()| true)
        .map_err(|cause| error(ruby, format!("can't start the sampling thread: {cause}")))
}

/// Follows a change in the running sessions, and turns everything off after the last.
pub fn settle(ruby: &Ruby) -> Result<(), Error> {
    if !registry::lock().samples_allocations() {
        allocation_hook::HOOK.remove(ruby);
    }
    if !tune(ruby, None)? {
        machinery().halt();
        gvl_hook::HOOK.remove(ruby);
        gc_hook::HOOK.remove(ruby);
        thread_hook::HOOK.remove(ruby);
        registry::lock().retire_all();
    }
    Ok(())
}

/// Takes on a thread of the main Ractor. One that is `runnable` has been waiting for the GVL.
pub fn adopt(_ruby: &Ruby, thread: RubyThread, runnable: bool, native_id: Option<u64>) {
    let mut registry = registry::lock();
    let slot = registry.slot_for(thread.value()).or_else(|| {
        let slot = registry.enrol_old(thread)?;
        slot.set_ready(registry.began.filter(|_| runnable));
        Some(slot)
    });
    let Some(slot) = slot else { return };
    slot.in_main_ractor.set(true);
    if let Some(id) = native_id.filter(|_| slot.native().id == 0) {
        slot.set_native(NativeThread { handle: 0, id });
        slot.start_cpu_clock();
    }
}

/// Lets go of a thread that turned out to have exited before it was adopted.
pub fn disown(_ruby: &Ruby, thread: RubyThread) {
    Slot::of(thread.value())
        .into_iter()
        .for_each(gvl_hook::exit);
}

/// Ends a session's recording, and returns when; given a stack table, also the session that takes
/// over. One inherited through a fork has nothing to end.
pub fn stop(
    ruby: &Ruby,
    id: SessionId,
    next_stacks: Option<SharedStacks>,
) -> (Nanos, Option<SessionId>) {
    allocation_hook::come_back(ruby);
    let samples_allocations = registry::lock().samples_allocations();
    if samples_allocations && !allocation_hook::is_heard(ruby) {
        registry::lock().note_lost_hooks();
    }
    let end = || {
        let now = os::now();
        (now, registry::lock().stop(id, now, next_stacks))
    };
    let ended = match running_slot(RubyThread::current(ruby)) {
        Some(slot) => slot.exclusively(end),
        None => end(),
    };
    labels::tidy();
    allocation_hook::measure(ruby);
    if let Err(cause) = settle(ruby) {
        registry::lock().note_failure(&cause.to_string());
    }
    ended
}

/// Whether a running session records this thread.
pub fn covers(id: SessionId, thread: VALUE) -> bool {
    registry::lock()
        .session(id)
        .is_some_and(|session| session.covers(thread))
}

pub fn note_exit() {
    registry::lock().is_exiting = true;
}

/// Drops a session whose collector is being freed. Runs inside the garbage collector.
pub fn abandon(id: SessionId) {
    let mut registry = registry::lock();
    registry::take(&mut registry.stopped, id);
    if registry::take(&mut registry.running, id).is_some() && is_active() {
        job::request_upkeep();
    }
}

/// Runs `work` with `SIGPROF` given back to the program, and none of ours on its way. Whatever
/// action is in place afterwards gets the signals that aren't ours. Any Ractor may call this.
pub fn step_aside<T>(work: impl FnOnce() -> T) -> T {
    let adjust = |change: isize| {
        let mut machinery = machinery();
        machinery.aside = machinery.aside.saturating_add_signed(change);
        let wanted = machinery.signals_wanted;
        machinery.want_signals(wanted);
    };
    adjust(1);
    let value = work();
    adjust(-1);
    value
}
