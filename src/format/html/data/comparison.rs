//! The data of a page that compares two sides, in each of some states.

use super::columns::Columns;
use super::header::Data;
use super::schema::{self, COMPARISON_PARTS};
use super::tree::{FrameRows, Places, Tree};
use crate::analysis::{CallTree, Comparison, Difference, Selection, Tally};
use crate::memory;
use crate::profile::Meta;
use std::io;

/// Each state gets three columns, by node: the node's total weight on each side, and
/// whether the change is more than noise.
pub fn of_comparisons(comparisons: &[(&'static str, Comparison)]) -> io::Result<Data> {
    let (mut calls, mut columns) = (CallTree::default(), Columns::default());
    for (scope, comparison) in comparisons {
        let nodes = comparison.measure(|work| totals(&mut calls, work));
        let mut add = |name, value: fn(&Difference) -> f64| {
            let values = nodes.iter().map(|(_, it)| value(it).round() as i64);
            columns.add(format!("{scope}.{name}"), values);
        };
        add("before", |it| it.change.before.amount * COMPARISON_PARTS);
        add("after", |it| it.change.after.amount * COMPARISON_PARTS);
        add("isReal", |it| f64::from(u8::from(!it.is_noise())));
    }
    let (mut places, mut tree) = (Places::default(), Tree::default());
    let indexes = memory::collect(calls.places.iter().map(|place| places.index(place)));
    let mut nodes = Vec::<u32>::new();
    for node in calls.nodes.iter() {
        let place = indexes[node.place as usize];
        let frame = FrameRows {
            method: place,
            // Two places may differ only in what the page doesn't show.
            line: -i64::from(node.place),
            ..FrameRows::shown_as(place)
        };
        let parent = node.parent.map(|parent| nodes[parent as usize]);
        memory::push(&mut nodes, tree.child(parent, frame));
    }
    let first = &comparisons[0].1;
    let mut data = Data::default();
    data.schema = schema::describe(first.firsts()[0]);
    (data.mode, data.unit) = (first.meta().mode, Some(first.unit()));
    data.has_states = !first.meta().has_caveat(Meta::NO_STATES);
    data.scopes = comparisons.iter().map(|&(scope, _)| scope).collect();
    data.finish(places, &tree, columns)
}

/// Adds `work` to the tree, and returns each node's total weight.
fn totals(tree: &mut CallTree, work: &Selection) -> Vec<(usize, Tally)> {
    let mut inserter = tree.inserter(work.profile, true);
    let items = work.items.iter();
    let nodes = memory::collect(items.map(|it| inserter.insert(None, it.stack, it.state)));
    let mut totals = memory::filled(Tally::default(), tree.nodes.len());
    for (node, item) in nodes.into_iter().zip(&work.items) {
        totals[node as usize] += item.tally;
    }
    for (index, node) in tree.nodes.iter().enumerate().rev() {
        if let Some(parent) = node.parent {
            let child = totals[index];
            totals[parent as usize] += child;
        }
    }
    memory::collect(totals.into_iter().enumerate())
}
