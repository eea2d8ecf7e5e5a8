//! What the page's scripts draw from. Its size follows the distinct stacks, and not the samples.

use crate::analysis::{CallTree, Comparison, Item, Place, Selection, Tally, Unit};
use crate::memory;
use crate::profile::Origin;
use crate::report::printable;
use crate::report::time::{ACTIVITIES, activities};
use serde::Serialize;
use std::collections::BTreeMap;

/// How many columns the timeline has, over all of its threads and at most for one.
const COLUMN_BUDGET: usize = 60_000;
const COLUMNS: usize = 600;

#[derive(Serialize)]
pub struct Data {
    unit: Unit,
    duration: f64,
    activities: Vec<(&'static str, &'static str)>,
    /// A name, a location and an origin.
    places: Vec<(String, String, Origin)>,
    /// A parent and a place.
    nodes: Vec<(Option<u32>, u32)>,
    threads: Vec<Track>,
    /// In a comparison, by node: the weight under it before, and whether its change is only noise.
    before: Option<Vec<(f64, bool)>>,
}

#[derive(Serialize)]
struct Track {
    name: String,
    /// A node, an activity and an amount.
    weights: Vec<(u32, usize, f64)>,
    /// For each stretch of time, the percentage of it that each activity took.
    columns: Vec<[u8; ACTIVITIES.len()]>,
}

pub fn of_profile(all: &Selection) -> Data {
    let (profile, mut tree) = (all.profile, CallTree::default());
    let has_timeline = all.unit == Unit::Seconds && !profile.meta.lacks_times;
    let columns = if has_timeline {
        (COLUMN_BUDGET / profile.threads.len().max(1)).clamp(50, COLUMNS)
    } else {
        0
    };
    let has_processes = profile.process_count() > 1;
    let mut inserter = tree.inserter(profile, false);
    let track = |items: &[Item]| {
        let thread = &profile.threads[items[0].thread as usize];
        let name = printable(&thread.identity.name);
        Track {
            name: if has_processes {
                format!("{name} [{}]", thread.pid)
            } else {
                name.into()
            },
            weights: sum_by_node(items, |item| inserter.insert(None, item.stack, item.state)),
            columns: timeline(
                all,
                items,
                thread.started_at.saturating_sub(profile.meta.started_at),
                columns,
            ),
        }
    };
    let threads = memory::collect(all.items.chunk_by(|a, b| a.thread == b.thread).map(track));

    assemble(all, &tree, threads)
}

pub fn of_comparison(comparison: &Comparison) -> Data {
    let (mut tree, mut after) = (CallTree::default(), Vec::new());
    let differences = comparison.measure(|work| {
        let mut inserter = tree.inserter(work.profile, true);
        let nodes = memory::collect(
            work.items
                .iter()
                .map(|it| inserter.insert(None, it.stack, it.state)),
        );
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
    });
    let runs = &comparison.sides[1];
    for run in runs {
        let mut inserter = tree.inserter(run.work.profile, true);
        let weights = sum_by_node(&run.work.items, |it| {
            inserter.insert(None, it.stack, it.state)
        });
        let mean =
            |(node, activity, amount): (_, _, f64)| (node, activity, amount / runs.len() as f64);
        memory::extend(&mut after, weights.into_iter().map(mean));
    }
    let before = differences
        .iter()
        .map(|(_, it)| (it.change.before.amount, it.is_noise()));
    let threads = vec![Track {
        name: String::new(),
        weights: after,
        columns: Vec::new(),
    }];
    Data {
        before: Some(memory::collect(before)),
        ..assemble(comparison.firsts()[1], &tree, threads)
    }
}

fn assemble(of: &Selection, tree: &CallTree, threads: Vec<Track>) -> Data {
    let place = |place: &Place| {
        (
            printable(&place.name).into(),
            printable(&place.location()).into(),
            place.origin,
        )
    };
    Data {
        unit: of.unit,
        duration: of.profile.meta.duration() as f64 / 1e9,
        activities: ACTIVITIES
            .iter()
            .map(|activity| (activity.key, activity.heading))
            .collect(),
        places: memory::collect(tree.places.iter().map(place)),
        nodes: memory::collect(tree.nodes.iter().map(|node| (node.parent, node.place))),
        threads,
        before: None,
    }
}

fn sum_by_node(items: &[Item], mut node_of: impl FnMut(&Item) -> u32) -> Vec<(u32, usize, f64)> {
    let mut sums = BTreeMap::<_, f64>::new();
    for item in items {
        memory::check();
        let node = node_of(item);
        for (activity, amount) in activities(item) {
            *sums.entry((node, activity)).or_default() += amount;
        }
    }
    let row = |((node, activity), amount): (_, f64)| (node, activity, (amount * 1e9).round() / 1e9);
    memory::collect(sums.into_iter().map(row))
}

/// A sample has one time and a length. It begins where the last one ended, unless its time shows a
/// gap between them, as a pause or a filter leaves.
fn timeline(
    all: &Selection,
    items: &[Item],
    started_at: u64,
    count: usize,
) -> Vec<[u8; ACTIVITIES.len()]> {
    let meta = &all.profile.meta;
    let width = meta.duration().max(1) as f64 / count.max(1) as f64;
    let mut columns = vec![[0.0; ACTIVITIES.len()]; count];
    let mut end = started_at as f64 / width;
    for item in items {
        let (seen, length) = (
            item.time.saturating_sub(meta.started_at) as f64 / width,
            item.tally.amount * 1e9 / width,
        );
        let start = end.max(seen - length - 2.0 * meta.period as f64 / width);
        end = start + length;
        for (index, column) in columns
            .iter_mut()
            .enumerate()
            .take((end as usize).saturating_add(1))
            .skip(start as usize)
        {
            let filled = end.min(index as f64 + 1.0) - start.max(index as f64);
            for (activity, amount) in activities(item).filter(|&(_, amount)| amount > 0.0) {
                column[activity] += filled * amount / item.tally.amount;
            }
        }
    }
    columns
        .into_iter()
        .map(|column| column.map(|share| (share * 100.0).round() as u8))
        .collect()
}
