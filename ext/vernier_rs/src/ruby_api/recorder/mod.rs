//! `VernierRs::Native::Recorder`: one run of a `Collector`, which calls it in the right order.

mod custom;
mod reading;
mod retained;
mod source;
mod wall;
mod weave;

use super::stack_table::{StackTable, has_asked_since};
use super::{datum, rescuing_panics};
use crate::sampler::{Settings, SharedStacks};
use magnus::{Error, Module, Object, RArray, RModule, Ruby, Value, function, method};
use source::Source;
use std::cell::{Cell, RefCell};
use vernier_rs_core::panic::lock;
use vernier_rs_core::profile::{Datum, Detail, Marker, Mode, Phase, UserMarker};
use vernier_rs_core::record::timeline::SamplingOptions;
use vernier_rs_core::stack_table::StackId;
use vernier_rs_core::{MILLISECOND, Nanos, os};

#[magnus::wrap(class = "VernierRs::Native::Recorder", free_immediately)]
struct Recorder {
    mode: Mode,
    interval: Nanos,
    source: Box<dyn Source>,
    stacks: RefCell<SharedStacks>,
    /// The mark of the last flush, which gave the stacks new indexes.
    renumbered: Cell<u64>,
    /// It holds what a flush took from another.
    is_period: bool,
    /// On the monotonic clock, and since the Unix epoch.
    started_at: Cell<Option<(Nanos, Nanos)>>,
    is_stopped: Cell<bool>,
    /// The user's, each with its thread's object id.
    markers: RefCell<Vec<(u64, Marker)>>,
    /// How many of them the last reading had.
    markers_read: Cell<usize>,
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = super::define_wrapper::<Recorder>(ruby, native, "Recorder")?;
    class.define_singleton_method("wall", function!(Recorder::wall, 6))?;
    class.define_singleton_method("custom", function!(Recorder::custom, 1))?;
    class.define_singleton_method("retained", function!(Recorder::retained, 5))?;
    class.define_method("record", method!(Recorder::record, 1))?;
    class.define_method(
        "covers?",
        method!(|this: &Recorder, thread| this.source.covers(thread), 1),
    )?;
    class.define_method("pause", method!(Recorder::pause, 0))?;
    class.define_method("stop", method!(Recorder::stop, 0))?;
    class.define_method("cut", method!(Recorder::cut, 0))?;
    class.define_method("split", method!(Recorder::split, 2))?;
    class.define_method("shed", method!(Recorder::shed, 0))?;
    class.define_method("sample", method!(Recorder::sample, 0))?;
    class.define_method("add_marker", method!(Recorder::add_marker, 6))?;
    class.define_method("read", method!(Recorder::read, 3))
}

impl Recorder {
    fn wall(
        table: &StackTable,
        microseconds: u64,
        allows_signals: bool,
        allocation_interval: u64,
        by_cpu: bool,
        native_frames: bool,
    ) -> Self {
        let interval = microseconds.max(1).saturating_mul(1000);
        let settings = Settings {
            options: SamplingOptions {
                interval,
                by_cpu,
                native_frames,
            },
            allows_signals,
            allocation_interval,
        };
        Self::new(
            table,
            if by_cpu { Mode::Cpu } else { Mode::Wall },
            interval,
            Box::new(wall::Wall::new(settings, table.stacks())),
        )
    }

    fn custom(table: &StackTable) -> Self {
        Self::new(
            table,
            Mode::Custom,
            MILLISECOND,
            Box::new(custom::Custom::new(table.stacks())),
        )
    }

    fn retained(
        ruby: &Ruby,
        table: &StackTable,
        rate: f64,
        limit: Option<usize>,
        collects: bool,
        own_code: Value,
    ) -> Result<Self, Error> {
        let own_code = datum::describe(ruby, own_code)?;
        let source = retained::Retained::new(table.stacks(), rate, limit, collects, own_code);
        Ok(Self::new(
            table,
            Mode::Retained,
            MILLISECOND,
            Box::new(source),
        ))
    }

    fn new(table: &StackTable, mode: Mode, interval: Nanos, source: Box<dyn Source>) -> Self {
        Self {
            mode,
            interval,
            source,
            stacks: table.stacks().into(),
            renumbered: Cell::default(),
            is_period: false,
            started_at: Cell::default(),
            is_stopped: Cell::default(),
            markers: RefCell::default(),
            markers_read: Cell::default(),
        }
    }

    fn stacks(&self) -> SharedStacks {
        self.stacks.borrow().clone()
    }

    fn record(ruby: &Ruby, this: &Self, threads: Option<RArray>) -> Result<(), Error> {
        // One thread may resume just as another stops.
        if this.is_stopped.get() {
            return Ok(());
        }
        let now = rescuing_panics(ruby, || this.source.record(ruby, threads))?;
        this.started_at.set(
            this.started_at
                .get()
                .or(Some((now, os::unix_time() - (os::now() - now)))),
        );
        Ok(())
    }

    fn pause(ruby: &Ruby, this: &Self) -> Result<Nanos, Error> {
        rescuing_panics(ruby, || Ok(this.source.pause(ruby)))
    }

    fn stop(ruby: &Ruby, this: &Self) -> Result<Nanos, Error> {
        this.is_stopped.set(true);
        Self::pause(ruby, this)
    }

    fn sample(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        rescuing_panics(ruby, || {
            this.source.sample(ruby);
            Ok(())
        })
    }

    #[expect(clippy::too_many_arguments, reason = "they are a marker's fields")]
    fn add_marker(
        ruby: &Ruby,
        this: &Self,
        thread: u64,
        name: Value,
        start: Nanos,
        end: Option<Nanos>,
        phase: usize,
        data: Value,
    ) -> Result<(), Error> {
        rescuing_panics(ruby, || {
            let (name, mut data) = (datum::describe(ruby, name)?, datum::from_ruby(ruby, data)?);
            let cause = this.take_cause(&mut data);
            let detail = Detail::User(Box::new(UserMarker {
                name,
                phase: Phase::ALL[phase],
                data,
            }));
            this.markers.borrow_mut().push((
                thread,
                Marker {
                    start,
                    end,
                    cause,
                    detail,
                },
            ));
            Ok(())
        })
    }

    /// Takes `cause: {stack: index}` out of a marker's data: each format has its own indexes.
    fn take_cause(&self, data: &mut Datum) -> Option<StackId> {
        let index = data.get("cause")?.get("stack")?.clone();
        data.remove("cause");
        let Datum::Integer(index) = index else {
            return None;
        };
        let stack = StackId(index.try_into().ok()?);
        let is_known = stack.index() < lock(&self.stacks()).table().stacks.len();
        (is_known && has_asked_since(self.renumbered.get())).then_some(stack)
    }
}
