//! The stacks and the names that a page's event tables refer to.

use super::columns::Columns;
use crate::analysis::{Grouping, Place};
use crate::memory::{self, Grow};
use crate::profile::{Origin, Profile, State};
use crate::report::printable;
use crate::rows::Rows;
use crate::stack_table::{FrameId, StackId};
use rustc_hash::FxHashMap;

/// The column `places.origin` has indexes into this.
pub const ORIGINS: [Origin; 7] = [
    Origin::App,
    Origin::Gem,
    Origin::Rails,
    Origin::Stdlib,
    Origin::CFunction,
    Origin::Native,
    Origin::Profiler,
];

/// Places, with each name and each file only once.
#[derive(Default)]
pub struct Places {
    pub strings: Rows<String>,
    /// A name, a file, a line and an origin.
    rows: Rows<[i64; 4]>,
}

impl Places {
    pub fn string(&mut self, text: &str) -> i64 {
        self.strings.index(printable(text).into()).into()
    }

    pub fn index(&mut self, place: &Place) -> i64 {
        let origin = ORIGINS.iter().position(|&origin| origin == place.origin);
        let [name, file] = [&place.name, &place.file].map(|text| self.string(text));
        let row = [name, file, place.line.into(), origin.unwrap_or(0) as i64];
        self.rows.index(row).into()
    }

    /// None is -1.
    pub fn optional(&mut self, place: Option<Place>) -> i64 {
        place.map_or(-1, |place| self.index(&place))
    }

    pub fn write(&self, columns: &mut Columns) {
        for (index, name) in ["name", "file", "line", "origin"].into_iter().enumerate() {
            columns.add(
                format!("places.{name}"),
                self.rows.iter().map(|row| row[index]),
            );
        }
    }
}

/// A frame's place as a box of the flame graph, and as a row of each table. -1 leaves its weight to
/// its caller's row.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FrameRows {
    pub shown: i64,
    pub line: i64,
    pub method: i64,
    pub code_line: i64,
    pub app_line: i64,
}

impl FrameRows {
    /// A frame that is drawn in the graph, but is a row of no table.
    pub fn shown_as(shown: i64) -> Self {
        Self {
            shown,
            line: 0,
            method: -1,
            code_line: -1,
            app_line: -1,
        }
    }
}

/// Only the stacks that were asked for. A parent always has a lower index.
#[derive(Default)]
pub struct Tree {
    frames: Rows<FrameRows>,
    nodes: Rows<(Option<u32>, u32)>,
    by_frame: FxHashMap<FrameId, u32>,
    by_stack: FxHashMap<StackId, u32>,
    /// The frames for states that have a leaf of their own.
    by_state: FxHashMap<State, u32>,
}

impl Tree {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn child(&mut self, parent: Option<u32>, frame: FrameRows) -> u32 {
        let frame = self.frames.index(frame);
        self.nodes.index((parent, frame))
    }

    /// The node for a sample. GC and waiting for the GVL get a leaf of their own.
    pub fn insert(
        &mut self,
        profile: &Profile,
        places: &mut Places,
        stack: StackId,
        state: State,
    ) -> u32 {
        let table = &*profile.stacks;
        let (mut node, mut missing) = (None, Vec::new());
        for id in std::iter::successors(Some(stack), |&id| table[id].parent) {
            node = self.by_stack.get(&id).copied();
            if node.is_some() {
                break;
            }
            memory::push(&mut missing, id);
        }
        while let Some(id) = missing.pop() {
            let frame = self.frame(profile, places, table[id].frame);
            self.by_stack.make_room(1);
            node = Some(
                *self
                    .by_stack
                    .entry(id)
                    .or_insert(self.nodes.index((node, frame))),
            );
        }
        let Some(leaf) = state.own_leaf() else {
            return node.expect("a stack has a frame");
        };
        let frame = *self.by_state.entry(state).or_insert_with(|| {
            let place = places.index(&Place::named(leaf.name(), Origin::Profiler));
            self.frames.index(FrameRows::shown_as(place))
        });
        self.nodes.index((node, frame))
    }

    fn frame(&mut self, profile: &Profile, places: &mut Places, id: FrameId) -> u32 {
        self.by_frame.make_room(1);
        *self.by_frame.entry(id).or_insert_with(|| {
            let frame = profile.stacks[id];
            let [method, code_line, app_line] = [Grouping::Method, Grouping::Line, Grouping::App]
                .map(|grouping| places.optional(grouping.place(profile, frame)));
            self.frames.index(FrameRows {
                shown: method,
                line: frame.line.into(),
                method,
                code_line,
                app_line,
            })
        })
    }

    pub fn write(&self, columns: &mut Columns) {
        // Most nodes come just after their parent.
        let distance = |(index, &(parent, _)): (i64, &(Option<u32>, u32))| {
            parent.map_or(0, |parent| index - i64::from(parent))
        };
        columns.add("nodes.up", (0..).zip(self.nodes.iter()).map(distance));
        columns.add("nodes.frame", self.nodes.iter().map(|node| node.1.into()));
        let frames = || self.frames.iter();
        columns.add("frames.shown", frames().map(|it| it.shown));
        columns.add("frames.line", frames().map(|it| it.line));
        columns.add("frames.method", frames().map(|it| it.method));
        columns.add("frames.codeLine", frames().map(|it| it.code_line));
        columns.add("frames.appLine", frames().map(|it| it.app_line));
    }
}
