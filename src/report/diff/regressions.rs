//! The routes and tests that became slower, or make more queries or objects, each with its line.

use crate::analysis::digest::Spent;
use crate::analysis::{Comparison, GrownCount, Place, RouteChange, Unit};
use crate::report::Cell;
use crate::report::findings::finding::{Finding, Findings, MOST};

/// A request's time, or one of its counts, must grow by this percentage.
const LEAST_PERCENT: f64 = 10.0;
/// A statement is cut after this many characters.
const LONGEST_STATEMENT: usize = 100;

/// None unless the sides have a route in common.
pub fn find(comparison: &Comparison) -> Option<Findings> {
    comparison.routes.first()?;
    let found = comparison
        .routes
        .iter()
        .filter_map(|route| regression(comparison, route));
    let list = found.take(MOST).map(|finding| ("regression", finding));
    Some(Findings::new(list.collect(), Unit::Seconds))
}

fn regression(comparison: &Comparison, route: &RouteChange) -> Option<Finding> {
    let change = &route.difference.change;
    let (before, after) = (change.before.amount, change.after.amount);
    let exceeds = |base: f64| after > base * (1.0 + LEAST_PERCENT / 100.0);
    let time = match route.expected {
        _ if route.difference.real > 0.0 && exceeds(before) => Some(("up from", before)),
        Some(expected) if exceeds(expected) => {
            Some(("where the gain in other routes would give", expected))
        }
        _ => None,
    };
    let (is_slower, base) = (time.is_some(), time.map_or(before, |it| it.1));
    let time =
        time.map(|(words, _)| format!("takes {}, {words} {}", Cell::time(after), Cell::time(base)));
    let counts = route.grown.iter().filter(|it| it.exceeds(LEAST_PERCENT));
    let parts = Vec::from_iter(time.into_iter().chain(counts.clone().map(makes)));
    parts.first()?;
    let counted = counts
        .clone()
        .find_map(|count| cause(comparison, route, count));
    let (place, advice) = match (counted, counts.clone().next()) {
        (Some((place, what)), _) => (Some(place), format!("That line {what}.")),
        (None, Some(count)) if !is_slower => (
            None,
            format!("{}.", how_to_see(count).replacen('t', "T", 1)),
        ),
        (None, _) => (
            comparison
                .grown_line(route, |it| *it == Spent::Seconds)
                .map(|it| it.0),
            "Look at what changed in that line, or in what it calls.".into(),
        ),
    };
    Some(Finding {
        message: format!("Regression: {} {}", subject(route), parts.join(", and ")),
        advice,
        cost: route.counts[0] * (after - base).max(0.0),
        place,
    })
}

pub fn subject(route: &RouteChange) -> String {
    match route.is_test {
        true => format!("the test \"{}\"", route.name),
        false => format!("one request of {}", route.name),
    }
}

pub fn makes(count: &GrownCount) -> String {
    let (after, before) = (Cell::count(count.after), Cell::count(count.before));
    format!("makes {after} {}, up from {before}", count.noun)
}

/// The line where the count grew most, and words for what that line does.
pub fn cause(
    comparison: &Comparison,
    route: &RouteChange,
    count: &GrownCount,
) -> Option<(Place, String)> {
    let (place, spent) = comparison.grown_line(route, count.is_its)?;
    let what = match spent {
        Spent::Queries(sql) => {
            let start = String::from_iter(sql.chars().take(LONGEST_STATEMENT));
            let rest = if start.len() < sql.len() { "…" } else { "" };
            format!("sends more of {start}{rest}")
        }
        _ => "allocates more".into(),
    };
    Some((place, what))
}

/// For a count whose line the profiles don't have.
pub fn how_to_see(count: &GrownCount) -> &'static str {
    match (count.is_its)(&Spent::Objects) {
        true => "to see the line, record with --allocation-interval 500",
        false => "to see the line, record with --hooks rails or --hooks sequel",
    }
}
