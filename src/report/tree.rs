//! A call tree as a table.
//!
//! Ruby's stacks are too deep to indent at each call. So a line's only child goes straight below it,
//! and the tree is indented only where it forks.

use super::{Cell, Line, Table};
use crate::analysis::{Branch, Place, Selection, callees, callers};
use crate::profile::Origin;

/// The shortest run of frames that is folded into one line.
const LEAST_FOLD: usize = 3;

/// `least` is the smallest share that is shown. With `folds`, frames that only pass their time on
/// are counted instead, if they are a library's or a recursion.
pub fn table(of: &Selection, is_inverted: bool, least: f64, folds: bool) -> Table {
    let whole = of.total().amount;
    let branches = if is_inverted {
        callers(of, least * whole)
    } else {
        callees(of, least * whole)
    };
    let guides = guides(&branches);
    let mut lines = Vec::new();
    let mut index = 0;
    while let Some(branch) = branches.get(index) {
        let run = if folds {
            (index..)
                .take_while(|&at| passes_on(&branches, at, least * whole))
                .count()
        } else {
            0
        };
        let own = if branch.own > 0.0 {
            Cell::Amount(branch.own, of.unit)
        } else {
            Cell::Empty
        };
        let (cells, place) = match run {
            ..LEAST_FOLD => (
                vec![
                    Cell::Amount(branch.total, of.unit),
                    Cell::share(branch.total, whole),
                    own,
                ],
                branch.place.clone(),
            ),
            _ => (
                vec![Cell::Empty; 3],
                Place::named(format!("… {run} frames"), Origin::Profiler),
            ),
        };
        lines.push(Line {
            cells,
            place,
            branch: Some((branch.depth, guides[index].clone())),
        });
        index += if run < LEAST_FOLD { 1 } else { run };
    }
    let (key, title) = if is_inverted {
        ("inverted", "callers, from each leaf up")
    } else {
        ("tree", "call tree")
    };
    Table {
        lines,
        ..Table::new(
            key,
            title,
            &[("total", "total"), ("share", ""), ("self", "self")],
            [],
        )
    }
}

/// Whether a branch is in the middle of a chain, adds nothing to it, and is of little interest.
fn passes_on(branches: &[Branch], index: usize, least: f64) -> bool {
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

fn guides(branches: &[Branch]) -> Vec<String> {
    let (mut has_later_sibling, mut seen) = (vec![false; branches.len()], Vec::new());
    for (index, branch) in branches.iter().enumerate().rev() {
        seen.resize(branch.depth + 1, false);
        has_later_sibling[index] = std::mem::replace(&mut seen[branch.depth], true);
    }
    // By depth, what goes before the lines under the branch that is open there.
    let mut margins: Vec<String> = Vec::new();
    let guide = |(branch, has_later): (&Branch, bool)| {
        let has_earlier = margins.len() > branch.depth;
        margins.truncate(branch.depth);
        let margin = margins.last().cloned().unwrap_or_default();
        let (own, below) = match (has_earlier, has_later) {
            (_, true) => ("├ ", "│ "),
            (true, false) => ("└ ", "  "),
            (false, false) => ("", ""),
        };
        margins.push(format!("{margin}{below}"));
        margin + own
    };
    branches.iter().zip(has_later_sibling).map(guide).collect()
}
