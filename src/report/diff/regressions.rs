//! The routes whose requests became slower, or make more queries or objects, each with its line.

use super::tables::Ranking;
use crate::analysis::{Comparison, Place, RouteChange, Unit};
use crate::profile::Origin;
use crate::report::Cell;
use crate::report::findings::finding::{Finding, Findings, MOST};

/// A request's time, or one of its counts, must grow by this percentage.
const LEAST_PERCENT: f64 = 10.0;

/// None unless the sides have a route in common.
pub fn find(comparison: &Comparison) -> Option<Findings> {
    comparison.routes.first()?;
    let changed = comparison
        .routes
        .iter()
        .filter_map(|route| Some((route, changes(route)?)));
    let finding = |(route, changes): (&RouteChange, String)| Finding {
        message: format!("Regression: one request of {} {changes}", route.name),
        advice: "Look at what changed in that line, or in what it calls.".into(),
        cost: route.counts[0] * route.difference.change.amount().max(0.0),
        place: line(comparison, route),
    };
    let list = changed.take(MOST).map(|it| ("regression", finding(it)));
    Some(Findings::new(list.collect(), Unit::Seconds))
}

/// None if nothing grew enough.
fn changes(route: &RouteChange) -> Option<String> {
    let change = &route.difference.change;
    let (before, after) = (change.before.amount, change.after.amount);
    let is_slower = route.difference.real > 0.0 && after > before * (1.0 + LEAST_PERCENT / 100.0);
    let time = is_slower.then(|| {
        format!(
            "takes {}, up from {}",
            Cell::time(after),
            Cell::time(before)
        )
    });
    let parts = Vec::from_iter(time.into_iter().chain(counts(route, LEAST_PERCENT)));
    (!parts.is_empty()).then(|| parts.join(", and "))
}

/// Words for each count of the route's that grew by more than `percent`.
pub fn counts(route: &RouteChange, percent: f64) -> impl Iterator<Item = String> {
    let grown = route
        .grown
        .iter()
        .filter(move |count| count.exceeds(percent));
    grown.map(|it| {
        format!(
            "makes {} {}, up from {}",
            Cell::count(it.after),
            it.noun,
            Cell::count(it.before)
        )
    })
}

/// The application's line whose time in one request of the route grew the most.
pub fn line(comparison: &Comparison, route: &RouteChange) -> Option<Place> {
    let rows = Ranking::application(&comparison.of_one_request(route))
        .rows
        .into_iter();
    let grown = rows.filter(|(place, it)| place.origin == Origin::App && it.change.amount() > 0.0);
    Some(
        grown
            .max_by(|a, b| a.1.change.amount().total_cmp(&b.1.change.amount()))?
            .0,
    )
}
