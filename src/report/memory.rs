//! Tables of objects.

use super::ranking::noun;
use super::{Cell, Limits, Line, Scale, Schema, Table};
use crate::analysis::{ClassTotal, Grouping, Place, Row, Selection, Tally, Unit, by_class, rank};
use crate::profile::{Allocation, Mode, Origin};

const AGE_BANDS: u64 = 5;

/// The columns that each of these tables begins with.
fn sizes<'a, R: 'a>(
    key: &'static str,
    title: String,
    scale: Scale,
    tally: fn(&R) -> Tally,
) -> Schema<'a, R> {
    let size = move |row: &R| {
        scale
            .amount(tally(row).amount)
            .only_if(scale.unit == Unit::Bytes)
    };
    Schema::new(key, title)
        .column("size", "size", size)
        .column("share", "", move |row| scale.share(tally(row).amount))
        .column("objects", "objects", move |row| {
            Cell::count(tally(row).objects)
        })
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

pub fn classes_schema<'a>(objects: &Selection) -> Schema<'a, ClassTotal<'a>> {
    let title = format!("classes {}", verb(objects));
    let age = |class: &ClassTotal| Cell::seconds(class.age);
    sizes::<ClassTotal>("classes", title, Scale::of(objects), |class| class.tally).column_if(
        has_ages(objects),
        "median_age",
        "median age",
        age,
    )
}

pub fn classes(objects: &Selection, limits: Limits) -> Table {
    let mut classes = by_class(objects);
    if (classes.iter()).all(|class| class.name == Allocation::UNKNOWN_CLASS) {
        classes.clear();
    }
    let rows = limits.pick(classes, objects.total().amount, |class| class.tally.amount);
    classes_schema(objects).table(rows, |class| {
        Line::about(Place::named(class.name, Origin::Profiler))
    })
}

/// With `knows_frees`, a column has the share of each place's objects that is still alive.
pub fn sites_schema(
    objects: &Selection,
    grouping: Grouping,
    knows_frees: bool,
) -> Schema<'static, Row> {
    let title = format!("{} that {} the most", noun(grouping), verb(objects));
    let (scale, has_bursts) = (Scale::of(objects), objects.profile.meta.has_bursts);
    let survive = |row: &Row| Cell::share(row.own.objects.min(row.allocated), row.allocated);
    sizes::<Row>("sites", title, scale, |row| row.own)
        .column_if(has_bursts, "margin", "±", |row| {
            Cell::Share(row.own.margin())
        })
        .column_if(knows_frees, "survive", "survive", survive)
        .column("total", "total", move |row| scale.amount(row.total))
}

/// Where the objects were allocated.
pub fn sites(objects: &Selection, grouping: Grouping, limits: Limits) -> Table {
    let rows = rank(objects, grouping);
    let schema = sites_schema(objects, grouping, rows.iter().any(|it| it.allocated > 0.0));
    let rows = rows.into_iter().filter(|row| row.own.amount > 0.0);
    let rows = limits.pick(rows, objects.total().amount, |row| row.own.amount);
    schema.table(rows, |row| Line::about(row.place))
}

/// The survivors in equal bands of age, oldest first. A leak has some in each band.
pub fn ages(objects: &Selection) -> Table {
    if !has_ages(objects) || objects.items.is_empty() {
        return Table::default();
    }
    let meta = &objects.profile.meta;
    let width = meta.duration().div_ceil(AGE_BANDS).max(1);
    let mut bands = [Tally::default(); AGE_BANDS as usize];
    for item in &objects.items {
        let band = meta.stopped_at.saturating_sub(item.time) / width;
        bands[band.min(AGE_BANDS - 1) as usize] += item.tally;
    }
    let subject = |(band, _)| {
        let [from, to] = [band, band + 1].map(|edge| Cell::seconds(edge as u64 * width));
        Line::about(Place::named(format!("{from} to {to}"), Origin::Profiler))
    };
    sizes::<(usize, Tally)>("ages", "ages".into(), Scale::of(objects), |row| row.1)
        .table(bands.into_iter().enumerate().rev(), subject)
}
