//! Draws the guides to the left of a tree's lines, one line after another.

use super::Line;
use crate::memory;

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
        // A depth takes an indent and two characters of margin, in lists that may double.
        memory::require(48 * lines.len());
        let mut seen = Vec::new();
        let depths = lines.iter().rev().filter_map(|line| line.depth);
        let has_later_sibling = Vec::from_iter(depths.map(|depth| {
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

        self.margin.extend(below.chars());
        // The line before may stand for several folded frames.
        self.indents.resize(depth, indent);
        self.indents.push(self.margin.len());
        guide
    }
}
