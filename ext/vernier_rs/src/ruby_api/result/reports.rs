//! Reports on a result. Each takes its options, and the terminal's, in one Hash.

use super::{RubyResult, annotations};
use crate::ruby_api::datum::parse;
use crate::ruby_api::without_gvl;
use crate::vm::text::large_string;
use magnus::typed_data::Obj;
use magnus::{Error, Object, RModule, Ruby, Value, function};
use vernier_rs_core::query;
use vernier_rs_core::report::terminal::Terminal;
use vernier_rs_core::report::{Report, json, view};

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("view", function!(view, 2))?;
    native.define_singleton_method("rank_main_thread", function!(rank_main_thread, 2))
}

pub fn render(report: &Report, options: &view::Options, terminal: Terminal) -> String {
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

fn rank_main_thread(ruby: &Ruby, result: &RubyResult, grouping: Value) -> Result<Value, Error> {
    let grouping = parse(ruby, grouping)?;
    result.ask(ruby, |profile| query::rank_main_thread(profile, grouping))
}
