//! Sums objects by class.

use super::{Selection, Tally};
use crate::Nanos;
use crate::memory::{self, Grow};
use crate::sort;
use rustc_hash::FxHashMap;

#[derive(Debug, PartialEq)]
pub struct ClassTotal<'a> {
    pub name: &'a str,
    pub tally: Tally,
    /// The median, at the end of the profile.
    pub age: Nanos,
}

/// Largest first.
pub fn by_class<'a>(objects: &Selection<'a>) -> Vec<ClassTotal<'a>> {
    let mut classes = FxHashMap::<&str, (Tally, Vec<Nanos>)>::default();
    for item in &objects.items {
        classes.make_room(1);
        let (tally, times) = classes.entry(item.class.unwrap_or_default()).or_default();
        *tally += item.tally;
        memory::push(times, item.time);
    }
    let total = |(name, (tally, mut times)): (_, (_, Vec<Nanos>))| {
        let middle = times.len() / 2;
        let born = *times.select_nth_unstable(middle).1;
        ClassTotal {
            name,
            tally,
            age: objects.profile.meta.stopped_at.saturating_sub(born),
        }
    };
    let mut totals = memory::collect(classes.into_iter().map(total));
    sort::by(&mut totals, |a, b| {
        b.tally
            .amount
            .total_cmp(&a.tally.amount)
            .then(a.name.cmp(b.name))
    });
    totals
}
