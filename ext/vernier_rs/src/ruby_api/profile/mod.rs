//! `VernierRs::Native::Profile`: what a `Result` reads and writes.

mod explanations;
mod files;
mod reports;
mod thread;

use super::stack_table::StackTable;
use super::{datum, error, rescuing_panics};
use crate::vm::nogvl;
use magnus::{Error, Module, Object, RArray, RHash, RModule, Ruby, TryConvert, Value, function, method};
use rustc_hash::FxHashSet;
use std::fmt::Display;
use std::sync::{Arc, Mutex};
use vernier_rs_core::analysis::{self, ClassTotal, Filter, Selection};
use vernier_rs_core::profile::{self as core, Datum, Thread};
use vernier_rs_core::report::printable;

#[magnus::wrap(class = "VernierRs::Native::Profile", free_immediately)]
pub struct Profile {
    pub profile: Arc<core::Profile>,
    pub used_safepoints: bool,
    pub failure: Option<String>,
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = super::define_wrapper::<Profile>(ruby, native, "Profile")?;
    class.define_singleton_method("merge", function!(Profile::merge, 1))?;
    class.define_method("filter", method!(Profile::filter, 1))?;
    class.define_method("facts", method!(Profile::facts, 0))?;
    class.define_method("threads", method!(Profile::threads, 0))?;
    class.define_method("stack_table", method!(Profile::stack_table, 0))?;
    class.define_method("objects?", method!(|this: &Profile| this.profile.has_objects(), 0))?;
    class.define_method("total_samples", method!(|this: &Profile| this.profile.samples().count(), 0))?;
    class.define_method("total_weights", method!(Profile::total_weights, 0))?;
    class.define_method("total_unique_samples", method!(Profile::total_unique_samples, 0))?;
    class.define_method("by_class", method!(Profile::by_class, 0))?;
    explanations::define(class)?;
    files::define(class)?;
    reports::define(class)
}

impl From<core::Profile> for Profile {
    fn from(profile: core::Profile) -> Self {
        Self { profile: profile.into(), used_safepoints: false, failure: None }
    }
}

/// Runs `work` while other threads go on. Its error becomes a `VernierRs::Error` of one line.
fn without_gvl<T: Send, E: Display + Send>(
    ruby: &Ruby,
    work: impl FnOnce() -> Result<T, E> + Send,
) -> Result<T, Error> {
    rescuing_panics(ruby, || {
        nogvl::run(ruby, work)?.map_err(|cause| error(ruby, printable(&cause.to_string()).into_owned()))
    })
}

impl Profile {
    fn merge(ruby: &Ruby, list: RArray) -> Result<Self, Error> {
        let shared = |each: Value| Ok(<&Self>::try_convert(each)?.profile.clone());
        let profiles: Vec<_> = list.into_iter().map(shared).collect::<Result<_, Error>>()?;
        without_gvl(ruby, || core::merge(&Vec::from_iter(profiles.iter().map(|each| &**each))))
            .map(Self::from)
    }

    fn filter(ruby: &Ruby, this: &Self, filter: Value) -> Result<Self, Error> {
        let filter: Filter = datum::parse(ruby, filter)?;
        without_gvl(ruby, || filter.check(&this.profile).map(|()| filter.apply(&this.profile)))
            .map(Self::from)
    }

    fn stack_table(&self) -> StackTable {
        StackTable { stacks: Arc::new(Mutex::new(self.profile.stacks.clone().into())) }
    }

    fn total_weights(&self) -> u64 {
        self.profile.samples().map(|sample| sample.weight).sum()
    }

    fn total_unique_samples(&self) -> usize {
        self.profile.samples().map(|sample| sample.stack).collect::<FxHashSet<_>>().len()
    }

    fn facts(ruby: &Ruby, this: &Self) -> Result<Value, Error> {
        let core::Profile { meta, counts, threads, .. } = &*this.profile;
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
            ("scale", Datum::Float(threads.first().map_or(1.0, |thread| thread.scale))),
            ("collected_samples", counts.collected.into()),
            ("dropped_samples", counts.dropped_by_name()),
            ("used_safepoints", Datum::Bool(this.used_safepoints)),
            ("failure", this.failure.clone().map_or(Datum::Nil, Datum::from)),
        ]);
        datum::to_ruby(ruby, &facts)
    }

    fn threads(ruby: &Ruby, this: &Self) -> Result<RHash, Error> {
        let entry =
            |thread: &Thread| Ok::<_, Error>((thread.identity.object_id, thread::to_ruby(ruby, thread)?));
        rescuing_panics(ruby, || ruby.hash_try_from_iter(this.profile.threads.iter().map(entry)))
    }

    fn by_class(ruby: &Ruby, this: &Self) -> Result<Value, Error> {
        let classes = without_gvl(ruby, || {
            let objects = Selection::objects(&this.profile, &Filter::default());
            let whole = |estimate: f64| Datum::from(estimate.round() as u64);
            let entry = |ClassTotal { name, tally, .. }| {
                let bytes = if objects.unit == analysis::Unit::Bytes { tally.amount } else { 0.0 };
                (
                    name.to_owned().into(),
                    Datum::fields([("objects", whole(tally.objects)), ("bytes", whole(bytes))]),
                )
            };
            Ok::<_, String>(Datum::Map(analysis::by_class(&objects).into_iter().map(entry).collect()))
        })?;
        datum::to_ruby(ruby, &classes)
    }
}
