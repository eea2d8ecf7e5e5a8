//! The report on two sides, each of one or more profiles.

mod facts;
mod failure;
mod regressions;
mod tables;

pub use tables::ROUTES;

use super::findings::growth;
use super::options::{self, View};
use super::{Fact, Report, account, footprint, holders};
use crate::analysis::{Comparison, Digest, Fold, Grouping, Scope};
use crate::profile::Mode;
use serde::Deserialize;
use tables::Ranking;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Options {
    #[serde(flatten)]
    pub view: options::Options,
    /// Scales each profile to the first side's length.
    pub normalize: bool,
    /// A percentage of the first side's total.
    pub fail_above: Option<f64>,
}

impl Options {
    /// An empty fold for one run.
    pub fn fold(&self) -> Fold {
        Fold::to_compare(&self.view.filter)
    }

    pub fn compare<'a>(&self, sides: [&[Digest<'a>]; 2]) -> Result<Comparison<'a>, String> {
        let all = Vec::from_iter(sides.into_iter().flatten().map(|run| run.profile));
        for pair in all.windows(2) {
            pair[0].meta.mode.check_mix(pair[1].meta.mode)?;
        }
        if all.len() > 2 && all[0].meta.mode == Mode::Heap {
            return Err("a diff of heap snapshots takes one file on each side".into());
        }
        let scope = self.view.filter.state.unwrap_or(Scope::Active);
        let select = |run: &Digest<'a>| {
            Ok::<_, String>((self.view.select(run)?.within(scope), &*run.sums.routes.all))
        };
        let [before, after] = sides.map(|runs| runs.iter().map(select).collect::<Result<_, _>>());
        Comparison::new([before?, after?], &self.view.filter, self.normalize)
    }

    fn rankings(&self, comparison: &Comparison) -> Vec<Ranking> {
        let by = |grouping| Ranking::by(comparison, grouping);
        match self.view.view {
            View::Table(grouping) => vec![by(grouping)],
            _ if comparison.meta().mode == Mode::Heap => vec![by(Grouping::Class)],
            _ if comparison.firsts()[0].is_of_objects() => {
                vec![by(Grouping::Class), by(Grouping::Line)]
            }
            _ => vec![Ranking::application(comparison), by(Grouping::Method)],
        }
    }
}

/// The report, and why the comparison fails if it does.
pub fn report(comparison: &Comparison, options: &Options) -> (Report, Option<String>) {
    let runs = comparison.sides.iter().flatten();
    footprint::require(runs.map(|run| (run.work.profile, run.work.items.len())), 0);
    let (limits, rankings) = (options.view.limits(), options.rankings(comparison));
    let failure = options
        .fail_above
        .and_then(|limit| failure::find(comparison, &rankings, limit));
    let mut facts = facts::all(comparison);
    facts.push(Fact::new("failure", failure.clone(), "", ""));

    let mut tables = vec![tables::routes(&comparison.routes, limits.halved())];
    if comparison.meta().mode == Mode::Heap && options.view.view == View::Overview {
        tables.push(holders::changes(comparison, limits));
    }
    if let [Some(before), Some(after)] = comparison.firsts().map(|it| it.profile.meta.memory)
        && comparison.sides.iter().all(|runs| runs.len() == 1)
    {
        let (fact, table) = account::change(before, after, comparison.total().change.amount());
        facts.push(fact);
        tables.push(table);
    }
    let rankings = rankings.into_iter().chain([Ranking::waits(comparison)]);
    tables.extend(rankings.map(|ranking| ranking.table(comparison, limits)));
    let report = Report {
        findings: growth::find(comparison).or_else(|| regressions::find(comparison)),
        ..Report::new(comparison.unit(), facts, tables)
    };
    (report, failure)
}
