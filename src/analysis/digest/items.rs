//! Items that outlive their part of a profile, summed over time.

use crate::Nanos;
use crate::analysis::{Item, Selection, Tally, burst_at};
use crate::memory;
use crate::profile::{LabelsId, State};
use crate::rows::{Rows, Sums};
use crate::stack_table::StackId;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    thread: u32,
    stack: StackId,
    state: State,
    is_idle: bool,
    labels: LabelsId,
    class: Option<u32>,
}

#[derive(Default)]
struct Amounts {
    tally: Tally,
    cpu_wait: f64,
    squares: f64,
}

#[derive(Default)]
pub struct ItemSums {
    sums: Sums<Key, Amounts>,
    classes: Rows<String>,
}

impl ItemSums {
    pub fn add<'a>(&mut self, items: impl IntoIterator<Item = Item<'a>>) {
        let mut classes = FxHashMap::default();
        for item in items {
            let class = item.class.map(|name| {
                let index = || self.classes.index(name.into());
                *classes.entry(name).or_insert_with(index)
            });
            let sum = self.sums.at(Key {
                thread: item.thread,
                stack: item.stack,
                state: item.state,
                is_idle: item.is_idle,
                labels: item.labels,
                class,
            });
            sum.tally += item.tally.apart();
            sum.cpu_wait += item.cpu_wait;
            sum.squares += item.squares;
        }
    }

    /// A sum forgets which bursts its objects came in. So each object is taken to vary with all of
    /// its burst, which is exact for the total and errs on the wide side for a row.
    pub fn add_objects(&mut self, objects: Selection) {
        let mut bursts = Sums::<Nanos, f64>::default();
        for item in &objects.items {
            *bursts.at(burst_at(item.time)) += item.tally.amount;
        }
        self.add(objects.items.into_iter().map(|mut item| {
            if objects.profile.meta.has_bursts {
                let (own, all) = (item.tally.amount, *bursts.at(burst_at(item.time)));
                item.tally.variance += own * (all - own);
            }
            Item {
                thread: Item::ANY_THREAD,
                ..item
            }
        }));
    }

    /// The last part's selection, and these sums after it.
    pub fn with<'a>(&'a self, mut last: Selection<'a>) -> Selection<'a> {
        let item = |(key, sum): (&Key, &Amounts)| Item {
            thread: key.thread,
            stack: key.stack,
            state: key.state,
            is_idle: key.is_idle,
            labels: key.labels,
            time: 0,
            class: key.class.map(|index| &*self.classes[index as usize]),
            tally: sum.tally,
            cpu_wait: sum.cpu_wait,
            squares: sum.squares,
        };
        memory::extend(&mut last.items, self.sums.iter().map(item));
        last
    }
}
