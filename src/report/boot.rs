//! Where a boot's time went: by required file, by gem and by initializer.

use super::table::TimeTable;
use super::{Limits, Line, Scale, Schema, Table, ranking};
use crate::analysis::{BootPart, Digest, Grouping, Loads, Place, Scope, Selection, Unit, rank};
use crate::profile::Profile;
use crate::rows::largest_first;
use crate::sort;
use crate::stack_table::StackId;

const GEMS: TimeTable = TimeTable {
    key: "boot_gems",
    title: "the boot by gem, with the gems that each loads",
    column: "took",
};
const INITIALIZERS: TimeTable = TimeTable {
    key: "initializers",
    title: "slowest initializers",
    column: "took",
};

/// `active` is from [`Digest::with_loads`]. There are no tables if loading has a smaller share of
/// it than `least`.
pub fn tables(active: &Selection, limits: Limits, least: f64) -> Vec<Table> {
    let (profile, whole) = (active.profile, active.total().amount);
    let mut files = rank(active, Grouping::Require);
    if files.iter().map(|row| row.own.amount).sum::<f64>() < least * whole {
        return Vec::new();
    }
    sort::descending(&mut files, |row| row.total);
    let files = limits.pick(files, whole, |row| row.total);
    let mut tables = vec![ranking::table(
        "requires",
        "slowest required files",
        active,
        files,
    )];
    if active.unit == Unit::Seconds {
        let parts = Loads::new(profile).boot(active);
        let by_gem = sums(&parts, |part| Some(part.owner), |it| gem_of(profile, it));
        let by_initializer = sums(&parts, |part| part.initializer, |it| start_of(profile, it));
        tables.push(GEMS.table(by_gem, whole, limits));
        tables.push(INITIALIZERS.table(by_initializer, whole, limits));
    }
    tables
}

/// What the boot left alive, by gem. None if that is a smaller share of `objects` than `least`.
pub fn memory_by_gem(
    loads: &Loads,
    objects: &Selection,
    limits: Limits,
    least: f64,
) -> Option<Table> {
    let (parts, scale) = (loads.boot(objects), Scale::of(objects));
    let by_gem = sums(
        &parts,
        |part| Some(part.owner),
        |it| gem_of(objects.profile, it),
    );
    (by_gem.iter().map(|row| row.1).sum::<f64>() >= least * scale.whole).then_some(())?;
    let schema = Schema::<(Place, f64)>::new(
        GEMS.key,
        "what the boot kept by gem, with the gems that each loads",
    )
    .column("size", "size", |row| scale.amount(row.1))
    .column("share", "", |row| scale.share(row.1));
    Some(
        schema.table(limits.pick(by_gem, scale.whole, |row| row.1), |row| {
            Line::about(row.0)
        }),
    )
}

/// The active samples, for [`tables`]. None if nothing was loaded.
pub fn select<'a>(loads: &Loads, digest: &Digest<'a>) -> Option<Selection<'a>> {
    (!loads.is_empty()).then(|| digest.with_loads(loads).within(Scope::Active))
}

/// The boot's amounts by place, largest first.
fn sums(
    parts: &[BootPart],
    stack_of: impl Fn(&BootPart) -> Option<StackId>,
    place_of: impl Fn(StackId) -> Place,
) -> Vec<(Place, f64)> {
    let by_stack = largest_first(
        parts
            .iter()
            .filter_map(|it| Some((stack_of(it)?, it.amount))),
    );
    largest_first(
        by_stack
            .into_iter()
            .map(|(stack, seconds)| (place_of(stack), seconds)),
    )
}

pub fn gem_of(profile: &Profile, owner: StackId) -> Place {
    let file = Place::of_method(profile, &profile.stacks[profile.stacks.leaf(owner).func]);
    Place::named(file.library().unwrap_or("(application)"), file.origin)
}

/// Where a file or a block begins.
pub fn start_of(profile: &Profile, stack: StackId) -> Place {
    let place = Place::of_method(profile, &profile.stacks[profile.stacks.leaf(stack).func]);
    match place.name.starts_with('<') {
        true => Place::named(place.file, place.origin),
        false => place,
    }
}
