//! Who held the GVL while others waited for it.

use super::Table;
use super::culprit::Culprits;
use crate::analysis::{Filter, Holder, Place, Scope, Selection, gvl_blame};
use crate::profile::Origin;
use crate::rows::largest_first;

/// Waits that are less of the active time than this aren't worth a table.
const SIGNIFICANT: f64 = 0.05;

/// By the holder's labels, or without any, its thread; and by the application's innermost method.
pub fn table(culprits: &Culprits, all: &Selection, filter: &Filter, top: usize) -> Table {
    let (profile, waited) = (all.profile, all.within(Scope::Gvl).total().amount);
    let is_asked_for = filter.state == Some(Scope::Gvl);
    let is_shown = !profile.meta.lacks_times
        && (is_asked_for || waited > SIGNIFICANT * all.within(Scope::Active).total().amount);
    let blame = if is_shown {
        gvl_blame(profile, filter)
    } else {
        Vec::new()
    };
    let rows = largest_first(
        blame
            .into_iter()
            .map(|(holder, seconds)| (place_of(culprits, holder), seconds)),
    );
    Table::of_times(
        "gvl_blame",
        "who held the GVL meanwhile",
        "waited",
        waited,
        rows.into_iter().take(top),
    )
}

pub fn place_of(culprits: &Culprits, holder: Option<Holder>) -> Place {
    let profile = culprits.profile;
    let Some(holder) = holder else {
        let name = match profile.meta.has_every_thread {
            true => "(a hand-over: nobody held it)",
            false => "(a hand-over, or a thread that isn't in the profile)",
        };
        return Place::named(name, Origin::Profiler);
    };
    let method = Place::of_method(profile, &profile.stacks[culprits.frame(holder.stack).func]);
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
