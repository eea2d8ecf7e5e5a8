//! `--fail-above`.

use super::regressions;
use super::tables::Ranking;
use crate::analysis::{Comparison, Difference, Place, RouteChange, Scaling};
use crate::report::Cell;

/// Why the comparison fails, if it does.
pub fn find(comparison: &Comparison, rankings: &[Ranking], limit: f64) -> Option<String> {
    grown_count(comparison, limit).or_else(|| grown_amount(comparison, rankings, limit))
}

/// A test, or one request of a route, makes more queries or objects, by more than `limit` percent of its own.
fn grown_count(comparison: &Comparison, limit: f64) -> Option<String> {
    comparison.routes.iter().find_map(|route| {
        let count = route.grown.iter().find(|it| it.exceeds(limit))?;
        let cause = match regressions::cause(comparison, route, count) {
            Some((place, what)) => format!("{} {what}", place.location()),
            None => regressions::how_to_see(count).into(),
        };
        let (subject, makes) = (regressions::subject(route), regressions::makes(count));
        Some(format!(
            "{subject} {makes}, more than {limit}% more; {cause}"
        ))
    })
}

/// A place, a route or the total really grew, and by more than `limit` percent of the first side's
/// total.
fn grown_amount(comparison: &Comparison, rankings: &[Ranking], limit: f64) -> Option<String> {
    let (work, amount) = (comparison.work(), |amount| {
        Cell::Amount(amount, comparison.unit())
    });
    let whole = work.change.before.amount;
    let most = whole * limit / 100.0;
    // Another mix of routes moves the time between methods, although none has changed.
    let has_same_work = comparison.scaling
        != Scaling::Requests {
            has_same_mix: false,
        };
    let rows = rankings
        .iter()
        .flat_map(|it| &it.rows)
        .filter(|_| has_same_work);
    let name = |place: &Place| {
        format!("{} {}", place.name, place.location())
            .trim_end()
            .to_owned()
    };

    let of_place = |(place, Difference { real, .. }): &(Place, Difference)| {
        (*real > most + comparison.new_work)
            .then(|| format!("{} grew by {}", name(place), amount(*real)))
    };
    let of_route = |RouteChange {
                        name,
                        difference,
                        counts,
                        ..
                    }: &RouteChange| {
        let (each, all) = (difference.real, difference.real * counts[0]);
        (all > most).then(|| {
            format!(
                "{name} grew by {} a request, or {}",
                amount(each),
                amount(all)
            )
        })
    };
    let of_total = || {
        let largest = rows.clone().find(|(_, it)| it.real > 0.0);
        let hint = largest.map_or(String::new(), |(place, _)| {
            format!(", most of all at {},", name(place))
        });
        (work.real > most + comparison.new_work)
            .then(|| format!("the total{hint} grew by {}", amount(work.real)))
    };
    let growth = rows
        .clone()
        .find_map(of_place)
        .or_else(|| comparison.routes.iter().find_map(of_route))
        .or_else(of_total)?;
    Some(format!(
        "{growth}, more than {limit}% of the {} before",
        amount(whole)
    ))
}
