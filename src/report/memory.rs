//! Tables of objects.

use super::time::noun;
use super::{Cell, Table};
use crate::analysis::{ClassTotal, Grouping, Place, Row, Selection, Tally, Unit, by_class, rank};
use crate::profile::{Allocation, Mode, Origin};

const SIZES: [(&str, &str); 3] = [("size", "size"), ("share", ""), ("objects", "objects")];
const AGE_BANDS: u64 = 5;

fn sizes(objects: &Selection) -> impl Fn(Tally) -> Vec<Cell> {
    let (whole, unit) = (objects.total().amount, objects.unit);
    move |tally| {
        let size = if unit == Unit::Bytes {
            Cell::Amount(tally.amount, unit)
        } else {
            Cell::Empty
        };
        vec![
            size,
            Cell::share(tally.amount, whole),
            Cell::Amount(tally.objects, Unit::Objects),
        ]
    }
}

fn has_ages(objects: &Selection) -> bool {
    objects.profile.meta.mode == Mode::Retained && !objects.profile.meta.lacks_times
}

fn verb(objects: &Selection) -> &'static str {
    if objects.profile.meta.mode.is_of_memory() {
        "retained"
    } else {
        "allocated"
    }
}

pub fn classes(objects: &Selection, top: usize) -> Table {
    let (sizes, mut classes) = (sizes(objects), by_class(objects));
    if classes
        .iter()
        .all(|class| class.name == Allocation::UNKNOWN_CLASS)
    {
        classes.clear();
    }
    let line = |class: ClassTotal| {
        let age = has_ages(objects).then(|| Cell::seconds(class.age));
        (
            sizes(class.tally).into_iter().chain(age).collect(),
            Place::named(class.name, Origin::Profiler),
        )
    };
    let columns = [
        &SIZES[..],
        if has_ages(objects) {
            &[("median_age", "median age")]
        } else {
            &[]
        },
    ]
    .concat();
    Table::new(
        "classes",
        format!("classes {}", verb(objects)),
        &columns,
        classes.into_iter().take(top).map(line),
    )
}

/// Where the objects were allocated, and what share of that place's objects is still alive.
pub fn sites(objects: &Selection, grouping: Grouping, top: usize) -> Table {
    let (sizes, rows) = (sizes(objects), rank(objects, grouping));
    let knows_frees = rows.iter().any(|row| row.allocated > 0.0);
    let has_margins = objects.profile.meta.has_bursts;
    let line = |row: Row| {
        let margin = has_margins.then(|| Cell::Share(row.own.margin()));
        let survive =
            knows_frees.then(|| Cell::share(row.own.objects.min(row.allocated), row.allocated));
        let total = Cell::Amount(row.total, objects.unit);
        (
            sizes(row.own)
                .into_iter()
                .chain(margin)
                .chain(survive)
                .chain([total])
                .collect(),
            row.place,
        )
    };
    let columns = [
        &SIZES[..],
        if has_margins {
            &[("margin", "±")]
        } else {
            &[]
        },
        if knows_frees {
            &[("survive", "survive")]
        } else {
            &[]
        },
        &[("total", "total")],
    ]
    .concat();
    let lines = rows
        .into_iter()
        .filter(|row| row.own.amount > 0.0)
        .take(top)
        .map(line);
    Table::new(
        "sites",
        format!("{} that {} the most", noun(grouping), verb(objects)),
        &columns,
        lines,
    )
}

/// The survivors in equal bands of age, oldest first. A leak has some in each.
pub fn ages(objects: &Selection) -> Table {
    let meta = &objects.profile.meta;
    let width = meta.duration().div_ceil(AGE_BANDS).max(1);
    let mut bands = vec![
        Tally::default();
        if has_ages(objects) && !objects.items.is_empty() {
            AGE_BANDS as usize
        } else {
            0
        }
    ];
    for item in objects.items.iter().filter(|_| has_ages(objects)) {
        bands[(meta.stopped_at.saturating_sub(item.time) / width).min(AGE_BANDS - 1) as usize] +=
            item.tally;
    }
    let sizes = sizes(objects);
    let line = |(band, tally): (usize, Tally)| {
        let [from, to] = [band, band + 1].map(|edge| Cell::seconds(edge as u64 * width));
        (
            sizes(tally),
            Place::named(format!("{from} to {to}"), Origin::Profiler),
        )
    };
    Table::new(
        "ages",
        "ages",
        &SIZES,
        bands.into_iter().enumerate().rev().map(line),
    )
}
