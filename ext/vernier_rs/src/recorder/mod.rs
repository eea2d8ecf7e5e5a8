//! One run of a `Collector`: its state, its mode's source of samples, and its markers.
//!
//! Everything here is for the main Ractor, with the GVL. Wherever Ruby code runs, another thread or
//! a trap may call the same recorder, so no borrow is held across it, and the state is checked
//! after.

mod custom;
mod malloc;
mod notification;
mod reading;
mod retained;
mod source;
mod timed;
mod weave;

pub use notification::Notification;
pub use reading::{Context, Outcome};

use crate::process::fork_count;
use crate::sampler::Settings;
use crate::vm::capabilities::{self, Capability};
use crate::vm::thread::RubyThread;
use crate::vm::{contain, error};
use magnus::{Error, Ruby};
use serde::Deserialize;
use source::Source;
use std::cell::{Cell, RefCell};
use std::sync::Arc;
use vernier_rs_core::panic::lock;
use vernier_rs_core::profile::{Datum, Mode, UserMarker};
use vernier_rs_core::record::marker_log::{Entry, MarkerLog, Payload};
use vernier_rs_core::record::pacing::Duty;
use vernier_rs_core::record::timeline::SamplingOptions;
use vernier_rs_core::record::{CollectorState, Start, StateError, StateMachine, Window};
use vernier_rs_core::stack_table::{RotatingTable, StackId};
use vernier_rs_core::{MILLISECOND, Nanos, memory, os};

/// A collector's options, as `Options#to_native` gives them.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Config {
    mode: Mode,
    /// Microseconds.
    interval: u64,
    sampling: Sampling,
    allocation_interval: u64,
    threads: Threads,
    native: bool,
    /// Seconds.
    window: Option<f64>,
    sample_rate: Option<f64>,
    max_objects: Option<usize>,
    sample_bytes: u64,
    duty_cycle: Option<f64>,
    /// The rate of objects follows its cost. So does the duty cycle, unless that is given.
    paced: bool,
    gc: bool,
    /// The gem's `lib/vernier_rs` folder. Objects allocated there are left out of a heap.
    own_code: String,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Sampling {
    #[default]
    Signal,
    Safepoint,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Threads {
    #[default]
    All,
    Current,
}

impl Config {
    fn interval(&self) -> Nanos {
        if self.mode.is_timed() {
            self.interval.max(1).saturating_mul(1000)
        } else {
            MILLISECOND
        }
    }

    fn duty(&self) -> Duty {
        let wanted = (self.duty_cycle.map(Duty::fixed)).or(self.paced.then_some(Duty::PACED));
        wanted.unwrap_or(Duty::WHOLE)
    }

    /// Capabilities are known only from the first start on.
    fn has_bursts(&self) -> bool {
        self.duty().fixed < 1.0 && Capability::Bursts.is_on()
    }

    /// What a profile in this mode lacks, for want of capabilities.
    fn caveat(&self) -> Option<String> {
        use Capability::*;
        let mut wanted = match self.mode {
            Mode::Wall => vec![
                (LockHolders, "lock and pool holders"),
                (FiberWaits, "fibers' waits"),
            ],
            Mode::Cpu => vec![(FiberWaits, "Enumerators' callers")],
            Mode::Retained | Mode::Malloc => vec![(MemoryAccount, "an account of RSS")],
            Mode::Custom | Mode::Heap => Vec::new(),
        };
        if self.allocation_interval > 0 {
            wanted.push((ObjectSizes, "the sizes of allocations"));
        }
        capabilities::caveat(&wanted)
    }

    fn source(&self, table: &RotatingTable) -> Box<dyn Source> {
        let settings = Settings {
            options: SamplingOptions {
                interval: self.interval(),
                by_cpu: self.mode == Mode::Cpu,
                native_frames: self.native,
            },
            allows_signals: self.sampling == Sampling::Signal,
            allocation_interval: self.allocation_interval,
            is_paced: self.paced,
            duty: self.duty(),
        };
        match self.mode {
            Mode::Wall | Mode::Cpu => Box::new(timed::Timed::new(
                settings,
                self.threads == Threads::Current,
            )),
            Mode::Retained => Box::new(retained::Retained::new(self, table.stacks())),
            Mode::Malloc => Box::new(malloc::Malloc::new(self)),
            // The options refuse `Heap`, which no collector records.
            Mode::Custom | Mode::Heap => Box::new(custom::Custom::default()),
        }
    }
}

pub struct Recorder {
    config: Config,
    table: Arc<RotatingTable>,
    source: Box<dyn Source>,
    state: Cell<StateMachine>,
    /// The start of the present period.
    start: Cell<Option<Start>>,
    has_served: Cell<bool>,
    flushed_at: Cell<Option<Nanos>>,
    /// When recording ended, until the last reading.
    unread_end: Cell<Option<Nanos>>,
    /// None after the last reading.
    markers: RefCell<Option<MarkerLog>>,
    window: Option<RefCell<Window>>,
    answers: notification::Answers,
}

impl Recorder {
    pub fn new(config: Config, table: Arc<RotatingTable>) -> Self {
        let window = |seconds: f64| Window::new((seconds * 1e9).round() as Nanos).into();
        Self {
            source: config.source(&table),
            window: config.window.map(window),
            config,
            table,
            state: Cell::default(),
            start: Cell::default(),
            has_served: Cell::default(),
            flushed_at: Cell::default(),
            unread_end: Cell::default(),
            answers: Default::default(),
            markers: Some(MarkerLog::default()).into(),
        }
    }

    pub fn state(&self) -> CollectorState {
        self.state.get().state(fork_count())
    }

    /// A start that fails leaves the recorder stopped, with nothing running.
    pub fn start(&self, ruby: &Ruby) -> Result<(), Error> {
        let prepared = self.source.prepare_start(ruby);
        self.update_state(ruby, |state| state.start(fork_count()))?;

        let started = contain(ruby, || {
            prepared?;
            let now = self.source.start(ruby, self.table.stacks())?;
            self.start.set(Some(Start::at(now)));
            self.source.adopt_threads(ruby)
        });
        if started.is_err() && self.change_state(ruby, CollectorState::Stopped).is_ok() {
            self.source.pause(ruby);
        }
        started
    }

    pub fn pause(&self, ruby: &Ruby) -> Result<(), Error> {
        self.source.adopt_threads(ruby)?;
        self.change_state(ruby, CollectorState::Paused)?;
        self.source.pause(ruby);
        Ok(())
    }

    pub fn resume(&self, ruby: &Ruby) -> Result<(), Error> {
        if self.started(ruby)? != CollectorState::Paused {
            return Ok(());
        }
        self.source.prepare_start(ruby)?;
        if self.started(ruby)? == CollectorState::Paused {
            self.source.start(ruby, self.table.stacks())?;
            self.change_state(ruby, CollectorState::Running)?;
        }
        self.source.adopt_threads(ruby)
    }

    /// Starts the source again after a reading has reported a failure, which may have taken its
    /// hooks away. A heap has lost its objects by then, so its profile begins anew.
    pub fn revive(&self, ruby: &Ruby) -> Result<(), Error> {
        self.source.prepare_start(ruby)?;
        if self.started(ruby)? == CollectorState::Running {
            self.source.pause(ruby);
            self.source.start(ruby, self.table.stacks())?;
        }
        self.source.forget_failure();
        if self.config.mode == Mode::Retained {
            self.start.set(Some(Start::at(os::now())));
        }
        self.source.adopt_threads(ruby)
    }

    /// Ends the recording, whatever fails on the way. Only one caller gets this far, and its
    /// `teardown` runs while samples and markers are still taken. Returns the state that it was in.
    pub fn stop(
        &self,
        ruby: &Ruby,
        teardown: impl FnOnce() -> Result<(), Error>,
    ) -> Result<CollectorState, Error> {
        let before = self.change_state(ruby, CollectorState::Stopped)?;
        if before == CollectorState::Inherited {
            self.clear_window();
        }
        let ready = teardown().and_then(|()| self.source.adopt_threads(ruby));
        self.unread_end.set(Some(self.source.pause(ruby)));
        ready.map(|()| before)
    }

    pub fn sample(&self, ruby: &Ruby) -> Result<(), Error> {
        if self.config.mode != Mode::Custom || self.state.get().started(fork_count()).is_err() {
            return Err(error(
                ruby,
                "sample needs a running collector in :custom mode",
            ));
        }
        self.source.sample(ruby, &self.table.stacks());
        Ok(())
    }

    pub fn takes_markers(&self) -> bool {
        self.markers.borrow().is_some() && self.state() != CollectorState::Inherited
    }

    pub fn add_marker(&self, thread: u64, start: Nanos, end: Option<Nanos>, mut user: UserMarker) {
        let cause = self.take_cause(&mut user.data);
        self.log_marker(Entry {
            thread,
            start,
            end,
            cause,
            payload: Payload::new(user, None),
        });
    }

    fn log_marker(&self, entry: Entry) {
        if let Some(log) = &mut *self.markers.borrow_mut() {
            memory::push(&mut log.entries, entry);
        }
    }

    pub fn includes(&self, thread: RubyThread) -> bool {
        self.source.includes(thread)
    }

    pub fn include(&self, thread: RubyThread) {
        self.source.include(thread);
    }

    /// No later result needs a counter's readings from before this.
    pub fn counters_start(&self) -> Option<Nanos> {
        self.counters_start_for(os::now())
    }

    pub fn mark(&self, marker: &magnus::gc::Marker) {
        self.source.mark(marker);
    }

    /// Takes `cause: {stack: index}` out of a marker's data, since each format has its own indexes.
    fn take_cause(&self, data: &mut Datum) -> Option<StackId> {
        let index = data.get("cause")?.get("stack")?.as_u64();
        data.remove("cause");
        let stack = self.table.generation().resolve(index?)?;
        (stack.index() < lock(&self.table.stacks()).table().stacks.len()).then_some(stack)
    }

    fn started(&self, ruby: &Ruby) -> Result<CollectorState, Error> {
        self.update_state(ruby, |state| state.started(fork_count()))
    }

    fn change_state(&self, ruby: &Ruby, to: CollectorState) -> Result<CollectorState, Error> {
        self.update_state(ruby, |state| state.change(fork_count(), to))
    }

    fn update_state<T>(
        &self,
        ruby: &Ruby,
        step: impl FnOnce(&mut StateMachine) -> Result<T, StateError>,
    ) -> Result<T, Error> {
        let mut state = self.state.get();
        let outcome = step(&mut state);
        self.state.set(state);
        outcome.map_err(|cause| error(ruby, cause))
    }
}
