//! Makes profiles of what a recorder holds. Each public method is one whole reading.
//!
//! The caller lets one thread read at a time. A trap may still stop the recorder in the middle.

use super::Recorder;
use super::source::Source;
use crate::process::PinnedStacks;
use crate::vm::{error, new_objects, nogvl};
use magnus::{Error, Ruby};
use std::mem::take;
use std::sync::Arc;
use vernier_rs_core::panic::lock;
use vernier_rs_core::profile::{Datum, MemoryAccount, Mode, Roots, Vm};
use vernier_rs_core::record::marker_log::Entry;
use vernier_rs_core::record::{CollectorState, Header, Reading, Recording, Start, StateError};
use vernier_rs_core::stack_table::{Generation, Interner, SharedStacks};
use vernier_rs_core::{MILLISECOND, Nanos, memory, os};

/// A reading lets other threads run after naming functions for this long.
const LONGEST_HOLD: Nanos = 2 * MILLISECOND;

/// What only Ruby code can add to a profile, asked for once the profile's end is fixed.
pub struct Context {
    pub roots: Roots,
    pub vm: Option<Vm>,
    pub marker_schemas: Vec<Datum>,
    pub counters: Vec<Datum>,
}

pub trait AskContext: FnOnce() -> Result<Context, Error> {}

impl<F: FnOnce() -> Result<Context, Error>> AskContext for F {}

pub struct Outcome {
    pub reading: Reading,
    /// The generation of the stacks' indexes. None for a window's profile.
    pub generation: Option<Generation>,
}

impl Recorder {
    /// A profile of what has been recorded so far. Recording goes on.
    pub fn snapshot(&self, ruby: &Ruby, context: impl AskContext) -> Result<Outcome, Error> {
        if self.window.is_some() {
            self.advance_window(ruby, context)?;
            return self.read_window(ruby);
        }
        self.begin_reading(ruby)?;
        let stacks = PinnedStacks::new(ruby, self.table.stacks());
        let end = self.source.checkpoint(ruby, self.table.stacks());
        let (header, recording) = self.gather(ruby, &*self.source, &stacks, end, false, context)?;
        let markers = self
            .markers
            .borrow()
            .as_ref()
            .map(|log| memory::collect(log.entries.iter().cloned()));
        let markers = markers.unwrap_or_default();
        name_in_turns(ruby, &stacks)?;
        let reading = assemble(header, recording, markers, &stacks);
        Ok(self.outcome(reading, Some(self.table.generation())))
    }

    /// A snapshot, after which the samples are dropped. A heap's objects stay tracked.
    pub fn flush(&self, ruby: &Ruby, context: impl AskContext) -> Result<Outcome, Error> {
        let outcome = if self.window.is_some() {
            self.snapshot(ruby, context)
                .inspect(|_| self.clear_window())?
        } else {
            self.end_period(ruby, context)?
        };

        Ok(outcome)
    }

    /// Ends a period of the window, and drops those that have left it. Returns why the period is
    /// incomplete, if it is.
    pub fn advance_window(
        &self,
        ruby: &Ruby,
        context: impl AskContext,
    ) -> Result<Option<String>, Error> {
        let period = self.end_period(ruby, context)?.reading;
        let failure = period.failure.clone();
        self.push_to_window(period);
        Ok(failure)
    }

    /// The final profile, after [`Self::stop`].
    pub fn read_last(&self, ruby: &Ruby, context: impl AskContext) -> Result<Outcome, Error> {
        self.scrub_statements(ruby)?;
        let end = self
            .unread_end
            .take()
            .ok_or_else(|| error(ruby, StateError::NotRunning))?;
        let stacks = PinnedStacks::new(ruby, self.table.stacks());
        let (header, recording) = self.gather(ruby, &*self.source, &stacks, end, true, context)?;
        stacks.name_all(ruby)?;
        let reading = assemble(
            header,
            recording,
            self.markers.take().unwrap_or_default().entries,
            &stacks,
        );
        lock(stacks.stacks()).release_handles();
        if self.window.is_none() {
            return Ok(self.outcome(reading, Some(self.table.generation())));
        }
        self.push_to_window(reading);
        self.read_window(ruby).inspect(|_| self.clear_window())
    }

    pub(super) fn counters_start_for(&self, end: Nanos) -> Option<Nanos> {
        match &self.window {
            Some(window) => Some(window.borrow().start_for(end)),
            None => self.flushed_at.get(),
        }
    }

    pub(super) fn clear_window(&self) {
        if let Some(window) = &self.window {
            window.borrow_mut().clear();
        }
    }

    /// No Ruby code may run between this and the checkpoint or rotation that follows.
    fn begin_reading(&self, ruby: &Ruby) -> Result<(), Error> {
        self.scrub_statements(ruby)?;
        self.source.adopt_threads(ruby)?;
        if self.started(ruby)? == CollectorState::Inherited {
            self.clear_window();
        }
        Ok(())
    }

    fn end_period(&self, ruby: &Ruby, context: impl AskContext) -> Result<Outcome, Error> {
        self.begin_reading(ruby)?;
        let stacks = PinnedStacks::new(ruby, self.table.stacks());
        let (generation, empty) = (self.table.generation(), SharedStacks::default());
        let Some((end, earlier)) = self.source.rotate(ruby, empty.clone()) else {
            return self.read_and_prune(ruby, &stacks, context);
        };
        self.table.rotate(empty);
        let markers = self.take_markers();
        let start = self.start.get();
        self.start
            .set(start.map(|start| start.followed_by(Start::at(end))));

        let (mut header, recording) = self.gather(ruby, &*earlier, &stacks, end, true, context)?;
        header.start = start.unwrap_or(header.start);
        self.flushed_at.set(Some(end));
        name_in_turns(ruby, &stacks)?;
        let reading = assemble(header, recording, markers, &stacks);
        *lock(stacks.stacks()) = Interner::default();
        Ok(self.outcome(reading, Some(generation)))
    }

    /// A heap's flush: reads all of its objects, and drops the stacks that have none left.
    fn read_and_prune(
        &self,
        ruby: &Ruby,
        stacks: &PinnedStacks,
        context: impl AskContext,
    ) -> Result<Outcome, Error> {
        let end = self.source.checkpoint(ruby, self.table.stacks());
        let (header, recording) = self.gather(ruby, &*self.source, stacks, end, false, context)?;
        stacks.name_all(ruby)?;
        let reading = assemble(header, recording, self.take_markers(), stacks);
        let generation = self.table.generation();
        self.flushed_at.set(Some(end));
        if self.state() != CollectorState::Stopped {
            self.source.prune_stacks();
            self.table.rotate(self.table.stacks());
        }
        Ok(self.outcome(reading, Some(generation)))
    }

    fn gather(
        &self,
        ruby: &Ruby,
        source: &dyn Source,
        stacks: &PinnedStacks,
        end: Nanos,
        is_last: bool,
        context: impl AskContext,
    ) -> Result<(Header, Recording), Error> {
        let Context {
            roots,
            vm,
            marker_schemas,
            counters,
        } = context()?;
        let recording = source.read(ruby, stacks, is_last)?;
        let has_requests = recording.threads.iter().any(|it| !it.requests.is_empty());
        let serves = self.has_served.get();
        self.has_served.set(serves || (has_requests && is_last));
        // An account of RSS says this itself.
        let has_garbage = self.config.mode == Mode::Retained
            && !(self.config.gc || is_last || recording.memory.is_some());
        let garbage = has_garbage.then(|| MemoryAccount::GARBAGE_NOTE.into());
        let header = Header {
            serves,
            mode: self.config.mode,
            interval: self.config.interval(),
            start: self.start.get().unwrap_or_else(|| Start::at(end)),
            end,
            roots,
            vm,
            marker_schemas,
            counters,
            counters_start: self.counters_start_for(end),
            caveats: self.config.caveat().into_iter().chain(garbage).collect(),
            has_bursts: recording.scale > 0.0 && self.config.has_bursts(),
        };
        Ok((header, recording))
    }

    /// Does the slow part of reading the markers, without the GVL.
    fn scrub_statements(&self, ruby: &Ruby) -> Result<(), Error> {
        let taken = self
            .markers
            .borrow_mut()
            .as_mut()
            .map(|log| take(&mut log.unscrubbed));
        match taken.filter(|all| !all.is_empty()) {
            Some(all) => nogvl::run(ruby, || all.into_iter().for_each(|it| drop(it.marker()))),
            None => Ok(()),
        }
    }

    fn take_markers(&self) -> Vec<Entry> {
        self.markers
            .borrow_mut()
            .as_mut()
            .map(|log| take(&mut log.entries))
            .unwrap_or_default()
    }

    fn push_to_window(&self, period: Reading) {
        if let Some(window) = &self.window {
            window.borrow_mut().push(period);
        }
    }

    fn read_window(&self, ruby: &Ruby) -> Result<Outcome, Error> {
        let window = self.window.as_ref().map(|window| window.borrow().clone());
        let window = window.ok_or_else(|| error(ruby, "this collector has no window"))?;
        let joined = nogvl::run(ruby, || window.join())?;
        Ok(self.outcome(joined.map_err(|cause| error(ruby, cause))?, None))
    }

    fn outcome(&self, reading: Reading, generation: Option<Generation>) -> Outcome {
        Outcome {
            reading,
            generation,
        }
    }
}

/// Names every function, and lets other threads run meanwhile.
fn name_in_turns(ruby: &Ruby, stacks: &PinnedStacks) -> Result<(), Error> {
    let mut held_since = os::now();
    while stacks.name_next(ruby)? {
        if os::now() - held_since > LONGEST_HOLD {
            nogvl::run(ruby, || ())?;
            held_since = os::now();
        }
    }
    Ok(())
}

/// Every function in `stacks` must have its name.
fn assemble(
    mut header: Header,
    recording: Recording,
    markers: Vec<Entry>,
    stacks: &PinnedStacks,
) -> Reading {
    let samples_objects = recording.scale > 0.0 && header.mode != Mode::Malloc;
    let missed = new_objects::caveat(header.start.monotonic).filter(|_| samples_objects);
    header.caveats.extend(missed.map(String::from));
    let table = Arc::clone(lock(stacks.stacks()).table());
    recording.finish(
        header,
        memory::collect(markers.iter().map(Entry::to_marker)),
        table,
    )
}
