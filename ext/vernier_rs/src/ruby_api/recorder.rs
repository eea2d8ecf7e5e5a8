//! `VernierRs::Native::Recorder`: one run of a `Collector`, which calls it in the right order.

use super::profile::Profile;
use super::stack_table::{StackTable, intern_current, name_funcs};
use super::{datum, rescuing_panics};
use crate::sampler::{self, Recording, SessionId, Settings, SharedStacks};
use crate::vm::thread::RubyThread;
use magnus::rb_sys::AsRawValue;
use magnus::{Class, Error, Module, Object, RHash, RModule, Ruby, Value, function, method};
use rustc_hash::FxHashMap;
use std::cell::{Cell, RefCell};
use vernier_rs_core::panic::lock;
use vernier_rs_core::profile::{self as core, Datum, Detail, Identity, Marker, Meta, Mode, Phase, Roots};
use vernier_rs_core::profile::{Sample, State, Thread, UserMarker};
use vernier_rs_core::stack_table::StackId;
use vernier_rs_core::{Nanos, os};

#[magnus::wrap(class = "VernierRs::Native::Recorder", free_immediately)]
struct Recorder {
    mode: Mode,
    settings: Settings,
    stacks: SharedStacks,
    session: Cell<Option<SessionId>>,
    started_at: Cell<Nanos>,
    unix_started_at: Cell<Nanos>,
    stopped_at: Cell<Nanos>,
    /// In custom mode.
    samples: RefCell<Vec<Sample>>,
    /// The user's, each with its thread's object id.
    markers: RefCell<Vec<(u64, Marker)>>,
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Recorder", ruby.class_object())?;
    class.undef_default_alloc_func();
    class.define_singleton_method("new", function!(Recorder::new, 4))?;
    class.define_method("start", method!(Recorder::start, 0))?;
    class.define_method("adopt", method!(Recorder::adopt, 2))?;
    class.define_method("disown", method!(Recorder::disown, 1))?;
    class.define_method("sample", method!(Recorder::sample, 0))?;
    class.define_method("add_marker", method!(Recorder::add_marker, 6))?;
    class.define_method("stop", method!(Recorder::stop, 0))?;
    class.define_method("finish", method!(Recorder::finish, 3))
}

impl Recorder {
    fn new(table: &StackTable, is_custom: bool, microseconds: u64, allows_signals: bool) -> Self {
        Self {
            mode: if is_custom { Mode::Custom } else { Mode::Wall },
            settings: Settings { interval: microseconds.max(1).saturating_mul(1000), allows_signals },
            stacks: table.stacks.clone(),
            session: Cell::default(),
            started_at: Cell::default(),
            unix_started_at: Cell::default(),
            stopped_at: Cell::default(),
            samples: RefCell::default(),
            markers: RefCell::default(),
        }
    }

    fn start(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        rescuing_panics(ruby, || {
            this.started_at.set(os::now());
            if this.mode == Mode::Wall {
                let (session, started_at) = sampler::start(ruby, this.settings, this.stacks.clone())?;
                this.session.set(Some(session));
                this.started_at.set(started_at);
            }
            this.unix_started_at.set(os::unix_time() - (os::now() - this.started_at.get()));
            Ok(())
        })
    }

    fn adopt(ruby: &Ruby, _this: &Self, thread: magnus::Thread, runnable: bool) {
        // SAFETY: it comes from `Thread.list`, and is on this stack until the registry pins it.
        sampler::adopt(ruby, unsafe { RubyThread::from_raw(thread.as_raw()) }, runnable);
    }

    fn disown(ruby: &Ruby, _this: &Self, thread: magnus::Thread) {
        // SAFETY: it comes from `Thread.list`, and is on this stack.
        sampler::disown(ruby, unsafe { RubyThread::from_raw(thread.as_raw()) });
    }

    /// The stack leaves out this method and `Collector#sample`.
    fn sample(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        rescuing_panics(ruby, || {
            let stack = intern_current(ruby, &this.stacks, 2);
            this.samples.borrow_mut().push(Sample {
                time: os::now(),
                weight: 1,
                stack,
                state: State::Running,
            });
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

    /// Ends the sampling, at once and whatever happens next.
    fn stop(ruby: &Ruby, this: &Self) -> Result<(), Error> {
        rescuing_panics(ruby, || {
            this.stopped_at
                .set(this.session.get().map_or_else(os::now, |session| sampler::stop(ruby, session)));
            Ok(())
        })
    }

    fn finish(
        ruby: &Ruby,
        this: &Self,
        roots: RHash,
        schemas: Value,
        counters: Value,
    ) -> Result<Profile, Error> {
        rescuing_panics(ruby, || {
            let list = |value| match datum::from_ruby(ruby, value)? {
                Datum::List(items) => Ok::<_, Error>(items),
                _ => Ok(Vec::new()),
            };
            let meta = Meta {
                mode: this.mode,
                interval: this.settings.interval,
                pid: std::process::id(),
                started_at: this.started_at.get(),
                stopped_at: this.stopped_at.get(),
                unix_started_at: this.unix_started_at.get(),
                roots: read_roots(&datum::from_ruby(ruby, magnus::value::ReprValue::as_value(roots))?),
                marker_schemas: list(schemas)?,
                counters: list(counters)?,
            };
            let sampled = this.session.get().map(|session| sampler::finish(ruby, session)).transpose()?;
            let mut recording = sampled.flatten().unwrap_or_else(|| this.own_recording());
            this.attach_markers(&mut recording.threads);

            name_funcs(ruby, &this.stacks)?;
            let mut stacks = lock(&this.stacks);
            stacks.release_handles();
            let Recording { threads, counts, used_safepoints, failure } = recording;
            let profile = core::Profile { meta, counts, stacks: stacks.table().clone(), threads };
            Ok(Profile { profile, used_safepoints, failure })
        })
    }

    /// One made-up thread: with custom mode's samples, or empty if a fork left the sampler behind.
    fn own_recording(&self) -> Recording {
        let name = if self.mode == Mode::Custom { "custom" } else { "not recorded after fork" };
        let thread = Thread {
            identity: Identity { object_id: 0, name: name.into(), is_main: true },
            is_start: true,
            started_at: self.started_at.get(),
            samples: self.samples.take(),
            ..Thread::default()
        };
        let mut recording = Recording::default();
        recording.counts.collected = thread.samples.len() as u64;
        recording.threads.push(thread);
        recording
    }

    /// A marker for a thread that isn't in the profile goes to the first one.
    fn attach_markers(&self, threads: &mut [Thread]) {
        let indexes: FxHashMap<_, _> =
            threads.iter().enumerate().map(|(index, thread)| (thread.identity.object_id, index)).collect();
        for (object_id, marker) in self.markers.take() {
            if let Some(thread) = threads.get_mut(indexes.get(&object_id).copied().unwrap_or(0)) {
                thread.markers.push(marker);
            }
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.session.get().into_iter().for_each(sampler::abandon);
    }
}

fn read_roots(roots: &Datum) -> Roots {
    let text = |value: &Datum| value.as_str().map(str::to_owned);
    let field = |key| roots.get(key).and_then(text);
    Roots {
        app: field("app"),
        gems: match roots.get("gems") {
            Some(Datum::List(folders)) => folders.iter().filter_map(text).collect(),
            _ => Vec::new(),
        },
        stdlib: field("stdlib").unwrap_or_default(),
        ruby_version: field("ruby_version").unwrap_or_default(),
    }
}
