//! `--by` and `--state`: one ranking, and the tables that explain it.

use crate::analysis::Attribution;
use crate::analysis::{Digest, Grouping, Scope, Selection};
use crate::report::options::Options;
use crate::report::{Table, activity, blame, boot, memory, ranking, stuck};

/// Without a `scope`, the ranking is of time on a CPU, and the longest waits follow it.
pub fn tables(
    digest: &Digest,
    all: &Selection,
    grouping: Grouping,
    scope: Option<Scope>,
    options: &Options,
) -> Vec<Table> {
    let limits = options.limits();
    if all.is_of_objects() {
        return vec![match grouping {
            Grouping::Class => memory::classes(all, limits),
            _ => memory::sites(all, grouping, limits),
        }];
    }
    let ranked = all.within(scope.unwrap_or(Scope::Cpu));
    let mut tables = match grouping {
        Grouping::Require => boot::tables(&ranked, limits, 0.0),
        _ => vec![ranking::hottest(&ranked, grouping, limits, |_| true)],
    };
    if grouping == Grouping::Method {
        tables.push(ranking::by_total(&ranked, limits.halved()));
    }
    let attribution = || Attribution::new(all.profile);
    match scope {
        Some(Scope::Gvl) => tables.push(blame::table(&attribution(), digest, limits)),
        Some(Scope::Idle) => tables.push(stuck::parked(&attribution(), all, limits)),
        Some(_) => {}
        None => {
            tables.push(ranking::blocked(all, grouping, limits));
            tables.extend((grouping == Grouping::Label).then(|| activity::labels(all, limits)));
        }
    }
    tables
}
