//! Who held the GVL while others waited for it.

use super::attribution::Attribution;
use super::table::TimeTable;
use super::{Limits, Table};
use crate::analysis::{Filter, Holder, Place, Scope, Selection, Unit, gvl_blame};
use crate::profile::Origin;
use crate::rows::largest_first;

/// Waits that are less of the active time than this aren't worth a table.
const SIGNIFICANT: f64 = 0.05;

pub const TABLE: TimeTable = TimeTable {
    key: "gvl_blame",
    title: "who held the GVL meanwhile",
    column: "waited",
};

/// A row is the holder's innermost application method, with its labels or else its thread.
pub fn table(attribution: &Attribution, all: &Selection, filter: &Filter, limits: Limits) -> Table {
    let (profile, waited) = (all.profile, all.within(Scope::Gvl).total().amount);
    let is_asked_for = filter.state == Some(Scope::Gvl);
    let is_shown = all.unit == Unit::Seconds
        && !profile.meta.lacks_times
        && (is_asked_for || waited > SIGNIFICANT * all.within(Scope::Active).total().amount);
    let blame = if is_shown {
        gvl_blame(profile, filter)
    } else {
        Vec::new()
    };
    let rows = largest_first(
        blame
            .into_iter()
            .map(|(holder, seconds)| (place_of(attribution, holder), seconds)),
    );
    TABLE.table(rows, waited, limits)
}

pub fn place_of(attribution: &Attribution, holder: Option<Holder>) -> Place {
    let profile = attribution.profile;
    let Some(holder) = holder else {
        let name = match profile.meta.has_every_thread {
            true => "(a hand-over: nobody held it)",
            false => "(a hand-over, or a thread that isn't in the profile)",
        };
        return Place::named(name, Origin::Profiler);
    };
    let method = Place::of_method(
        profile,
        &profile.stacks[attribution.frame(holder.stack).func],
    );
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
