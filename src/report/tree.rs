//! A call tree as a table.
//!
//! Ruby's stacks are too deep to indent at each call. So a line's only child goes straight below
//! it, and the tree is indented only where it forks.

use super::{Cell, Line, Table};
use crate::analysis::{Branch, Place, Selection, callees, callers};
use crate::memory::{self, Grow};
use crate::profile::Origin;

/// The shortest run of frames that is folded into one line.
const LEAST_FOLD: usize = 3;

/// `least` is the smallest share that is shown. With `folds`, a run of library or recursive frames
/// with next to no time of their own becomes one line.
pub fn table(of: &Selection, is_inverted: bool, least: f64, folds: bool) -> Table {
    let whole = of.total().amount;
    let branches = if is_inverted {
        callers(of, least * whole)
    } else {
        callees(of, least * whole)
    };

    let mut lines = Vec::new();
    let mut index = 0;
    while let Some(branch) = branches.get(index) {
        let run = if folds {
            (index..)
                .take_while(|&at| is_foldable(&branches, at, least * whole))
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
        memory::push(
            &mut lines,
            Line {
                depth: Some(branch.depth),
                ..Line::new(cells, place)
            },
        );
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

/// Draws the guides to the left of a tree's lines, one line after another.
///
/// All lines share one margin, so a deep tree costs no more than the part of it that is shown.
pub struct Guides {
    /// By line, last first.
    has_later_sibling: Vec<bool>,
    margin: Vec<char>,
    /// By depth, how much of the margin goes before the children of the last line at that depth.
    indents: Vec<usize>,
}

impl Guides {
    pub fn new(lines: &[Line]) -> Self {
        let mut seen = Vec::new();
        let depths = lines.iter().rev().filter_map(|line| line.depth);
        let has_later_sibling = memory::collect(depths.map(|depth| {
            seen.make_room((depth + 1).saturating_sub(seen.len()));
            seen.resize(depth + 1, false);
            std::mem::replace(&mut seen[depth], true)
        }));
        Self {
            has_later_sibling,
            margin: Vec::new(),
            indents: Vec::new(),
        }
    }

    /// The guide of the next line, which is at `depth`. Of its margin, only the last `room`
    /// characters are kept.
    pub fn next(&mut self, depth: usize, room: usize) -> String {
        let has_earlier = self.indents.len() > depth;
        let has_later = self.has_later_sibling.pop().unwrap_or(false);
        let (own, below) = match (has_earlier, has_later) {
            (_, true) => ("├ ", "│ "),
            (true, false) => ("└ ", "  "),
            (false, false) => ("", ""),
        };
        self.indents.truncate(depth);
        let indent = self.indents.last().copied().unwrap_or(0);
        self.margin.truncate(indent);
        let shown = self.margin[indent.saturating_sub(room)..].iter().copied();
        let guide = shown.chain(own.chars()).collect();

        memory::extend(&mut self.margin, below.chars());
        // The line before may stand for several folded frames.
        self.indents.make_room(depth + 1 - self.indents.len());
        self.indents.resize(depth, indent);
        self.indents.push(self.margin.len());
        guide
    }
}
