//! `Native::Query`: what one command makes of its files.

use super::files::to_path;
use super::reports::render;
use super::{RubyResult, create};
use crate::ruby_api::datum::{self, parse};
use crate::ruby_api::{define_class, without_gvl};
use crate::vm::text::large_string;
use magnus::value::ReprValue;
use magnus::{
    DataTypeFunctions, Error, Module, Object, RArray, RModule, Ruby, TypedData, Value, function,
    method,
};
use vernier_rs_core::format::{html, markdown};
use vernier_rs_core::memory::Buffer;
use vernier_rs_core::profile::Annotations;
use vernier_rs_core::query::{Found, Progress, Query};
use vernier_rs_core::report::terminal::Terminal;
use vernier_rs_core::report::{diff, view};

#[derive(DataTypeFunctions, TypedData)]
#[magnus(class = "VernierRs::Native::Query", free_immediately)]
struct RubyQuery {
    query: Query,
    options: diff::Options,
    terminal: Terminal,
    progress: Progress,
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = define_class::<RubyQuery>(ruby, native, "Query")?;
    class.define_singleton_method("new", function!(new, 1))?;
    class.define_method("result", method!(result, 1))?;
    class.define_method("view", method!(view, 1))?;
    class.define_method("page", method!(page, 1))?;
    class.define_method("diff", method!(diff, 3))?;
    class.define_method("step", method!(|it: &RubyQuery| it.progress.step(), 0))?;
    class.define_method("notes", method!(|it: &RubyQuery| it.progress.notes(), 0))
}

fn new(ruby: &Ruby, settings: Value) -> Result<RubyQuery, Error> {
    Ok(RubyQuery {
        query: parse(ruby, settings)?,
        options: parse(ruby, settings)?,
        terminal: parse(ruby, settings)?,
        progress: Progress::default(),
    })
}

impl RubyQuery {
    fn of(&self, ruby: &Ruby, paths: RArray) -> Result<Query, Error> {
        let path = |index| Ok(to_path(ruby, paths.entry(index as isize)?)?.into());
        Ok(Query {
            paths: (0..paths.len()).map(path).collect::<Result<_, Error>>()?,
            ..self.query.clone()
        })
    }
}

/// The files' metadata and options, as `Result.merge` joins them.
fn merged(ruby: &Ruby, found: &Found) -> Result<RArray, Error> {
    let pairs = ruby.ary_try_from_iter(found.annotations.iter().map(|each| {
        let fields = [&each.metadata, &each.options];
        ruby.ary_try_from_iter(fields.iter().map(|field| datum::to_ruby(ruby, field)))
    }))?;
    RubyResult::class(ruby).funcall("merge_annotations", (pairs,))
}

/// A report shows only the metadata.
fn annotations(ruby: &Ruby, found: &Found) -> Result<Annotations, Error> {
    Ok(Annotations {
        metadata: datum::from_ruby(ruby, merged(ruby, found)?.entry(0)?)?,
        ..Annotations::default()
    })
}

fn result(ruby: &Ruby, this: &RubyQuery, paths: RArray) -> Result<Value, Error> {
    let query = this.of(ruby, paths)?;
    let found = without_gvl(ruby, || query.run(&this.progress))?;
    create(ruby, found.profile.clone().into(), merged(ruby, &found)?)
}

fn view(ruby: &Ruby, this: &RubyQuery, paths: RArray) -> Result<Value, Error> {
    let (query, options) = (this.of(ruby, paths)?, &this.options.view);
    let mut fold = options.fold();
    let mut found = without_gvl(ruby, || query.fold(&this.progress, |part| fold.add(part)))?;
    let annotations = annotations(ruby, &found)?;
    let text = without_gvl(ruby, || {
        this.progress.show("Adding up".into());
        let report = view::report_on(&fold.finish(&found.profile), &annotations, options);
        report.map(|mut report| {
            report.facts.extend(found.releases.take());
            render(&report, options, this.terminal)
        })
    })?;
    large_string(ruby, text.as_bytes(), true)
}

fn page(ruby: &Ruby, this: &RubyQuery, paths: RArray) -> Result<Value, Error> {
    let query = this.of(ruby, paths)?;
    let (mut page, mut text) = (html::Page::default(), Buffer::default());
    let read = || query.fold_filtered(&this.progress, |part| page.add(part));
    let mut found = without_gvl(ruby, read)?;
    page.releases = found.releases.take();
    let annotations = annotations(ruby, &found)?;
    this.progress.show("Writing the page".into());
    without_gvl(ruby, || page.write(&found.profile, &annotations, &mut text))?;
    large_string(ruby, &text.0, true)
}

/// `before` is as for [`Query::compare`]. Returns the report, why the comparison fails if it does,
/// and the text of a file in `format`, which is "html", "markdown" or nil.
fn diff(
    ruby: &Ruby,
    this: &RubyQuery,
    paths: RArray,
    before: usize,
    format: Option<String>,
) -> Result<(Value, Option<String>, Value), Error> {
    let (query, options, mut page) = (this.of(ruby, paths)?, &this.options, Buffer::default());
    let (text, failure) = without_gvl(ruby, || {
        query.compare(before, options, &this.progress, |sides, names| {
            let (report, failure) = diff::report(&options.compare(sides)?, options);
            let written = match format.as_deref() {
                Some("html") => html::write_diff(sides, names, options, &mut page),
                Some(_) => markdown::write_diff(&report, failure.as_deref(), &mut page),
                None => Ok(()),
            };
            written.map_err(|it| it.to_string())?;
            Ok((render(&report, &options.view, this.terminal), failure))
        })
    })?;
    Ok((
        large_string(ruby, text.as_bytes(), true)?,
        failure,
        large_string(ruby, &page.0, true)?,
    ))
}
