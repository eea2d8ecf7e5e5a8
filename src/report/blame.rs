//! Who held the GVL while others waited for it.

use super::{Cell, Table};
use crate::analysis::{Filter, Grouping, Holder, Place, Scope, Selection, Unit, gvl_blame};
use crate::profile::{Origin, Profile};
use rustc_hash::FxHashMap;

/// Waits that are less of the active time than this aren't worth a table.
const SIGNIFICANT: f64 = 0.05;

/// By the holder's labels, or without any, its thread; and by the application's innermost method.
pub fn table(all: &Selection, filter: &Filter, top: usize) -> Table {
    let (profile, waited) = (all.profile, all.within(Scope::Gvl).total().amount);
    let is_asked_for = filter.state == Some(Scope::Gvl);
    let is_shown = !profile.meta.lacks_times
        && (is_asked_for || waited > SIGNIFICANT * all.within(Scope::Active).total().amount);
    let mut sums = FxHashMap::<Place, f64>::default();
    for (holder, seconds) in if is_shown {
        gvl_blame(profile, filter)
    } else {
        Vec::new()
    } {
        let outsider = || Place::named("(a thread that isn't in the profile)", Origin::Profiler);
        *sums
            .entry(holder.map_or_else(outsider, |holder| place_of(profile, holder)))
            .or_default() += seconds;
    }
    let mut rows: Vec<_> = sums.into_iter().collect();
    rows.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.name.cmp(&b.0.name)));
    let line = |(place, seconds)| {
        (
            vec![
                Cell::Amount(seconds, Unit::Seconds),
                Cell::share(seconds, waited),
            ],
            place,
        )
    };
    let columns = [("waited", "waited"), ("share", "")];
    Table {
        is_prose: true,
        ..Table::new(
            "gvl_blame",
            "who held the GVL meanwhile",
            &columns,
            rows.into_iter().take(top).map(line),
        )
    }
}

fn place_of(profile: &Profile, holder: Holder) -> Place {
    let methods = || {
        profile
            .stacks
            .frames_of(holder.stack)
            .filter_map(|frame| Grouping::Method.place(profile, frame))
    };
    let method = methods()
        .find(|place| place.origin == Origin::App)
        .or_else(|| methods().next());
    let method = method.unwrap_or_else(|| Place::named("", Origin::Profiler));
    let whose = match profile.labels.describe(holder.labels) {
        labels if labels.is_empty() => {
            format!("in {}", profile.everyone()[holder.thread].identity.name)
        }
        labels => format!("on {labels}"),
    };
    Place {
        name: format!("{} {whose}", method.name),
        ..method
    }
}
