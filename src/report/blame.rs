//! Who held the GVL while others waited for it.

use super::table::TimeTable;
use super::{Limits, Table};
use crate::analysis::Attribution;
use crate::analysis::{Digest, Holder, Place, Scope};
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
pub fn table(attribution: &Attribution, digest: &Digest, limits: Limits) -> Table {
    let waited = digest.samples.within(Scope::Gvl).total().amount;
    let is_asked_for = digest.sums.filter.state == Some(Scope::Gvl);
    let is_shown = is_asked_for || waited > SIGNIFICANT * digest.own_time().total().amount;
    let blame = digest.sums.waiting.blame.iter().filter(|_| is_shown);
    let rows = largest_first(blame.map(|&(it, seconds)| (place_of(attribution, it), seconds)));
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
