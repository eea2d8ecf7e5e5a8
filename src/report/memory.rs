//! Tables of objects.

use super::ranking::noun;
use super::{Cell, Limits, Line, Scale, Schema, Table};
use crate::analysis::native_sites::{self, NativeSite};
use crate::analysis::{
    Attribution, ClassTotal, Grouping, Place, Row, Selection, Tally, Unit, by_class, rank,
};
use crate::profile::{Allocation, Mode, Origin};

const AGE_BANDS: u64 = 5;

/// The columns that each of these tables begins with.
fn sizes<'a, R: 'a>(
    key: &'static str,
    title: String,
    objects: &Selection,
    tally: fn(&R) -> Tally,
) -> Schema<'a, R> {
    let scale = Scale::of(objects);
    let [size_heading, count_heading] = match is_of_blocks(objects) {
        true => ["live", "blocks"],
        false => ["size", "objects"],
    };
    let size = move |row: &R| {
        scale
            .amount(tally(row).amount)
            .only_if(scale.unit == Unit::Bytes)
    };
    Schema::new(key, title)
        .column("size", size_heading, size)
        .column("share", "", move |row| scale.share(tally(row).amount))
        .column("objects", count_heading, move |row| {
            Cell::count(tally(row).objects)
        })
}

fn is_of_blocks(objects: &Selection) -> bool {
    objects.profile.meta.mode == Mode::Malloc
}

fn has_ages(objects: &Selection) -> bool {
    let meta = &objects.profile.meta;
    matches!(meta.mode, Mode::Retained | Mode::Malloc) && !meta.lacks_times
}

fn verb(objects: &Selection) -> &'static str {
    match objects.profile.meta.mode {
        Mode::Malloc => "kept",
        Mode::Retained | Mode::Heap => "retained",
        _ => "allocated",
    }
}

pub fn classes_schema<'a>(objects: &Selection) -> Schema<'a, ClassTotal<'a>> {
    let title = match is_of_blocks(objects) {
        true => "libraries that asked".into(),
        false => format!("classes {}", verb(objects)),
    };
    let age = |class: &ClassTotal| Cell::seconds(class.age);
    sizes::<ClassTotal>("classes", title, objects, |class| class.tally).column_if(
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
    sizes::<Row>("sites", title, objects, |row| row.own)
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

/// The live blocks, by the application's line and the C function that asked.
pub fn native_sites(blocks: &Selection, limits: Limits) -> Table {
    let sites = native_sites::rank(blocks, &Attribution::new(blocks.profile));
    let title = "native memory that is still live, by who asked".into();
    let survive =
        |site: &NativeSite| Cell::share(site.live.objects.min(site.allocated), site.allocated);
    let schema = sizes::<NativeSite>("sites", title, blocks, |site| site.live)
        .column("survive", "survive", survive);
    let sites = limits.pick(sites, blocks.total().amount, |site| site.live.amount);
    schema.table(sites, |site| Line {
        tags: vec![
            ("function", site.function.into()),
            ("library", site.library.into()),
        ],
        ..Line::about(site.place)
    })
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
    sizes::<(usize, Tally)>("ages", "ages".into(), objects, |row| row.1)
        .table(bands.into_iter().enumerate().rev(), subject)
}
