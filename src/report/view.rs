//! The report on one profile: its findings, its summary, and the tables of one view.

pub use super::options::{Options, View};
use super::views::{overview, requests, source, table, tests, tree, waits};
use super::{Fact, Report, findings, footprint, summary};
use crate::analysis::{Digest, Grouping, Scope, Selection, Unit};
use crate::profile::{Annotations, Profile};

pub fn report(
    profile: &Profile,
    annotations: &Annotations,
    options: &Options,
) -> Result<Report, String> {
    report_on(&options.fold().finish(profile), annotations, options)
}

/// `digest` is from [`Options::fold`].
pub fn report_on(
    digest: &Digest,
    annotations: &Annotations,
    options: &Options,
) -> Result<Report, String> {
    let (profile, all) = (digest.profile, options.select(digest)?);
    // The metadata is copied as JSON, as a text for each entry, and as their joined text.
    let metadata = 3 * annotations.metadata.json_memory();
    let objects = profile.threads.iter().map(|it| it.allocations.len());
    footprint::require([(profile, all.items.len().max(objects.sum()))], metadata);

    let mut facts = summary::facts(digest, &all, annotations);
    let scope = scope(options);
    if let Some(scope) = scope.filter(|_| all.unit == Unit::Seconds) {
        let text = scope.description();
        facts.push(Fact::new("scope", text, "Showing", text));
    }
    let in_scope = || all.within(scope.unwrap_or(Scope::All));
    let tables = match (options.view, scope) {
        (View::Tree | View::Inverted, _) => vec![tree::table(&in_scope(), options)],
        (View::Source, _) => source::tables(&in_scope(), options),
        (View::Waits, _) => waits::tables(digest, options, &mut facts)?,
        (View::Requests, _) => requests::tables(digest, options, &mut facts),
        (View::Tests, _) => tests::tables(digest, options, &mut facts),
        (View::Table(grouping), _) => table::tables(digest, &all, grouping, scope, options),
        (View::Overview, _) if all.is_of_objects() => overview::of_objects(digest, &all, options),
        (View::Overview, Some(_)) => table::tables(digest, &all, Grouping::Method, scope, options),
        (View::Overview, None) => overview::of_time(digest, options, &mut facts),
    };
    let mut report = Report::new(all.unit, facts, tables);
    if report.tables.is_empty() {
        let reason = why_empty(&all, options.view);
        report.facts.push(Fact::new("empty", true, "Found", reason));
    }
    let is_broad = matches!(
        options.view,
        View::Overview | View::Waits | View::Requests | View::Tests
    );
    if is_broad && options.filter.state.is_none() && !options.allocations {
        report.findings = findings::find(digest);
    }
    Ok(report)
}

/// The states that the view is limited to, if any.
fn scope(options: &Options) -> Option<Scope> {
    match options.view {
        View::Requests | View::Tests => None,
        View::Tree | View::Inverted | View::Source | View::Table(Grouping::Require) => {
            options.filter.state.or(Some(Scope::Active))
        }
        _ => options.filter.state,
    }
}

fn why_empty(all: &Selection, view: View) -> &'static str {
    match view {
        View::Requests => {
            "no requests: the middleware, the Railtie and VernierRs.request record them"
        }
        View::Tests => {
            "no tests: require vernier_rs/minitest or vernier_rs/rspec in the suite's helper"
        }
        _ if all.items.is_empty() => "no samples",
        View::Waits => "no waits",
        View::Table(Grouping::Class) if all.is_of_objects() => {
            "no classes, as the file doesn't name them"
        }
        _ => "no samples of that kind; --state all has the rest",
    }
}
