//! Reports on a profile. Each takes its options, and the terminal's, in one Hash.

use super::{Profile, files, without_gvl};
use crate::ruby_api::datum::{self, parse};
use magnus::{Error, Module, Object, RClass, Ruby, Value, function, method};
use vernier_rs_core::analysis::{self, Filter, Grouping, Row, Selection, Unit};
use vernier_rs_core::format::html;
use vernier_rs_core::profile::{Datum, Roots};
use vernier_rs_core::report::terminal::Terminal;
use vernier_rs_core::report::{Report, diff, json, printable, view};

pub fn define(class: RClass) -> Result<(), Error> {
    class.define_singleton_method("short_name", function!(short_name, 2))?;
    class.define_singleton_method("printable", function!(make_printable, 1))?;
    class.define_method("view", method!(view, 2))?;
    class.define_method("diff", method!(diff, 3))?;
    class.define_method("rank_main_thread", method!(rank_main_thread, 1))
}

fn short_name(ruby: &Ruby, roots: Value, path: Value) -> Result<String, Error> {
    Ok(parse::<Roots>(ruby, roots)?
        .locate(&datum::describe(ruby, path)?)
        .1
        .into())
}

fn make_printable(ruby: &Ruby, text: Value) -> Result<String, Error> {
    Ok(printable(&datum::describe(ruby, text)?).into())
}

fn render(report: &Report, options: &view::Options, terminal: Terminal) -> String {
    if options.json {
        json::render(report)
    } else {
        terminal.render(report)
    }
}

fn view(ruby: &Ruby, this: &Profile, annotations: Value, options: Value) -> Result<String, Error> {
    let (annotations, terminal) = (
        files::annotations(ruby, annotations)?,
        parse(ruby, options)?,
    );
    let (profile, options) = (this.get(), parse(ruby, options)?);
    without_gvl(ruby, || {
        view::report(&profile, &annotations, &options)
            .map(|report| render(&report, &options, terminal))
    })
}

/// The report, why it fails if it does, and if asked for, the page with its flame graph.
fn diff(
    ruby: &Ruby,
    this: &Profile,
    after: &Profile,
    options: Value,
    with_page: bool,
) -> Result<(String, Option<String>, String), Error> {
    let (terminal, options): (_, diff::Options) = (parse(ruby, options)?, parse(ruby, options)?);
    let (before, after) = (this.get(), after.get());
    without_gvl(ruby, || {
        let (comparison, mut page) = (options.compare(&before, &after)?, Vec::new());
        let (report, failure) = diff::report(&comparison, &options);
        if with_page {
            html::write_diff(&comparison, &report, &mut page).map_err(|cause| cause.to_string())?;
        }
        Ok::<_, String>((
            render(&report, &options.view, terminal),
            failure,
            String::from_utf8_lossy(&page).into(),
        ))
    })
}

/// What Vernier's own reports show: the main thread, in every state, in weights.
fn rank_main_thread(ruby: &Ruby, this: &Profile, grouping: Value) -> Result<Value, Error> {
    let (profile, grouping): (_, Grouping) = (&*this.get(), parse(ruby, grouping)?);
    let rows = without_gvl(ruby, || {
        let main = profile
            .threads
            .iter()
            .position(|thread| thread.identity.is_main)
            .unwrap_or(0);
        let mut selection = Selection::of(profile, &Filter::default());
        selection.items.retain(|item| item.thread as usize == main);
        let per_weight = if selection.unit == Unit::Seconds {
            profile.meta.interval as f64 / 1e9
        } else {
            1.0
        };
        let weight = |amount: f64| Datum::from((amount / per_weight).round() as u64);
        let row = |Row {
                       place, own, total, ..
                   }| {
            Datum::fields([
                ("name", place.name.into()),
                ("file", place.file.into()),
                ("line", Datum::Integer(place.line.into())),
                ("self", weight(own.amount)),
                ("total", weight(total)),
            ])
        };
        Ok::<_, String>(Datum::List(
            analysis::rank(&selection, grouping)
                .into_iter()
                .map(row)
                .collect(),
        ))
    })?;
    datum::to_ruby(ruby, &rows)
}
