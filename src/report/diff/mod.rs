//! The report on two profiles.

use super::time::noun;
use super::{Cell, Fact, Report, Table, account, holders, view};
use crate::analysis::{Change, Comparison, Grouping, Place, Scope, Selection, Unit};
use crate::profile::{Mode, Profile};
use serde::Deserialize;
use serde_json::json;

/// If the lengths differ by more than this factor, the report suggests `--normalize`.
const NOTABLE_LENGTH_RATIO: f64 = 1.1;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Options {
    #[serde(flatten)]
    pub view: view::Options,
    /// Scales the second profile to the length of the first.
    pub normalize: bool,
    /// A percentage of the first profile's total.
    pub fail_above: Option<f64>,
}

impl Options {
    pub fn compare<'a>(
        &self,
        before: &'a Profile,
        after: &'a Profile,
    ) -> Result<Comparison<'a>, String> {
        before.meta.mode.check_mix(after.meta.mode)?;
        let scope = self.view.filter.state.unwrap_or(Scope::Active);
        let select = |profile| self.view.select(profile).map(|all| all.within(scope));
        let mut comparison = Comparison::new(select(before)?, select(after)?)?;
        if self.normalize {
            comparison.normalize();
        }
        Ok(comparison)
    }

    fn groupings(&self, comparison: &Comparison) -> Vec<Grouping> {
        match self.view.by {
            Some(grouping) => vec![grouping],
            None if comparison.before.profile.meta.mode == Mode::Heap => vec![Grouping::Class],
            None if comparison.before.is_of_objects() => vec![Grouping::Class, Grouping::Line],
            None => vec![Grouping::Method],
        }
    }
}

/// The report, and why the comparison fails if it does.
pub fn report(comparison: &Comparison, options: &Options) -> (Report, Option<String>) {
    let (unit, total) = (comparison.before.unit, comparison.total());
    let ranked: Vec<_> = options
        .groupings(comparison)
        .into_iter()
        .map(|by| (by, comparison.by(by)))
        .collect();
    let failure = options
        .fail_above
        .and_then(|limit| failure(total, ranked.iter().flat_map(|(_, rows)| rows), limit, unit));

    let mut facts = vec![
        side("before", "Before", &comparison.before),
        side("after", "After", &comparison.after),
    ];
    let cells = cells(&total, unit);
    let text = format!(
        "{} {}{}",
        cells[0],
        cells[1],
        if total.is_noise() {
            ", within sampling noise"
        } else {
            ""
        }
    );
    let value = json!({
        "change": cells[0].to_json(),
        "growth": cells[1].to_json(),
        "noise": total.is_noise(),
    });
    facts.push(Fact::new("total", value, "Change", text));
    facts.extend(lengths(comparison, options));
    facts.push(Fact::new("failure", failure.clone(), "", ""));

    let table = |(grouping, rows): (Grouping, Vec<(Place, Change)>)| {
        table(grouping, rows, comparison, &options.view)
    };
    let mut tables = Vec::new();
    if comparison.before.profile.meta.mode == Mode::Heap && options.view.by.is_none() {
        tables.push(holders::changes(
            comparison,
            options.view.rows(),
            options.view.json,
        ));
    }
    if let [Some(before), Some(after)] =
        [&comparison.before, &comparison.after].map(|side| side.profile.meta.memory)
    {
        let (fact, table) = account::change(before, after, total.amount());
        facts.push(fact);
        tables.push(table);
    }
    tables.extend(ranked.into_iter().map(table));
    (Report::new(unit, facts, tables), failure)
}

fn side(key: &'static str, label: &'static str, of: &Selection) -> Fact {
    let (meta, total) = (&of.profile.meta, Cell::Amount(of.total().amount, of.unit));
    let duration = Cell::seconds(meta.duration());
    let text = match meta.mode {
        Mode::Custom => format!("{total} samples"),
        Mode::Retained | Mode::Heap => format!("{total} retained"),
        _ if of.is_of_objects() => format!("{total} allocated in {duration}"),
        _ => format!(
            "{total} over all threads, in a profile of {duration} sampled every {}",
            Cell::seconds(meta.period)
        ),
    };
    Fact::new(
        key,
        json!({ "total": total.to_json(), "duration": duration.to_json() }),
        label,
        text,
    )
}

/// A profile can't tell more work from slower work, so the reader is told which was assumed.
fn lengths(comparison: &Comparison, options: &Options) -> Option<Fact> {
    let ratio = comparison.length_ratio();
    let text = match comparison.before.profile.meta.mode {
        _ if options.normalize => {
            "the second profile's figures are scaled to the first one's length".to_owned()
        }
        Mode::Retained | Mode::Heap => return None,
        _ if ratio.max(ratio.recip()) <= NOTABLE_LENGTH_RATIO => return None,
        _ => format!(
            "the second is {ratio:.2} times as long. \
             If the work wasn't the same, --normalize compares rates"
        ),
    };
    Some(Fact::new("normalized", options.normalize, "Lengths", text))
}

fn cells(change: &Change, unit: Unit) -> Vec<Cell> {
    let (before, after) = (change.before.amount, change.after.amount);
    vec![
        Cell::Change(change.amount(), unit, change.is_noise()),
        if before > 0.0 {
            Cell::Growth(change.amount() / before)
        } else {
            Cell::Empty
        },
        Cell::Flag(change.is_noise(), "~"),
        Cell::Amount(before, unit),
        Cell::Amount(after, unit),
    ]
}

fn table(
    grouping: Grouping,
    rows: Vec<(Place, Change)>,
    comparison: &Comparison,
    options: &view::Options,
) -> Table {
    let (unit, has_objects) = (
        comparison.before.unit,
        comparison.before.unit == Unit::Bytes,
    );
    let line = |(place, change): (Place, Change)| {
        let objects = Cell::Change(
            change.after.objects - change.before.objects,
            Unit::Objects,
            change.is_noise(),
        );
        (
            cells(&change, unit)
                .into_iter()
                .chain(has_objects.then_some(objects))
                .collect(),
            place,
        )
    };
    let mut columns = vec![
        ("change", "change"),
        ("growth", ""),
        ("noise", ""),
        ("before", "before"),
        ("after", "after"),
    ];
    columns.extend(has_objects.then_some(("objects", "objects")));
    let least = options.least_share() * comparison.before.total().amount;
    let changed = rows
        .into_iter()
        .filter(|(_, change)| change.amount().abs() > least);
    Table::new(
        noun(grouping),
        format!("{} that changed (~ is within noise)", noun(grouping)),
        &columns,
        changed.take(options.rows()).map(line),
    )
}

/// Why the comparison fails: the total, or one place, grew significantly and by more than `limit`
/// percent of the first profile's total.
fn failure<'a>(
    total: Change,
    rows: impl Iterator<Item = &'a (Place, Change)>,
    limit: f64,
    unit: Unit,
) -> Option<String> {
    let named =
        rows.map(|(place, change)| (format!("{} {}", place.name, place.location()), change));
    let (name, change) = [("the total".to_owned(), &total)]
        .into_iter()
        .chain(named)
        .find(|(_, change)| {
            !change.is_noise() && change.amount() > total.before.amount * limit / 100.0
        })?;
    let (grown, whole) = (
        Cell::Amount(change.amount(), unit),
        Cell::Amount(total.before.amount, unit),
    );
    Some(format!(
        "{} grew by {grown}, more than {limit}% of the {whole} before",
        name.trim_end()
    ))
}
