//! `VernierRs::Collector`. Its Ruby half checks options, runs hooks and writes the result.

use super::datum;
use super::result::{self, RubyResult};
use super::stack_table::StackTable;
use crate::recorder::{Context, Notification, Outcome, Recorder};
use crate::vm::thread::RubyThread;
use crate::vm::{contain, error};
use magnus::rb_sys::AsRawValue;
use magnus::typed_data::Obj;
use magnus::value::Opaque;
use magnus::{
    Class, DataTypeFunctions, Error, Module, Object, RArray, RHash, RModule, Ruby, StaticSymbol,
    Thread, TypedData, Value, function, gc::Marker, method,
};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use vernier_rs_core::Nanos;
use vernier_rs_core::profile::{Datum, Phase, UserMarker};
use vernier_rs_core::record::CollectorState;
use vernier_rs_core::stack_table::Generation;

#[derive(Default, TypedData)]
#[magnus(class = "VernierRs::Collector", mark, free_immediately)]
struct Collector {
    /// The present run. A restart replaces it, perhaps in a trap while a method still uses the
    /// last.
    run: RefCell<Option<Run>>,
    /// What `stop` returned.
    result: Cell<Option<Opaque<Value>>>,
}

#[derive(Clone)]
struct Run {
    recorder: Rc<Recorder>,
    table: Opaque<Obj<StackTable>>,
}

// SAFETY: a collector can't be shared between Ractors, so its `Rc` is used only under one GVL, or
// by the garbage collector while no Ruby thread runs.
unsafe impl Send for Collector {}

impl DataTypeFunctions for Collector {
    fn mark(&self, marker: &Marker) {
        let run = self.run.borrow().clone();
        if let Some(Run { recorder, table }) = run {
            marker.mark(table);
            recorder.mark(marker);
        }
        self.result
            .get()
            .into_iter()
            .for_each(|result| marker.mark(result));
    }
}

pub fn define(ruby: &Ruby, module: RModule, native: RModule) -> Result<(), Error> {
    let class = super::define_class::<Collector>(ruby, module, "Collector")?;
    class.define_alloc_func::<Collector>();
    class.define_method("state", method!(Collector::state, 0))?;
    class.define_method("stack_table", method!(Collector::stack_table, 0))?;
    class.define_method("sample", method!(Collector::sample, 0))?;

    class.define_private_method("initialize_copy", method!(Collector::initialize_copy, 1))?;
    class.define_private_method("configure_recording", method!(Collector::configure, 1))?;
    class.define_private_method("start_recording", method!(Collector::start, 0))?;
    class.define_private_method("pause_recording", method!(Collector::pause, 0))?;
    class.define_private_method("resume_recording", method!(Collector::resume, 0))?;
    class.define_private_method("revive_recording", method!(Collector::revive, 0))?;
    class.define_private_method("stop_recording", method!(Collector::stop, 0))?;
    class.define_private_method("advance_window", method!(Collector::advance_window, 0))?;
    class.define_private_method("read_recording", method!(Collector::read, 2))?;
    class.define_private_method("takes_markers?", method!(Collector::takes_markers, 0))?;
    class.define_private_method("includes?", method!(Collector::includes, 1))?;
    class.define_private_method("store_marker", method!(Collector::store_marker, 6))?;

    native.define_singleton_method("include_thread", function!(Collector::include, 2))?;
    native.define_singleton_method(
        "add_notification",
        function!(Collector::add_notification, 7),
    )?;
    native.define_singleton_method("last_result", function!(Collector::last_result, 1))?;
    native.define_singleton_method("counters_start", function!(Collector::counters_start, 1))
}

impl Collector {
    /// Begins a new run. Its stack indexes must not be mistaken for those of the run before.
    fn configure(ruby: &Ruby, this: &Self, options: Value) -> Result<(), Error> {
        let config = datum::parse(ruby, options)?;
        let is_restart = this.run.borrow().is_some();
        let generation = if is_restart {
            Generation::next()
        } else {
            Generation::default()
        };
        let table = ruby.obj_wrap(StackTable::new(Default::default(), generation));
        let recorder = Rc::new(Recorder::new(config, table.table().clone()));
        this.run.replace(Some(Run {
            recorder,
            table: table.into(),
        }));
        this.result.set(None);
        Ok(())
    }

    /// A copy is another name for the same run.
    fn initialize_copy(&self, other: &Self) {
        let run = other.run.borrow().clone();
        self.run.replace(run);
        self.result.set(other.result.get());
    }

    fn run(&self, ruby: &Ruby) -> Result<Run, Error> {
        let run = self.run.borrow().clone();
        run.ok_or_else(|| error(ruby, "this collector wasn't made by Collector.new"))
    }

    fn with<T>(
        &self,
        ruby: &Ruby,
        work: impl FnOnce(&Recorder) -> Result<T, Error>,
    ) -> Result<T, Error> {
        contain(ruby, || work(&self.run(ruby)?.recorder))
    }

    fn state(ruby: &Ruby, this: &Self) -> StaticSymbol {
        let state = this.run.borrow().as_ref().map(|run| run.recorder.state());
        ruby.sym_new(state.unwrap_or(CollectorState::New).name())
    }

    fn stack_table(ruby: &Ruby, this: &Self) -> Result<Obj<StackTable>, Error> {
        Ok(ruby.get_inner(this.run(ruby)?.table))
    }

    fn sample(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.with(ruby, |recorder| recorder.sample(ruby))
    }

    fn start(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.with(ruby, |recorder| recorder.start(ruby))
    }

    fn pause(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.with(ruby, |recorder| recorder.pause(ruby))
    }

    fn resume(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.with(ruby, |recorder| recorder.resume(ruby))
    }

    fn revive(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        this.with(ruby, |recorder| recorder.revive(ruby))
    }

    /// Yields for the teardown, and returns the state that the collector was in.
    fn stop(ruby: &Ruby, this: &Self) -> Result<StaticSymbol, Error> {
        let teardown = || ruby.yield_value::<_, Value>(()).map(drop);
        let before = this.with(ruby, |recorder| recorder.stop(ruby, teardown))?;
        Ok(ruby.sym_new(before.name()))
    }

    /// Yields for the context.
    fn advance_window(ruby: &Ruby, this: &Self) -> Result<Option<String>, Error> {
        this.with(ruby, |recorder| {
            recorder.advance_window(ruby, || context(ruby))
        })
    }

    /// Yields for the context. `kind` is `:snapshot`, `:flush` or `:last`, and `arguments` are for
    /// `Result#initialize`. Returns the Result, and notes on how it was recorded.
    fn read(
        ruby: &Ruby,
        this: &Self,
        kind: StaticSymbol,
        arguments: RArray,
    ) -> Result<(Value, Value), Error> {
        let (kind, table) = (kind.name()?, Self::stack_table(ruby, this)?);
        let Outcome {
            reading,
            generation,
        } = this.with(ruby, |recorder| match kind {
            "snapshot" => recorder.snapshot(ruby, || context(ruby)),
            "flush" => recorder.flush(ruby, || context(ruby)),
            _ => recorder.read_last(ruby, || context(ruby)),
        })?;
        let scale = reading
            .profile
            .threads
            .first()
            .map_or(1.0, |thread| thread.scale);
        let notes = Datum::fields([
            ("failure", reading.failure.map_or(Datum::Nil, Datum::from)),
            ("used_safepoints", Datum::Bool(reading.used_safepoints)),
            ("scale", Datum::Float(scale)),
        ]);
        // The last result has the collector's own table, as Vernier's does.
        if kind == "last" && generation.is_some() {
            arguments.push(table)?;
        }
        let recorded = RubyResult::recorded(ruby, reading.profile, generation.unwrap_or_default());
        let result = result::create(ruby, recorded, arguments)?;
        if kind == "last" {
            this.result.set(Some(result.into()));
        }
        Ok((result, datum::to_ruby(ruby, &notes)?))
    }

    fn last_result(ruby: &Ruby, this: &Self) -> Option<Value> {
        this.result.get().map(|result| ruby.get_inner(result))
    }

    fn counters_start(ruby: &Ruby, this: &Self) -> Result<Option<Nanos>, Error> {
        this.with(ruby, |recorder| Ok(recorder.counters_start()))
    }

    fn takes_markers(ruby: &Ruby, this: &Self) -> Result<bool, Error> {
        this.with(ruby, |recorder| Ok(recorder.takes_markers()))
    }

    fn includes(ruby: &Ruby, this: &Self, thread: Thread) -> Result<bool, Error> {
        // SAFETY: the thread is an argument, so the stack pins it.
        let thread = unsafe { RubyThread::from_raw(thread.as_raw()) };
        this.with(ruby, |recorder| Ok(recorder.includes(thread)))
    }

    fn include(ruby: &Ruby, this: &Self, thread: Thread) -> Result<(), Error> {
        // SAFETY: the stack pins the thread, and the collector does from here on.
        let thread = unsafe { RubyThread::from_raw(thread.as_raw()) };
        this.with(ruby, |recorder| {
            recorder.include(thread);
            Ok(())
        })
    }

    /// The times are in seconds.
    #[expect(
        clippy::too_many_arguments,
        reason = "they are a notification's fields"
    )]
    fn add_notification(
        ruby: &Ruby,
        this: &Self,
        track: Option<Value>,
        name: Value,
        start: f64,
        end: f64,
        fields: RArray,
        payload: Value,
    ) -> Result<(), Error> {
        let [start, end] = [start, end]
            .map(|time| (time * 1e9).round() as i64)
            .map(|time| time.max(0) as Nanos);
        let event = Notification {
            track,
            name,
            start,
            end,
            fields,
            payload: RHash::from_value(payload),
        };
        this.with(ruby, |recorder| {
            recorder.add_notification(ruby, &event, datum::from_ruby)
        })
    }

    #[expect(clippy::too_many_arguments, reason = "they are a marker's fields")]
    fn store_marker(
        ruby: &Ruby,
        this: &Self,
        thread: u64,
        name: Value,
        start: Nanos,
        end: Option<Nanos>,
        phase: usize,
        data: Value,
    ) -> Result<(), Error> {
        this.with(ruby, |recorder| {
            let marker = UserMarker {
                name: datum::describe(ruby, name)?,
                phase: Phase::ALL[phase],
                data: datum::from_ruby(ruby, data)?,
            };
            recorder.add_marker(thread, start, end, marker);
            Ok(())
        })
    }
}

/// From the block, which gives a Hash of `roots`, `vm`, `schemas` and `counters`.
fn context(ruby: &Ruby) -> Result<Context, Error> {
    let hash = datum::from_ruby(ruby, ruby.yield_value(())?)?;
    Ok(Context {
        roots: datum::deserialize(ruby, hash.get("roots").unwrap_or(&Datum::Nil))?,
        vm: datum::deserialize(ruby, hash.get("vm").unwrap_or(&Datum::Nil))?,
        marker_schemas: hash.list("schemas").to_vec(),
        counters: hash.list("counters").to_vec(),
    })
}
