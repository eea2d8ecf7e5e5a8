//! Where a boot's time went: by required file, by gem and by initializer.

use super::Table;
use super::time::table;
use crate::analysis::{BootPart, Filter, Grouping, Loads, Place, Scope, Selection, Unit, rank};
use crate::profile::{Origin, Profile};
use crate::rows::largest_first;
use crate::sort;
use crate::stack_table::StackId;

/// Loading that is less of the time than this isn't shown unasked.
const LEAST_SHARE: f64 = 0.1;

/// `active` is from [`Selection::of_loads`].
pub fn tables(active: &Selection, top: usize, is_asked_for: bool) -> Vec<Table> {
    let (profile, whole) = (active.profile, active.total().amount);
    let mut files = rank(active, Grouping::Require);
    if !is_asked_for && files.iter().map(|row| row.own.amount).sum::<f64>() < LEAST_SHARE * whole {
        return Vec::new();
    }
    sort::descending(&mut files, |row| row.total);
    let title = "slowest required files".into();
    let mut tables = vec![table(
        "requires",
        title,
        active,
        files.into_iter().take(top),
    )];
    if active.unit == Unit::Seconds {
        let parts = Loads::new(profile).boot(active);
        let by_gem = sums(&parts, |part| Some(part.owner), |it| gem_of(profile, it));
        let by_initializer = sums(&parts, |part| part.initializer, |it| start_of(profile, it));
        for (key, title, mut rows) in [
            (
                "boot_gems",
                "the boot by gem, with the gems that each loads",
                by_gem,
            ),
            ("initializers", "slowest initializers", by_initializer),
        ] {
            rows.truncate(top);
            tables.push(Table::of_times(key, title, "took", whole, rows));
        }
    }
    tables
}

/// The active samples, for [`tables`]. None if nothing was loaded.
pub fn select<'a>(loads: &Loads, profile: &'a Profile, filter: &Filter) -> Option<Selection<'a>> {
    (!loads.is_empty()).then(|| Selection::of_loads(loads, profile, filter).within(Scope::Active))
}

/// Largest first.
pub fn sums(
    parts: &[BootPart],
    stack_of: impl Fn(&BootPart) -> Option<StackId>,
    place_of: impl Fn(StackId) -> Place,
) -> Vec<(Place, f64)> {
    let by_stack = largest_first(
        parts
            .iter()
            .filter_map(|it| Some((stack_of(it)?, it.seconds))),
    );
    largest_first(
        by_stack
            .into_iter()
            .map(|(stack, seconds)| (place_of(stack), seconds)),
    )
}

pub fn gem_of(profile: &Profile, owner: StackId) -> Place {
    let file = Place::of_method(profile, &profile.stacks[profile.stacks.leaf(owner).func]);
    let gem = file.library().filter(|_| file.origin != Origin::App);
    Place::named(gem.unwrap_or("(application)"), file.origin)
}

/// Where a file or a block begins.
pub fn start_of(profile: &Profile, stack: StackId) -> Place {
    let place = Place::of_method(profile, &profile.stacks[profile.stacks.leaf(stack).func]);
    match place.name.starts_with('<') {
        true => Place::named(place.file, place.origin),
        false => place,
    }
}
