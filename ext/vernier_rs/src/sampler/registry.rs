//! The sessions and the threads, behind the sampler's one mutex.
//!
//! The mutex's owner must not allocate a Ruby object, call Ruby or wait for the GVL, since marking
//! and the GVL hook take it too. It is taken before any stack table's, and never by the handler.

use super::session::{Session, SessionId, ThreadFilter};
use super::state::{CLOCK, RING, is_active};
use super::{call_chain, cpu_timers, lock_state, suspensions, wait_sites};
use crate::vm::thread::RubyThread;
use crate::vm::walk::Walk;
use crate::vm::{VALUE, frames, gc};
use magnus::gc::Marker;
use rustc_hash::FxHashMap;
use std::fmt::Display;
use std::sync::{LazyLock, Mutex, MutexGuard, TryLockError};
use vernier_rs_core::record::Position;
use vernier_rs_core::record::event::{self, Event, Reader, Serial};
use vernier_rs_core::record::pacing::Duty;
use vernier_rs_core::record::thread_state::ThreadState;
use vernier_rs_core::stack_table::Frames;
use vernier_rs_core::{Nanos, os, panic};

/// Up to this many unread words, pinning them all makes a shorter GC pause than draining the ring.
const MAX_PINNED_UNREAD: usize = 1024;

static REGISTRY: LazyLock<Mutex<Registry>> = LazyLock::new(Mutex::default);

pub fn lock() -> MutexGuard<'static, Registry> {
    panic::lock(&REGISTRY)
}

pub fn try_lock() -> Option<MutexGuard<'static, Registry>> {
    match REGISTRY.try_lock() {
        Ok(registry) => Some(registry),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

/// Runs a callback's body while the sampler is on. A panic is kept for `stop` to report.
#[inline]
pub fn when_active(body: impl FnOnce()) {
    if is_active()
        && let Err(failure) = panic::contain(body)
    {
        lock().note_failure(failure);
    }
}

#[derive(Default)]
pub struct Registry {
    pub running: Vec<Session>,
    /// Sessions whose threads are still being named.
    pub stopped: Vec<Session>,
    /// When the sampler was turned on. None while it is off.
    pub began: Option<(Nanos, Position)>,
    /// Ruby is about to remove every hook, so their loss is no failure.
    pub is_exiting: bool,
    /// Since the sampler was turned on.
    pub has_looked_for_fibers: bool,
    /// For walks that are made under the lock.
    pub walk: Option<Box<Walk>>,
    states: FxHashMap<VALUE, &'static ThreadState>,
    unused_states: Vec<&'static ThreadState>,
    last_number: u64,
    reader: Reader,
}

impl Registry {
    /// Moves what is in the ring into every running session.
    pub fn drain(&mut self) {
        let mut sessions: Vec<_> = self
            .running
            .iter_mut()
            .map(|session| (&mut session.timeline, panic::lock(&session.stacks)))
            .collect();
        while let Some((serial, event, frames)) = self.reader.pop(&RING) {
            for (timeline, stacks) in &mut sessions {
                timeline.record(serial, &event, frames, stacks);
            }
        }
    }

    /// A number that no thread or session has had.
    pub fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn add(&mut self, mut session: Session) {
        for state in self.states_in_order() {
            session.open(state, false);
        }
        self.running.push(session);
    }

    pub fn session(&mut self, id: SessionId) -> Option<&mut Session> {
        self.running
            .iter_mut()
            .chain(&mut self.stopped)
            .find(|session| session.id == id)
    }

    /// A sampled object that has no size yet, and its session.
    pub fn next_unmeasured(&self) -> Option<(SessionId, VALUE)> {
        let mut sessions = self.running.iter().chain(&self.stopped);
        sessions.find_map(|session| {
            Some((session.id, session.allocations.as_ref()?.next_unmeasured()?))
        })
    }

    /// What the sessions that sample allocations need, if any does.
    pub fn duty(&self) -> Option<Duty> {
        let sessions = self
            .running
            .iter()
            .filter(|session| session.allocations.is_some());
        sessions
            .map(|session| session.settings.duty)
            .reduce(Duty::and)
    }

    /// Takes on a thread that `creator` is creating.
    pub fn add_new_thread(&mut self, thread: RubyThread, creator: VALUE) {
        for filter in self
            .thread_filters()
            .filter(|filter| filter.contains(&creator))
        {
            filter.insert(thread.value());
        }
        let now = os::now();
        if self.began.is_some() {
            let since = (now, CLOCK.position(now));
            self.add_thread(thread, since, true).set_ready(Some(since));
        }
    }

    /// Takes on a thread that has been in one state since the sampler was turned on.
    pub fn add_old_thread(&mut self, thread: RubyThread) -> Option<&'static ThreadState> {
        let began = self.began?;
        Some(self.add_thread(thread, began, false))
    }

    fn add_thread(
        &mut self,
        thread: RubyThread,
        (time, position): (Nanos, Position),
        is_new: bool,
    ) -> &'static ThreadState {
        let state = self
            .unused_states
            .pop()
            .unwrap_or_else(|| Box::leak(Box::default()));
        state.assign(thread.value(), Serial(self.next_number()), time, position);
        self.states.insert(thread.value(), state);
        for session in &mut self.running {
            session.open(state, is_new);
        }
        state
    }

    pub fn states(&self) -> impl Iterator<Item = &'static ThreadState> {
        self.states.values().copied()
    }

    pub fn states_in_order(&self) -> Vec<&'static ThreadState> {
        let mut states = Vec::from_iter(self.states());
        states.sort_by_key(|state| state.serial().0);
        states
    }

    pub fn state_of(&self, thread: VALUE) -> Option<&'static ThreadState> {
        self.states.get(&thread).copied()
    }

    pub fn has_other_ractors(&self) -> bool {
        self.states().any(|state| !state.in_main_ractor.get())
    }

    /// Releases a thread that has exited. Its last event is queued under the lock, or a session
    /// could begin after the event and still take the thread on.
    pub fn remove_thread(&mut self, state: &ThreadState) {
        let entry = state
            .object()
            .and_then(|thread| self.states.remove_entry(&thread));
        let Some((thread, state)) = entry else { return };
        let (clocks, skipped) = (state.clocks(), state.skipped_switches());
        let closed = Event::Closed {
            clocks,
            skipped,
            exited: true,
            cpu: state.usage(clocks.at).cpu,
        };
        cpu_timers::remove(state);
        let push = || event::push(&RING, state.serial(), &closed, Frames::default());
        if push().is_err() {
            self.drain();
            let _ = push();
        }
        for session in &mut self.running {
            session.note_native_id(state);
        }
        for filter in self.thread_filters() {
            filter.remove(&thread);
        }
        state.release();
        self.unused_states.push(state);
    }

    /// Call when the sampler is turned off.
    pub fn remove_all_threads(&mut self) {
        (self.began, self.has_looked_for_fibers) = (None, false);
        for (_, state) in self.states.drain() {
            state.release();
            self.unused_states.push(state);
        }
    }

    fn thread_filters(&mut self) -> impl Iterator<Item = &mut ThreadFilter> {
        self.running
            .iter_mut()
            .filter_map(|session| session.thread_filter.as_mut())
    }

    /// The VM has stopped calling the hooks. Time is still accounted for, but allocations aren't.
    pub fn note_lost_hooks(&mut self) {
        if !self.is_exiting {
            self.note_missed_allocations(
                "another Ractor turned Ruby's hooks off, so allocations were missed",
            );
        }
    }

    pub fn note_missed_allocations(&mut self, reason: &str) {
        for session in self
            .running
            .iter_mut()
            .filter(|session| session.allocations.is_some())
        {
            session.failure.get_or_insert_with(|| reason.to_owned());
        }
    }

    pub fn note_failure(&mut self, reason: impl Display) {
        for session in &mut self.running {
            session.failure.get_or_insert_with(|| reason.to_string());
        }
    }

    /// Every word that may be a Ruby object which the sampler needs.
    pub fn references(&mut self, marker: &Marker) -> Vec<VALUE> {
        let mut words: Vec<_> = self.states.keys().copied().collect();
        for ThreadState { fibers, .. } in self.states() {
            // SAFETY: each marking has pinned these fibers here since they were seen.
            words.extend(unsafe { call_chain::references(fibers.current.get(), fibers.callers()) });
        }
        suspensions::lock().add_references(&mut words);
        wait_sites::add_references(&mut words);
        words.extend(lock_state::pools());
        if self.began.is_some() {
            if RING.used() > MAX_PINNED_UNREAD
                && let Err(failure) = panic::contain(|| self.drain())
            {
                self.note_failure(failure);
            }
            // Even after a drain, finished records may be stuck behind one that another Ractor is
            // still writing.
            words.extend(RING.unread().filter(|&word| gc::may_be_object(word)));
            words.dedup();
        }
        for session in self.running.iter().chain(&self.stopped) {
            words.extend(session.unnamed.values().map(|thread| thread.value()));
            words.extend(session.thread_filter.iter().flatten());
            words.extend(session.allocations.iter().flat_map(|log| log.references()));
            words.extend(session.raises.classes());
            words.extend(frames::to_pin(
                marker,
                panic::lock(&session.stacks).handles(),
            ));
        }
        words
    }
}

/// Removes a session from a list.
pub fn take(sessions: &mut Vec<Session>, id: SessionId) -> Option<Session> {
    let index = sessions.iter().position(|session| session.id == id)?;
    Some(sessions.remove(index))
}
