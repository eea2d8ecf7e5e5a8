//! `VernierRs::Native::Profile`: what a `Result` reads and writes.

mod explanations;
mod files;
mod periods;
mod reports;
mod thread;

use super::stack_table::StackTable;
use super::{datum, error, rescuing_panics};
use crate::vm::nogvl;
use magnus::{
    Error, Module, Object, RArray, RHash, RModule, Ruby, TryConvert, Value, function, method,
};
use rustc_hash::FxHashSet;
use std::fmt::Display;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use vernier_rs_core::analysis::{self, ClassTotal, Filter, Selection};
use vernier_rs_core::panic::lock;
use vernier_rs_core::profile::{self as core, Datum, Thread};
use vernier_rs_core::report::printable;
use vernier_rs_core::stack_table::Interner;

#[magnus::wrap(class = "VernierRs::Native::Profile", free_immediately)]
pub struct Profile {
    /// Emptied when nobody will read it again: Ruby may not free this object for minutes.
    profile: Mutex<Arc<core::Profile>>,
    /// The bytes that the garbage collector has been told of.
    reported: AtomicIsize,
    used_safepoints: bool,
    failure: Option<String>,
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = super::define_wrapper::<Profile>(ruby, native, "Profile")?;
    class.define_singleton_method("merge", function!(Profile::merge, 1))?;
    class.define_method("filter", method!(Profile::filter, 1))?;
    class.define_method("release", method!(Profile::release, 0))?;
    class.define_method("facts", method!(Profile::facts, 0))?;
    class.define_method("threads", method!(Profile::threads, 0))?;
    class.define_method("stack_table", method!(Profile::stack_table, 0))?;
    class.define_method(
        "objects?",
        method!(|this: &Profile| this.get().has_objects(), 0),
    )?;
    class.define_method(
        "total_samples",
        method!(|this: &Profile| this.get().samples().count(), 0),
    )?;
    class.define_method("total_weights", method!(Profile::total_weights, 0))?;
    class.define_method(
        "total_unique_samples",
        method!(Profile::total_unique_samples, 0),
    )?;
    class.define_method("by_class", method!(Profile::by_class, 0))?;
    explanations::define(class)?;
    files::define(class)?;
    periods::define(class)?;
    reports::define(class)
}

impl From<core::Profile> for Profile {
    fn from(profile: core::Profile) -> Self {
        Self {
            profile: Arc::new(profile).into(),
            reported: 0.into(),
            used_safepoints: false,
            failure: None,
        }
    }
}

/// Runs `work` while other threads go on. Its error becomes a `VernierRs::Error` of one line.
fn without_gvl<T: Send, E: Display + Send>(
    ruby: &Ruby,
    work: impl FnOnce() -> Result<T, E> + Send,
) -> Result<T, Error> {
    rescuing_panics(ruby, || {
        nogvl::run(ruby, work)?
            .map_err(|cause| error(ruby, printable(&cause.to_string()).into_owned()))
    })
}

impl Profile {
    /// Its memory counts towards the next collection, or a process that flushes would pile profiles up.
    pub fn recorded(
        ruby: &Ruby,
        profile: core::Profile,
        used_safepoints: bool,
        failure: Option<String>,
    ) -> Self {
        let bytes = profile.memory() as isize;
        ruby.gc_adjust_memory_usage(bytes);
        Self {
            reported: bytes.into(),
            used_safepoints,
            failure,
            ..profile.into()
        }
    }

    fn release(ruby: &Ruby, this: &Self) {
        *lock(&this.profile) = Arc::default();
        ruby.gc_adjust_memory_usage(-this.reported.swap(0, Relaxed));
    }

    /// Call with the GVL, so that no fork finds the lock held.
    fn get(&self) -> Arc<core::Profile> {
        lock(&self.profile).clone()
    }

    fn merge(ruby: &Ruby, list: RArray) -> Result<Self, Error> {
        let shared = |each: Value| Ok(<&Self>::try_convert(each)?.get());
        let profiles: Vec<_> = list.into_iter().map(shared).collect::<Result<_, Error>>()?;
        without_gvl(ruby, || {
            core::merge(&Vec::from_iter(profiles.iter().map(|each| &**each)))
        })
        .map(Self::from)
    }

    fn filter(ruby: &Ruby, this: &Self, filter: Value) -> Result<Self, Error> {
        let (profile, filter): (_, Filter) = (this.get(), datum::parse(ruby, filter)?);
        without_gvl(ruby, || {
            filter.check(&profile).map(|()| filter.apply(&profile))
        })
        .map(Self::from)
    }

    fn stack_table(&self) -> StackTable {
        Interner::from(self.get().stacks.clone()).into()
    }

    fn total_weights(&self) -> u64 {
        self.get().samples().map(|sample| sample.weight).sum()
    }

    fn total_unique_samples(&self) -> usize {
        self.get()
            .samples()
            .map(|sample| sample.stack)
            .collect::<FxHashSet<_>>()
            .len()
    }

    fn facts(ruby: &Ruby, this: &Self) -> Result<Value, Error> {
        let core::Profile {
            meta,
            counts,
            threads,
            ..
        } = &*this.get();
        let microseconds = match meta.interval {
            _ if !meta.mode.is_timed() => Datum::Nil,
            interval if interval.is_multiple_of(1000) => (interval / 1000).into(),
            interval => Datum::Float(interval as f64 / 1e3),
        };
        let facts = Datum::fields([
            ("mode", Datum::symbol(meta.mode.name())),
            ("interval", microseconds),
            ("pid", u64::from(meta.pid).into()),
            ("started_at", meta.started_at.into()),
            ("unix_started_at", meta.unix_started_at.into()),
            ("duration", meta.duration().into()),
            ("thread_count", (threads.len() as u64).into()),
            (
                "scale",
                Datum::Float(threads.first().map_or(1.0, |thread| thread.scale)),
            ),
            ("collected_samples", counts.collected.into()),
            ("dropped_samples", counts.dropped_by_name()),
            ("used_safepoints", Datum::Bool(this.used_safepoints)),
            (
                "failure",
                this.failure.clone().map_or(Datum::Nil, Datum::from),
            ),
        ]);
        datum::to_ruby(ruby, &facts)
    }

    fn threads(ruby: &Ruby, this: &Self) -> Result<RHash, Error> {
        let entry = |thread: &Thread| {
            Ok::<_, Error>((thread.identity.object_id, thread::to_ruby(ruby, thread)?))
        };
        rescuing_panics(ruby, || {
            ruby.hash_try_from_iter(this.get().threads.iter().map(entry))
        })
    }

    fn by_class(ruby: &Ruby, this: &Self) -> Result<Value, Error> {
        let profile = this.get();
        let classes = without_gvl(ruby, || {
            let objects = Selection::objects(&profile, &Filter::default());
            let whole = |estimate: f64| Datum::from(estimate.round() as u64);
            let entry = |ClassTotal { name, tally, .. }| {
                let bytes = if objects.unit == analysis::Unit::Bytes {
                    tally.amount
                } else {
                    0.0
                };
                (
                    name.to_owned().into(),
                    Datum::fields([("objects", whole(tally.objects)), ("bytes", whole(bytes))]),
                )
            };
            Ok::<_, String>(Datum::Map(
                analysis::by_class(&objects)
                    .into_iter()
                    .map(entry)
                    .collect(),
            ))
        })?;
        datum::to_ruby(ruby, &classes)
    }
}
