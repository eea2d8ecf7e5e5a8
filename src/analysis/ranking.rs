//! Ranks methods, lines, files, gems or classes by weight, in time linear in the profile's size.

use super::{Grouping, Item, Loads, Place, Selection, Tally, by_class};
use crate::profile::{Origin, State};
use crate::rows::Rows;
use crate::stack_table::{Frame, StackTable};
use crate::{memory, sort};
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct Row {
    pub place: Place,
    /// With the place as the leaf.
    pub own: Tally,
    /// The part of that in GC.
    pub gc: f64,
    /// With the place anywhere on the stack. Recursion counts once.
    pub total: f64,
    /// In a retained profile, how many objects it allocated, survivors or not.
    pub allocated: f64,
}

/// Every place that has some weight, by its own, largest first.
pub fn rank(selection: &Selection, grouping: Grouping) -> Vec<Row> {
    if grouping == Grouping::Class && selection.is_of_objects() {
        let row = |class: super::ClassTotal| Row {
            own: class.tally,
            total: class.tally.amount,
            ..Row::empty(Place::named(class.name, Origin::Profiler))
        };
        return memory::collect(by_class(selection).into_iter().map(row));
    }
    if grouping == Grouping::Label {
        return by_labels(selection);
    }
    let (profile, table) = (selection.profile, &*selection.profile.stacks);
    let mut places = Rows::default();
    let loads = (grouping == Grouping::Require).then(|| Loads::new(profile));
    let place_of = |&frame: &Frame| {
        let counts = loads.as_ref().is_none_or(|loads| loads.is_file(frame.func));
        Some(places.index(grouping.place(profile, frame).filter(|_| counts)?))
    };
    let of_frame = memory::collect(table.frames.iter().map(place_of));
    let outside = grouping.outside().map(|place| places.index(place));
    let mut owners = memory::filled(None, table.stacks.len());
    for (index, node) in table.stacks.iter().enumerate() {
        let callers = node.parent.map_or(outside, |up| owners[up.index()]);
        owners[index] = of_frame[node.frame.index()].or(callers);
    }

    let mut rows = memory::collect(places.into_iter().map(Row::empty));
    let mut below = memory::filled(0.0, table.stacks.len());
    for item in &selection.items {
        below[item.stack.index()] += item.tally.amount;
        if let Some(row) = owners[item.stack.index()] {
            rows[row as usize].add(item);
        }
    }
    for &(stack, allocated) in &selection.allocated {
        if let Some(row) = owners[stack.index()] {
            rows[row as usize].allocated += allocated;
        }
    }
    add_totals(table, below, &of_frame, &mut rows);

    rows.iter_mut()
        .for_each(|row| row.total = row.total.max(row.own.amount));
    rows.retain(|row| row.total > 0.0);
    sort::by(&mut rows, |a, b| {
        let by_weight = b
            .own
            .amount
            .total_cmp(&a.own.amount)
            .then(b.total.total_cmp(&a.total));
        by_weight.then_with(|| a.place.name.cmp(&b.place.name))
    });
    rows
}

fn by_labels(selection: &Selection) -> Vec<Row> {
    let mut sums = BTreeMap::new();
    for item in &selection.items {
        let row = sums.entry(item.labels).or_insert_with(|| {
            let name = Some(selection.profile.labels.describe(item.labels))
                .filter(|name| !name.is_empty());
            Row::empty(Place::named(
                name.unwrap_or("(no labels)".into()),
                Origin::Profiler,
            ))
        });
        row.add(item);
        row.total = row.own.amount;
    }
    let mut rows = memory::collect(sums.into_values());
    sort::descending(&mut rows, |row| row.total);
    rows
}

impl Row {
    /// What reports call self time: without the collections that the place set off.
    pub fn without_gc(&self) -> f64 {
        (self.own.amount - self.gc).max(0.0)
    }

    fn add(&mut self, item: &Item) {
        self.own += item.tally;
        self.gc += if item.state == State::Gc {
            item.tally.amount
        } else {
            0.0
        };
    }

    fn empty(place: Place) -> Self {
        Self {
            place,
            own: Tally::default(),
            gc: 0.0,
            total: 0.0,
            allocated: 0.0,
        }
    }
}

/// Adds up each row's total. A node counts only if no ancestor has the same row, so recursion
/// counts once.
fn add_totals(table: &StackTable, mut below: Vec<f64>, of_frame: &[Option<u32>], rows: &mut [Row]) {
    enum Step {
        Enter(usize),
        Leave(usize),
    }
    let mut first_child = memory::filled(None, below.len());
    let mut next_sibling = memory::filled(None, below.len());
    let mut steps = Vec::new();
    for (index, node) in table.stacks.iter().enumerate().rev() {
        match node.parent {
            _ if below[index] == 0.0 => {}
            Some(parent) => {
                below[parent.index()] += below[index];
                next_sibling[index] = first_child[parent.index()].replace(index as u32);
            }
            None => memory::push(&mut steps, Step::Enter(index)),
        }
    }
    let mut is_open = memory::filled(false, rows.len());
    while let Some(step) = steps.pop() {
        match step {
            Step::Leave(row) => is_open[row] = false,
            Step::Enter(index) => {
                let row = of_frame[table.stacks[index].frame.index()].map(|row| row as usize);
                if let Some(row) = row.filter(|&row| !is_open[row]) {
                    is_open[row] = true;
                    rows[row].total += below[index];
                    memory::push(&mut steps, Step::Leave(row));
                }
                let children = std::iter::successors(first_child[index], |&child| {
                    next_sibling[child as usize]
                });
                memory::extend(
                    &mut steps,
                    children.map(|child| Step::Enter(child as usize)),
                );
            }
        }
    }
}
