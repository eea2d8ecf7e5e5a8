//! Reports on a result. Each takes its options, and the terminal's, in one Hash.

use super::{RubyResult, annotations, profiles_of};
use crate::ruby_api::datum::parse;
use crate::ruby_api::without_gvl;
use crate::vm::text::large_string;
use magnus::typed_data::Obj;
use magnus::{Error, Object, RArray, RModule, Ruby, Value, function};
use std::sync::Arc;
use vernier_rs_core::format::html;
use vernier_rs_core::memory::Buffer;
use vernier_rs_core::query;
use vernier_rs_core::report::terminal::Terminal;
use vernier_rs_core::report::{Report, diff, json, view};

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("view", function!(view, 2))?;
    native.define_singleton_method("diff", function!(diff, 4))?;
    native.define_singleton_method("rank_main_thread", function!(rank_main_thread, 2))
}

fn render(report: &Report, options: &view::Options, terminal: Terminal) -> String {
    if options.json {
        json::render(report)
    } else {
        terminal.render(report)
    }
}

fn view(ruby: &Ruby, result: Obj<RubyResult>, options: Value) -> Result<Value, Error> {
    let (annotations, profile) = (annotations(ruby, result)?, result.profile());
    let (terminal, options) = (parse(ruby, options)?, parse(ruby, options)?);
    let text = without_gvl(ruby, || {
        view::report(&profile, &annotations, &options)
            .map(|report| render(&report, &options, terminal))
    })?;
    large_string(ruby, text.as_bytes(), true)
}

/// The report, why it fails if it does, and if asked for, the page with its flame graph.
fn diff(
    ruby: &Ruby,
    before: RArray,
    after: RArray,
    options: Value,
    with_page: bool,
) -> Result<(Value, Option<String>, Value), Error> {
    let (terminal, options): (_, diff::Options) = (parse(ruby, options)?, parse(ruby, options)?);
    let (before, after, mut page) = (profiles_of(before)?, profiles_of(after)?, Buffer::default());
    let (text, failure) = without_gvl(ruby, || {
        let [before, after] =
            [&before, &after].map(|runs| Vec::from_iter(runs.iter().map(Arc::as_ref)));
        let comparison = options.compare(&before, &after)?;
        let (report, failure) = diff::report(&comparison, &options);
        if with_page {
            html::write_diff([&before, &after], &options, &mut page)
                .map_err(|cause| cause.to_string())?;
        }
        Ok::<_, String>((render(&report, &options.view, terminal), failure))
    })?;
    Ok((
        large_string(ruby, text.as_bytes(), true)?,
        failure,
        large_string(ruby, &page.0, true)?,
    ))
}

fn rank_main_thread(ruby: &Ruby, result: &RubyResult, grouping: Value) -> Result<Value, Error> {
    let grouping = parse(ruby, grouping)?;
    result.ask(ruby, |profile| query::rank_main_thread(profile, grouping))
}
