//! `Native::Query`: the files of one command, and the part of them that it wants.

use super::files::to_path;
use super::{RubyResult, create};
use crate::ruby_api::{datum, define_class, without_gvl};
use magnus::value::ReprValue;
use magnus::{
    DataTypeFunctions, Error, Module, Object, RArray, RModule, Ruby, TypedData, Value, function,
    method,
};
use vernier_rs_core::query::{Progress, Query};

#[derive(DataTypeFunctions, TypedData)]
#[magnus(class = "VernierRs::Native::Query", free_immediately)]
struct RubyQuery {
    query: Query,
    progress: Progress,
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = define_class::<RubyQuery>(ruby, native, "Query")?;
    class.define_singleton_method("new", function!(new, 2))?;
    class.define_method("run", method!(run, 0))?;
    class.define_method("step", method!(|it: &RubyQuery| it.progress.step(), 0))?;
    class.define_method("notes", method!(|it: &RubyQuery| it.progress.notes(), 0))
}

fn new(ruby: &Ruby, paths: RArray, settings: Value) -> Result<RubyQuery, Error> {
    let mut query: Query = datum::parse(ruby, settings)?;
    for index in 0..paths.len() {
        let path = to_path(ruby, paths.entry(index as isize)?)?;
        query.paths.push(path.into());
    }
    let progress = Progress::default();
    Ok(RubyQuery { query, progress })
}

fn run(ruby: &Ruby, this: &RubyQuery) -> Result<Value, Error> {
    let found = without_gvl(ruby, || this.query.run(&this.progress))?;
    let pairs = ruby.ary_try_from_iter(found.annotations.iter().map(|each| {
        let fields = [&each.metadata, &each.options];
        ruby.ary_try_from_iter(fields.iter().map(|field| datum::to_ruby(ruby, field)))
    }))?;
    let arguments = RubyResult::class(ruby).funcall("merge_annotations", (pairs,))?;
    create(ruby, found.profile.into(), arguments)
}
