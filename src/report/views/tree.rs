//! `--tree` and `--inverted`: a call tree as a table.
//!
//! Ruby's stacks are too deep to indent at each call. So a line's only child goes straight below
//! it, and the tree is indented only where it forks.

use crate::analysis::{Branch, Place, Selection, callees, callers};
use crate::profile::Origin;
use crate::report::options::{Options, View};
use crate::report::{Cell, Line, Scale, Schema, Table};

/// The shortest run of frames that is folded into one line.
const LEAST_FOLD: usize = 3;

enum Row<'a> {
    Call(&'a Branch),
    /// A run of library or recursive frames with next to no time of their own.
    Fold(&'a [Branch]),
}

pub fn table(of: &Selection, options: &Options) -> Table {
    let scale = Scale::of(of);
    let least = options.threshold / 100.0 * scale.whole;
    let (branches, key, title) = match options.view {
        View::Inverted => (callers(of, least), "inverted", "callers, from each leaf up"),
        _ => (callees(of, least), "tree", "call tree"),
    };
    let mut index = 0;
    let rows = std::iter::from_fn(|| {
        let (first, rest) = (branches.get(index)?, &branches[index..]);
        let folds = |&at: &usize| !options.json && is_foldable(&branches, at, least);
        let (row, length) = match (index..).take_while(folds).count() {
            ..LEAST_FOLD => (Row::Call(first), 1),
            run => (Row::Fold(&rest[..run]), run),
        };
        index += length;
        Some(row)
    });
    let of_call = |cell: fn(Scale, &Branch) -> Cell| {
        move |row: &Row| match row {
            Row::Call(branch) => cell(scale, branch),
            Row::Fold(_) => Cell::Empty,
        }
    };
    let own = of_call(|scale, it| scale.amount(it.own).only_if(it.own > 0.0));
    Schema::new(key, title)
        .column(
            "total",
            "total",
            of_call(|scale, it| scale.amount(it.total)),
        )
        .column("share", "", of_call(|scale, it| scale.share(it.total)))
        .column("self", "self", own)
        .table(rows, subject)
}

fn subject(row: Row) -> Line {
    let (place, depth) = match row {
        Row::Call(branch) => (branch.place.clone(), branch.depth),
        Row::Fold(run) => {
            let name = format!("… {} frames", run.len());
            (Place::named(name, Origin::Profiler), run[0].depth)
        }
    };
    Line {
        depth: Some(depth),
        ..Line::about(place)
    }
}

/// Whether a branch is in the middle of an unbranched chain, takes less than `least` from it, and
/// is a library's frame or a recursive call.
fn is_foldable(branches: &[Branch], index: usize, least: f64) -> bool {
    let Some([parent, branch, child]) = branches
        .get(index.saturating_sub(1)..)
        .and_then(<[_]>::first_chunk)
    else {
        return false;
    };
    let is_chain =
        index > 0 && [parent.depth + 1, child.depth.saturating_sub(1)] == [branch.depth; 2];
    let repeats = branches[index.saturating_sub(3)..index]
        .iter()
        .any(|above| above.place == branch.place);
    let is_library = !matches!(branch.place.origin, Origin::App | Origin::Profiler);
    is_chain && parent.total - child.total < least && (is_library || repeats)
}
