//! Who held the GVL while others waited for it.

use super::{Cell, Table};
use crate::analysis::{Filter, Holder, Place, Scope, Selection, Unit, gvl_blame, innermost_frames};
use crate::memory::{self, Grow};
use crate::profile::{Origin, Profile};
use crate::stack_table::Frame;
use rustc_hash::FxHashMap;

/// Waits that are less of the active time than this aren't worth a table.
const SIGNIFICANT: f64 = 0.05;

/// By the holder's labels, or without any, its thread; and by the application's innermost method.
pub fn table(all: &Selection, filter: &Filter, top: usize) -> Table {
    let (profile, waited) = (all.profile, all.within(Scope::Gvl).total().amount);
    let is_asked_for = filter.state == Some(Scope::Gvl);
    let is_shown = !profile.meta.lacks_times
        && (is_asked_for || waited > SIGNIFICANT * all.within(Scope::Active).total().amount);
    let rows = if is_shown {
        by_place(profile, filter)
    } else {
        Vec::new()
    };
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

/// Largest first.
fn by_place(profile: &Profile, filter: &Filter) -> Vec<(Place, f64)> {
    let table = &*profile.stacks;
    let in_app = innermost_frames(table, |frame| {
        profile.meta.roots.locate_func(&table[frame.func]).0 == Origin::App
    });
    let mut sums = FxHashMap::<Place, f64>::default();
    for (holder, seconds) in gvl_blame(profile, filter) {
        let place = match holder {
            Some(holder) => {
                let frame = in_app[holder.stack.index()].unwrap_or(table[holder.stack].frame);
                place_of(profile, holder, table[frame])
            }
            None => Place::named("(a thread that isn't in the profile)", Origin::Profiler),
        };
        sums.make_room(1);
        *sums.entry(place).or_default() += seconds;
    }
    let mut rows = memory::collect(sums);
    memory::require(size_of_val(&*rows));
    rows.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.name.cmp(&b.0.name)));
    rows
}

fn place_of(profile: &Profile, holder: Holder, frame: Frame) -> Place {
    let method = Place::of_method(profile, &profile.stacks[frame.func]);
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
