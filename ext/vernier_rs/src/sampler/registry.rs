//! The sessions and the threads, behind the sampler's one mutex.
//!
//! Whoever holds it must not allocate a Ruby object, call Ruby or wait for the GVL, since marking and
//! the GVL hook take it too. It is taken before any stack table's. The handler never takes it.

use super::session::{Session, SessionId, SharedStacks, Tail};
use super::slot::Slot;
use super::{CLOCK, RING, allocation_hook, unwinding};
use crate::vm::thread::RubyThread;
use crate::vm::walk::Walk;
use crate::vm::{VALUE, frames, gc};
use magnus::gc::Marker;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{LazyLock, Mutex, MutexGuard, TryLockError};
use vernier_rs_core::profile::Identity;
use vernier_rs_core::record::Position;
use vernier_rs_core::record::event::{self, Event, Reader, Serial};
use vernier_rs_core::stack_table::Frames;
use vernier_rs_core::{Nanos, os, panic};

/// Pinning this many words of the ring costs a collection less than a drain, which the ticker does later.
const MOST_PINNED_UNREAD: usize = 1024;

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

#[derive(Default)]
pub struct Registry {
    pub running: Vec<Session>,
    /// Sessions whose threads are still being named.
    pub stopped: Vec<Session>,
    /// When the sampler was turned on, while it is.
    pub began: Option<(Nanos, Position)>,
    pub ticker: Option<std::thread::Thread>,
    /// The `at_exit` blocks have begun. After them, Ruby removes every hook by itself.
    pub is_exiting: bool,
    /// For walks that are made under the lock.
    pub walk: Option<Box<Walk>>,
    slots: FxHashMap<VALUE, &'static Slot>,
    spare: Vec<&'static Slot>,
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

    /// Has the threads that are off the GVL say where they compute.
    pub fn arm_alarms(&mut self) {
        unwinding::arm(self.slots());
    }

    /// A number that no thread or session has had.
    pub fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn add(&mut self, mut session: Session) {
        for (slot, thread) in self.threads() {
            session.open(slot, thread, false);
        }
        self.running.push(session);
        allocation_hook::replan();
    }

    /// Ends a session's recording. Given a stack table, returns another that takes over at the same instant.
    ///
    /// The caller holds the main Ractor's GVL, with the handler kept out.
    pub fn stop(
        &mut self,
        id: SessionId,
        now: Nanos,
        next_stacks: Option<SharedStacks>,
    ) -> Option<SessionId> {
        // The tails come first. Whatever another Ractor reports meanwhile then overlaps them, which
        // a timeline can tell, and leaves no gap.
        let position = CLOCK.position(now);
        let tails: Vec<_> = self
            .threads()
            .map(|(slot, _)| Tail::of(slot, now, position))
            .collect();
        self.drain();
        let mut session = take(&mut self.running, id)?;
        let walk = self.walk.get_or_insert_with(Walk::boxed);
        tails.iter().for_each(|tail| session.close(tail, walk));

        let next = next_stacks.map(|stacks| {
            let next = SessionId(self.next_number());
            let successor = Session::new(next, session.settings, stacks, now, position);
            let (used_safepoints, family) = (session.used_safepoints, session.family.clone());
            self.add(Session {
                used_safepoints,
                family,
                ..successor
            });
            next
        });
        self.stopped.push(session);
        next
    }

    pub fn session(&mut self, id: SessionId) -> Option<&mut Session> {
        self.running
            .iter_mut()
            .chain(&mut self.stopped)
            .find(|session| session.id == id)
    }

    /// A sampled object that has no size yet, and whose it is.
    pub fn next_unmeasured(&self) -> Option<(SessionId, VALUE)> {
        let mut sessions = self.running.iter().chain(&self.stopped);
        sessions.find_map(|session| {
            Some((session.id, session.allocations.as_ref()?.next_unmeasured()?))
        })
    }

    pub fn samples_allocations(&self) -> bool {
        self.running
            .iter()
            .any(|session| session.allocations.is_some())
    }

    /// Takes on a thread that `creator` is creating.
    pub fn enrol_new(&mut self, thread: RubyThread, creator: VALUE) {
        for family in self.families().filter(|family| family.contains(&creator)) {
            family.insert(thread.value());
        }
        let now = os::now();
        if self.began.is_some() {
            let since = (now, CLOCK.position(now));
            self.enrol(thread, since, true).set_ready(Some(since));
        }
    }

    /// Takes on a thread that has been in one state since the sampler was turned on.
    pub fn enrol_old(&mut self, thread: RubyThread) -> Option<&'static Slot> {
        let began = self.began?;
        Some(self.enrol(thread, began, false))
    }

    fn enrol(
        &mut self,
        thread: RubyThread,
        (time, position): (Nanos, Position),
        is_new: bool,
    ) -> &'static Slot {
        let slot = self
            .spare
            .pop()
            .unwrap_or_else(|| Box::leak(Box::default()));
        slot.assign(thread, Serial(self.next_number()), time, position);
        self.slots.insert(thread.value(), slot);
        self.running
            .iter_mut()
            .for_each(|session| session.open(slot, thread, is_new));
        slot
    }

    pub fn slots(&self) -> impl Iterator<Item = &'static Slot> {
        self.slots.values().copied()
    }

    pub fn slot_for(&self, thread: VALUE) -> Option<&'static Slot> {
        self.slots.get(&thread).copied()
    }

    pub fn has_other_ractors(&self) -> bool {
        self.slots.values().any(|slot| !slot.in_main_ractor.get())
    }

    /// Lets go of a thread that has exited. Its last event is queued under the lock, or a session could
    /// begin after the event and still take the thread on.
    pub fn retire(&mut self, slot: &Slot) {
        if let Some(slot) = slot
            .thread()
            .and_then(|thread| self.slots.remove(&thread.value()))
        {
            let (clocks, skipped) = (slot.clocks(), slot.skipped_switches());
            let closed = Event::Closed {
                clocks,
                skipped,
                exited: true,
                cpu: slot.usage(clocks.at).cpu,
            };
            unwinding::disarm(slot.serial());
            let push = || event::push(&RING, slot.serial(), &closed, Frames::default());
            if push().is_err() {
                self.drain();
                let _ = push();
            }
            self.running
                .iter_mut()
                .for_each(|session| session.note_native_id(slot));
            if let Some(gone) = slot.thread() {
                self.families()
                    .for_each(|family| _ = family.remove(&gone.value()));
            }
            slot.release();
            self.spare.push(slot);
        }
    }

    fn families(&mut self) -> impl Iterator<Item = &mut FxHashSet<VALUE>> {
        self.running
            .iter_mut()
            .filter_map(|session| session.family.as_mut())
    }

    /// Lets go of every thread, when the sampler is turned off.
    pub fn retire_all(&mut self) {
        self.began = None;
        for (_, slot) in self.slots.drain() {
            slot.release();
            self.spare.push(slot);
        }
    }

    pub fn identify(&mut self, serial: Serial, identity: &Identity) {
        self.running
            .iter_mut()
            .for_each(|session| session.identify(serial, identity.clone(), None));
    }

    pub fn note_panic(&mut self, message: &panic::Failure) {
        self.note_failure(&message.to_string());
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

    pub fn note_failure(&mut self, message: &str) {
        for session in &mut self.running {
            session.failure.get_or_insert_with(|| message.to_owned());
        }
    }

    /// Every word that may be a Ruby object which the sampler needs.
    pub fn references(&mut self, marker: &Marker) -> Vec<VALUE> {
        let mut words: Vec<_> = self.slots.keys().copied().collect();
        if self.began.is_some() {
            if RING.used() > MOST_PINNED_UNREAD
                && let Err(message) = panic::contain(|| self.drain())
            {
                self.note_panic(&message);
            }
            // Even after a drain, finished records may be stuck behind one that another Ractor is still writing.
            words.extend(RING.unread().filter(|&word| gc::may_be_object(word)));
            words.dedup();
        }
        for session in self.running.iter().chain(&self.stopped) {
            words.extend(session.unnamed.values().map(|thread| thread.value()));
            words.extend(session.family.iter().flatten());
            words.extend(session.allocations.iter().flat_map(|log| log.references()));
            words.extend(frames::to_pin(
                marker,
                panic::lock(&session.stacks).handles(),
            ));
        }
        words
    }

    fn threads(&self) -> impl Iterator<Item = (&'static Slot, RubyThread)> + use<> {
        let mut slots: Vec<_> = self.slots().collect();
        slots.sort_by_key(|slot| slot.serial().0);
        slots
            .into_iter()
            .filter_map(|slot| Some((slot, slot.thread()?)))
    }
}

/// Removes a session from a list.
pub fn take(sessions: &mut Vec<Session>, id: SessionId) -> Option<Session> {
    sessions
        .iter()
        .position(|session| session.id == id)
        .map(|index| sessions.remove(index))
}
