//! `VernierRs::Native::Recorder`: one run of a `Collector`, which calls it in the right order.

mod custom;
mod retained;
mod source;
mod wall;
mod weave;

use super::profile::Profile;
use super::stack_table::{StackTable, name_funcs};
use super::{datum, rescuing_panics};
use crate::sampler::{Settings, SharedStacks};
use magnus::{Error, Module, Object, RArray, RModule, Ruby, Value, function, method};
use source::Source;
use std::cell::{Cell, RefCell};
use vernier_rs_core::panic::lock;
use vernier_rs_core::profile::{
    self as core, Counter, Datum, Detail, Marker, Meta, Mode, Phase, Recording, Thread, UserMarker,
};
use vernier_rs_core::stack_table::StackId;
use vernier_rs_core::timeline::Wishes;
use vernier_rs_core::{MILLISECOND, Nanos, os};

#[magnus::wrap(class = "VernierRs::Native::Recorder", free_immediately)]
struct Recorder {
    mode: Mode,
    interval: Nanos,
    source: Box<dyn Source>,
    stacks: SharedStacks,
    /// On the monotonic clock, and since the Unix epoch.
    started_at: Cell<Option<(Nanos, Nanos)>>,
    is_stopped: Cell<bool>,
    /// The user's, each with its thread's object id.
    markers: RefCell<Vec<(u64, Marker)>>,
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = super::define_wrapper::<Recorder>(ruby, native, "Recorder")?;
    class.define_singleton_method("wall", function!(Recorder::wall, 6))?;
    class.define_singleton_method("custom", function!(Recorder::custom, 1))?;
    class.define_singleton_method("retained", function!(Recorder::retained, 5))?;
    class.define_method("record", method!(Recorder::record, 1))?;
    class.define_method("covers?", method!(|this: &Recorder, thread| this.source.covers(thread), 1))?;
    class.define_method("pause", method!(Recorder::pause, 0))?;
    class.define_method("stop", method!(Recorder::stop, 0))?;
    class.define_method("cut", method!(Recorder::cut, 0))?;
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
            wishes: Wishes { interval, by_cpu, native_frames },
            allows_signals,
            allocation_interval,
        };
        Self::new(
            table,
            if by_cpu { Mode::Cpu } else { Mode::Wall },
            interval,
            wall::Wall::new(settings, table.stacks.clone()),
        )
    }

    fn custom(table: &StackTable) -> Self {
        Self::new(table, Mode::Custom, MILLISECOND, custom::Custom::new(table.stacks.clone()))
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
        let source = retained::Retained::new(table.stacks.clone(), rate, limit, collects, own_code);
        Ok(Self::new(table, Mode::Retained, MILLISECOND, source))
    }

    fn new(table: &StackTable, mode: Mode, interval: Nanos, source: impl Source + 'static) -> Self {
        let (source, stacks) = (Box::new(source), table.stacks.clone());
        Self {
            mode,
            interval,
            source,
            stacks,
            started_at: Cell::default(),
            is_stopped: Cell::default(),
            markers: RefCell::default(),
        }
    }

    fn record(ruby: &Ruby, this: &Self, threads: Option<RArray>) -> Result<(), Error> {
        // One thread may resume just as another stops.
        if this.is_stopped.get() {
            return Ok(());
        }
        let now = rescuing_panics(ruby, || this.source.record(ruby, threads))?;
        this.started_at.set(this.started_at.get().or(Some((now, os::unix_time() - (os::now() - now)))));
        Ok(())
    }

    fn pause(ruby: &Ruby, this: &Self) -> Result<Nanos, Error> {
        rescuing_panics(ruby, || Ok(this.source.pause(ruby)))
    }

    fn stop(ruby: &Ruby, this: &Self) -> Result<Nanos, Error> {
        this.is_stopped.set(true);
        Self::pause(ruby, this)
    }

    fn cut(ruby: &Ruby, this: &Self) -> Result<Nanos, Error> {
        rescuing_panics(ruby, || Ok(this.source.cut(ruby)))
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
            let detail = Detail::User(Box::new(UserMarker { name, phase: Phase::ALL[phase], data }));
            this.markers.borrow_mut().push((thread, Marker { start, end, cause, detail }));
            Ok(())
        })
    }

    /// Takes `cause: {stack: index}` out of a marker's data: each format has its own indexes.
    fn take_cause(&self, data: &mut Datum) -> Option<StackId> {
        let index = data.get("cause")?.get("stack")?.clone();
        data.remove("cause");
        let Datum::Integer(index) = index else { return None };
        let stack = StackId(index.try_into().ok()?);
        (stack.index() < lock(&self.stacks).table().stacks.len()).then_some(stack)
    }

    /// The profile up to `end`, the time from `stop` or `cut`. `context` has the roots, and the
    /// hooks' schemas and counters.
    fn read(ruby: &Ruby, this: &Self, end: Nanos, is_last: bool, context: Value) -> Result<Profile, Error> {
        rescuing_panics(ruby, || {
            let mut recording = this.source.read(ruby, is_last)?;
            let (started_at, unix_started_at) = this.started_at.get().unwrap_or((end, os::unix_time()));
            if recording.threads.is_empty() {
                recording.threads.push(Thread::only("not recorded after fork"));
            }
            let pid = std::process::id();
            for thread in &mut recording.threads {
                (thread.pid, thread.scale) = (pid, recording.scale);
                thread.started_at = thread.started_at.max(started_at);
            }
            // Without the main thread, the first stands in for it: viewers and callers expect one.
            if !recording.threads.iter().any(|thread| thread.identity.is_main) {
                recording.threads[0].identity.is_main = true;
            }
            this.attach_markers(&mut recording, is_last);

            let Recording { threads, counts, labels, used_safepoints, failure, .. } = recording;
            let context = datum::from_ruby(ruby, context)?;
            let counter =
                |track: &Datum| Counter { pid, track: track.clone() }.later_by(-(started_at as i64));
            let meta = Meta {
                mode: this.mode,
                interval: this.interval,
                period: this.interval,
                pid,
                started_at,
                stopped_at: end,
                unix_started_at,
                lacks_times: false,
                caveats: failure
                    .iter()
                    .map(|cause| format!("the profile is incomplete: {cause}"))
                    .chain(labels.caveat())
                    .collect(),
                roots: datum::deserialize(ruby, context.get("roots").unwrap_or(&Datum::Nil))?,
                marker_schemas: context.list("schemas").to_vec(),
                counters: context.list("counters").iter().map(counter).collect(),
            };
            name_funcs(ruby, &this.stacks)?;
            let mut stacks = lock(&this.stacks);
            if is_last {
                stacks.release_handles();
            }
            let profile = core::Profile {
                meta,
                counts,
                stacks: stacks.table().clone(),
                threads,
                labels: labels.into(),
                whole: None,
            };
            Ok(Profile { profile: profile.into(), used_safepoints, failure })
        })
    }

    /// A marker for a thread that isn't in the profile goes to the first one.
    fn attach_markers(&self, recording: &mut Recording, is_last: bool) {
        let indexes = recording.indexes_by_object_id();
        for (object_id, marker) in if is_last { self.markers.take() } else { self.markers.borrow().clone() } {
            recording.threads[indexes.get(&object_id).copied().unwrap_or(0)].markers.push(marker);
        }
    }
}
