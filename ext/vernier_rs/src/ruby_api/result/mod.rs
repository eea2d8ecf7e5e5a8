//! `VernierRs::Result`: a finished profile, whose data stays in Rust.

mod files;
mod forks;
mod live;
mod reading;
mod reports;
mod thread;

use super::stack_table::StackTable;
use super::{datum, without_gvl};
use crate::heap::holders;
use crate::vm::contain;
use magnus::value::ReprValue;
use magnus::{
    Class, DataTypeFunctions, Error, Module, Object, RArray, RHash, RModule, Ruby, TryConvert,
    TypedData, Value, function, method, typed_data::Obj,
};
use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::sync::Arc;
use vernier_rs_core::analysis::{Filter, requests};
use vernier_rs_core::profile::{self as core, Annotations, Datum, Profile, Thread};
use vernier_rs_core::stack_table::{Generation, Interner};
use vernier_rs_core::{Nanos, query};

#[derive(Default, DataTypeFunctions, TypedData)]
#[magnus(class = "VernierRs::Result", free_immediately)]
pub struct RubyResult {
    /// Emptied when nobody will read it again, since Ruby may not free this object for minutes.
    profile: RefCell<Arc<Profile>>,
    /// Of the collector's stacks, so that an index from its table works in this one's.
    generation: Cell<Generation>,
    /// The bytes that the garbage collector has been told of.
    reported: Cell<isize>,
}

pub fn define(ruby: &Ruby, module: RModule, native: RModule) -> Result<(), Error> {
    let class = super::define_class::<RubyResult>(ruby, module, "Result")?;
    class.define_alloc_func::<RubyResult>();
    class.define_method("total_samples", method!(total_samples, 0))?;
    class.define_method("total_weights", method!(total_weights, 0))?;
    class.define_method("total_unique_samples", method!(total_unique_samples, 0))?;
    class.define_method("findings", method!(findings, 0))?;

    class.define_private_method("initialize_copy", method!(initialize_copy, 1))?;
    class.define_private_method("facts", method!(facts, 0))?;
    class.define_private_method("objects?", method!(has_objects, 0))?;
    class.define_private_method("new_stack_table", method!(new_stack_table, 0))?;
    class.define_private_method("thread_table", method!(thread_table, 0))?;
    class.define_private_method("thread_names", method!(thread_names, 0))?;
    class.define_private_method("class_totals", method!(class_totals, 0))?;
    class.define_private_method("breakdown", method!(breakdown, 1))?;
    class.define_private_method("gvl_holders", method!(gvl_holders, 0))?;
    class.define_private_method("wait_rows", method!(wait_rows, 0))?;
    class.define_private_method("request_rows", method!(request_rows, 0))?;
    class.define_private_method("heap_holders", method!(heap_holders, 0))?;
    class.define_private_method("memory_account", method!(memory_account, 0))?;
    class.define_private_method("shared_memory", method!(shared_memory, 0))?;

    native.define_singleton_method("heap_snapshot", function!(heap_snapshot, 4))?;
    native.define_singleton_method("merge", function!(merge, 2))?;
    native.define_singleton_method("filter", function!(filter, 2))?;
    native.define_singleton_method("between", function!(between, 3))?;
    native.define_singleton_method("clip", function!(clip, 4))?;
    native.define_singleton_method("one_request", function!(one_request, 2))?;
    native.define_singleton_method("without_others", function!(without_others, 2))?;
    native.define_singleton_method("release", function!(release, 1))?;
    files::define(class, native)?;
    forks::define(ruby, native)?;
    live::define(native)?;
    reading::define(ruby, native)?;
    reports::define(native)
}

/// Wraps it, and calls `Result#initialize` with `arguments`.
pub fn create(ruby: &Ruby, result: RubyResult, arguments: RArray) -> Result<Value, Error> {
    let result = ruby.obj_wrap(result);
    result.funcall::<_, _, Value>("initialize", (arguments,))?;
    Ok(result.as_value())
}

impl From<Profile> for RubyResult {
    fn from(profile: Profile) -> Self {
        Arc::new(profile).into()
    }
}

impl From<Arc<Profile>> for RubyResult {
    fn from(profile: Arc<Profile>) -> Self {
        Self {
            profile: profile.into(),
            ..Self::default()
        }
    }
}

impl RubyResult {
    /// Its memory counts towards the next collection, or a process that flushes would pile them up.
    pub fn recorded(ruby: &Ruby, profile: Profile, generation: Generation) -> Self {
        let bytes = profile.memory() as isize;
        ruby.gc_adjust_memory_usage(bytes);
        Self {
            reported: bytes.into(),
            generation: generation.into(),
            ..profile.into()
        }
    }

    fn profile(&self) -> Arc<Profile> {
        self.profile.borrow().clone()
    }

    /// Asks a question of the profile without the GVL.
    fn ask(
        &self,
        ruby: &Ruby,
        question: impl FnOnce(&Profile) -> Datum + Send,
    ) -> Result<Value, Error> {
        let profile = self.profile();
        datum::to_ruby(
            ruby,
            &without_gvl(ruby, || Ok::<_, Infallible>(question(&profile)))?,
        )
    }
}

/// The user's metadata and the collector's options, as they are now.
fn annotations(ruby: &Ruby, result: Obj<RubyResult>) -> Result<Annotations, Error> {
    let (metadata, options) = result.funcall("annotations", ())?;
    Ok(Annotations {
        metadata: datum::from_ruby(ruby, metadata)?,
        options: datum::from_ruby(ruby, options)?,
    })
}

/// A Result of a part of `whole`, with the same annotations and stack table.
fn derive(ruby: &Ruby, whole: Obj<RubyResult>, part: Profile) -> Result<Value, Error> {
    create(ruby, part.into(), whole.funcall("arguments_for_part", ())?)
}

fn initialize_copy(this: &RubyResult, other: &RubyResult) {
    this.profile.replace(other.profile());
    this.generation.set(other.generation.get());
}

fn release(ruby: &Ruby, this: &RubyResult) {
    this.profile.take();
    ruby.gc_adjust_memory_usage(-this.reported.take());
}

fn profiles_of(results: RArray) -> Result<Vec<Arc<Profile>>, Error> {
    let profile_of = |result| Ok(<&RubyResult>::try_convert(result)?.profile());
    results.into_iter().map(profile_of).collect()
}

fn merge(ruby: &Ruby, results: RArray, arguments: RArray) -> Result<Value, Error> {
    let profiles = profiles_of(results)?;
    let merged = without_gvl(ruby, || {
        core::merge(&Vec::from_iter(profiles.iter().map(Arc::as_ref)))
    })?;
    create(ruby, merged.into(), arguments)
}

fn filter(ruby: &Ruby, whole: Obj<RubyResult>, filter: Value) -> Result<Value, Error> {
    let (profile, filter): (_, Filter) = (whole.profile(), datum::parse(ruby, filter)?);
    let part = without_gvl(ruby, || {
        filter.check(&profile).map(|()| filter.apply(&profile))
    })?;
    derive(ruby, whole, part)
}

/// The times are counted from the Unix epoch.
fn between(
    ruby: &Ruby,
    whole: Obj<RubyResult>,
    from: Option<Nanos>,
    to: Option<Nanos>,
) -> Result<Value, Error> {
    let profile = whole.profile();
    derive(
        ruby,
        whole,
        without_gvl(ruby, || profile.between(from, to))?,
    )
}

fn clip(
    ruby: &Ruby,
    whole: Obj<RubyResult>,
    from: Nanos,
    until: Nanos,
    keeps_objects: bool,
) -> Result<Value, Error> {
    let profile = whole.profile();
    let mut part = without_gvl(ruby, || Ok::<_, Infallible>(profile.stretch(from..until)))?;
    if !keeps_objects {
        part.meta.has_bursts = false;
        (part.threads.iter_mut()).for_each(|thread| thread.allocations = Vec::new());
    }
    derive(ruby, whole, part)
}

fn one_request(ruby: &Ruby, whole: Obj<RubyResult>, id: Value) -> Result<Value, Error> {
    let (profile, id) = (whole.profile(), datum::describe(ruby, id)?);
    derive(
        ruby,
        whole,
        without_gvl(ruby, || requests::one_request(&profile, &id))?,
    )
}

fn without_others(ruby: &Ruby, whole: Obj<RubyResult>, ownership: Value) -> Result<Value, Error> {
    let (profile, ownership) = (whole.profile(), datum::parse(ruby, ownership)?);
    let part = without_gvl(ruby, || {
        Ok::<_, Infallible>(requests::without_others(&profile, ownership))
    })?;
    derive(ruby, whole, part)
}

fn findings(ruby: &Ruby, this: &RubyResult) -> Result<Value, Error> {
    this.ask(ruby, query::findings)
}

fn request_rows(ruby: &Ruby, this: &RubyResult) -> Result<Value, Error> {
    this.ask(ruby, query::requests)
}

fn total_samples(this: &RubyResult) -> usize {
    this.profile().samples().count()
}

fn total_weights(this: &RubyResult) -> u64 {
    this.profile().samples().map(|sample| sample.weight).sum()
}

fn total_unique_samples(ruby: &Ruby, this: &RubyResult) -> Result<usize, Error> {
    contain(ruby, || Ok(query::unique_stacks(&this.profile())))
}

fn has_objects(this: &RubyResult) -> bool {
    this.profile().has_objects()
}

fn facts(ruby: &Ruby, this: &RubyResult) -> Result<Value, Error> {
    datum::to_ruby(ruby, &query::facts(&this.profile()))
}

fn new_stack_table(this: &RubyResult) -> StackTable {
    StackTable::new(
        Interner::from(this.profile().stacks.clone()),
        this.generation.get(),
    )
}

fn thread_table(ruby: &Ruby, this: &RubyResult) -> Result<RHash, Error> {
    let entry = |thread: &Thread| {
        Ok::<_, Error>((thread.identity.object_id, thread::to_ruby(ruby, thread)?))
    };
    contain(ruby, || {
        ruby.hash_try_from_iter(this.profile().threads.iter().map(entry))
    })
}

/// Each thread's object id and name.
fn thread_names(ruby: &Ruby, this: &RubyResult) -> RArray {
    let profile = this.profile();
    let identities = profile.threads.iter().map(|thread| &thread.identity);
    ruby.ary_from_iter(identities.map(|identity| (identity.object_id, &*identity.name)))
}

fn class_totals(ruby: &Ruby, this: &RubyResult) -> Result<Value, Error> {
    this.ask(ruby, query::class_totals)
}

fn breakdown(ruby: &Ruby, this: &RubyResult, thread_ids: Option<Vec<u64>>) -> Result<Value, Error> {
    let sums = contain(ruby, || {
        Ok(query::time_breakdown(&this.profile(), thread_ids))
    })?;
    datum::to_ruby(ruby, &sums)
}

fn gvl_holders(ruby: &Ruby, this: &RubyResult) -> Result<Value, Error> {
    this.ask(ruby, query::gvl_holders)
}

fn wait_rows(ruby: &Ruby, this: &RubyResult) -> Result<Value, Error> {
    this.ask(ruby, query::waits)
}

fn heap_snapshot(
    ruby: &Ruby,
    roots: Value,
    threads: RArray,
    patience: Nanos,
    arguments: RArray,
) -> Result<Value, Error> {
    let roots = datum::parse(ruby, roots)?;
    let profile = contain(ruby, || holders::snapshot(ruby, roots, threads, patience))?;
    create(ruby, profile.into(), arguments)
}

fn heap_holders(ruby: &Ruby, this: &RubyResult) -> Result<Value, Error> {
    this.ask(ruby, query::heap_holders)
}

fn shared_memory(ruby: &Ruby, this: &RubyResult) -> Result<Value, Error> {
    datum::to_ruby(ruby, &query::sharing(&this.profile()))
}

fn memory_account(ruby: &Ruby, this: &RubyResult) -> Result<Value, Error> {
    datum::to_ruby(ruby, &query::memory_account(&this.profile()))
}
