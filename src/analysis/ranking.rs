//! Ranks methods, lines, files, gems or classes by weight, in time linear in the profile's size.

use super::{Grouping, Place, Selection, Tally, by_class};
use crate::profile::Origin;
use crate::rows::Rows;
use crate::stack_table::StackTable;
use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct Row {
    pub place: Place,
    /// With the place as the leaf.
    pub own: Tally,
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
        return by_class(selection).into_iter().map(row).collect();
    }
    if grouping == Grouping::Label {
        return by_labels(selection);
    }
    let (profile, table) = (selection.profile, &*selection.profile.stacks);
    let mut places = Rows::default();
    let of_frame: Vec<_> = table
        .frames
        .iter()
        .map(|&frame| Some(places.index(grouping.place(profile, frame)?)))
        .collect();
    let outside = grouping.outside().map(|place| places.index(place));
    let mut owners: Vec<Option<u32>> = Vec::with_capacity(table.stacks.len());
    for node in &table.stacks {
        owners.push(
            of_frame[node.frame.index()].or(node.parent.map_or(outside, |up| owners[up.index()])),
        );
    }

    let mut rows: Vec<_> = places.into_iter().map(Row::empty).collect();
    let mut below = vec![0.0; table.stacks.len()];
    for item in &selection.items {
        below[item.stack.index()] += item.tally.amount;
        if let Some(row) = owners[item.stack.index()] {
            rows[row as usize].own += item.tally;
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
    rows.sort_by(|a, b| {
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
    let mut sums = BTreeMap::<_, Tally>::new();
    selection
        .items
        .iter()
        .for_each(|item| *sums.entry(item.labels).or_default() += item.tally);
    let row = |(id, own): (_, Tally)| {
        let name = Some(selection.profile.labels.describe(id)).filter(|name| !name.is_empty());
        Row {
            own,
            total: own.amount,
            ..Row::empty(Place::named(
                name.unwrap_or("(no labels)".into()),
                Origin::Profiler,
            ))
        }
    };
    let mut rows: Vec<_> = sums.into_iter().map(row).collect();
    rows.sort_by(|a, b| b.total.total_cmp(&a.total));
    rows
}

impl Row {
    fn empty(place: Place) -> Self {
        Self {
            place,
            own: Tally::default(),
            total: 0.0,
            allocated: 0.0,
        }
    }
}

/// Gives each row the weight under those of its nodes that aren't under another of them.
fn add_totals(table: &StackTable, mut below: Vec<f64>, of_frame: &[Option<u32>], rows: &mut [Row]) {
    enum Step {
        Enter(usize),
        Leave(usize),
    }
    let (mut first_child, mut next_sibling) = (vec![None; below.len()], vec![None; below.len()]);
    let mut steps = Vec::new();
    for (index, node) in table.stacks.iter().enumerate().rev() {
        match node.parent {
            _ if below[index] == 0.0 => {}
            Some(parent) => {
                below[parent.index()] += below[index];
                next_sibling[index] = first_child[parent.index()].replace(index as u32);
            }
            None => steps.push(Step::Enter(index)),
        }
    }
    let mut is_open = vec![false; rows.len()];
    while let Some(step) = steps.pop() {
        match step {
            Step::Leave(row) => is_open[row] = false,
            Step::Enter(index) => {
                let row = of_frame[table.stacks[index].frame.index()].map(|row| row as usize);
                if let Some(row) = row.filter(|&row| !is_open[row]) {
                    is_open[row] = true;
                    rows[row].total += below[index];
                    steps.push(Step::Leave(row));
                }
                let children = std::iter::successors(first_child[index], |&child| {
                    next_sibling[child as usize]
                });
                steps.extend(children.map(|child| Step::Enter(child as usize)));
            }
        }
    }
}
