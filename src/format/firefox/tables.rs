//! A file's stack, frame, function and string tables: the part of the profile's that a thread uses,
//! or that all of them use.

use super::category::Category;
use super::columns::{Column, Entries, Table, columns};
use super::schema;
use super::shared::{TextFields, replace_texts};
use crate::memory::{self, Grow};
use crate::profile::{Datum, Profile, State};
use crate::rows::Rows;
use crate::stack_table::{Branches, FrameId, Func, FuncId, Node, Placeholder, StackId};
use rustc_hash::FxHashMap;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::json;
use std::borrow::Cow;

/// `vernier view` tries to open any file whose name isn't in angle brackets.
pub const NO_FILE: &str = "<none>";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FuncRow {
    name: u32,
    file: u32,
    /// The two that `file` is short for.
    paths: [u32; 2],
    line: i32,
    category: Category,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct FrameRow {
    func: u32,
    line: i32,
    category: Category,
}

pub struct Tables<'a> {
    profile: &'a Profile,
    /// None for one thread's own tables.
    text_fields: Option<TextFields>,
    strings: Rows<Cow<'a, str>>,
    funcs: Rows<FuncRow>,
    frames: Rows<FrameRow>,
    /// These nodes' ids are rows of this file, and not of the profile.
    stacks: Vec<Node>,
    branches: Branches,
    known_frames: FxHashMap<FrameId, u32>,
    known_funcs: FxHashMap<FuncId, u32>,
    known_stacks: FxHashMap<StackId, u32>,
}

impl<'a> Tables<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self {
            profile,
            text_fields: None,
            strings: Rows::default(),
            funcs: Rows::default(),
            frames: Rows::default(),
            stacks: Vec::new(),
            branches: Branches::default(),
            known_frames: FxHashMap::default(),
            known_funcs: FxHashMap::default(),
            known_stacks: FxHashMap::default(),
        }
    }

    pub fn shared(profile: &'a Profile, text_fields: TextFields) -> Self {
        Self {
            text_fields: Some(text_fields),
            ..Self::new(profile)
        }
    }

    /// A marker's payload, with indexes of strings in place of the texts that are shared.
    pub fn payload(&mut self, data: Datum) -> Datum {
        let mut data = schema::typed(data);
        if let Some(text_fields) = &self.text_fields {
            replace_texts(&mut data, text_fields, |value| {
                let text = value.as_str()?;
                memory::require(2 * text.len());
                Some(u64::from(self.strings.index(text.to_owned().into())).into())
            });
        }
        data
    }

    pub fn string(&mut self, text: &'a str) -> u32 {
        self.strings.index(text.into())
    }

    /// The viewer colours a sample by its leaf. So the leaf of a stack that is off the GVL is
    /// recoloured, and GC and waiting for the GVL get a leaf of their own, which keeps them out of
    /// a method's self time.
    pub fn stack(&mut self, stack: StackId, state: State) -> u32 {
        let plain = self.plain_stack(stack);
        let leaf = self.stacks[plain as usize];
        let (prefix, frame) = match state {
            State::Running => return plain,
            State::Blocked | State::Native => {
                let category = if state == State::Blocked {
                    Category::Idle
                } else {
                    Category::WithoutGvl
                };
                let recoloured = FrameRow {
                    category,
                    ..self.frames[leaf.frame.index()]
                };
                (leaf.parent.map(|row| row.0), self.frames.index(recoloured))
            }
            State::GvlWait => (
                Some(plain),
                self.extra_leaf(Placeholder::GvlWait, Category::GvlWait),
            ),
            State::Gc => (Some(plain), self.extra_leaf(Placeholder::Gc, Category::Gc)),
        };
        self.stack_row(prefix, frame)
    }

    fn stack_row(&mut self, prefix: Option<u32>, frame: u32) -> u32 {
        let node = Node {
            parent: prefix.map(StackId),
            frame: FrameId(frame),
        };
        let known = self.branches.find(&self.stacks, node);
        (known.unwrap_or_else(|| self.branches.add(&mut self.stacks, node))).0
    }

    fn plain_stack(&mut self, stack: StackId) -> u32 {
        let table = &*self.profile.stacks;
        let mut prefix = None;
        let mut missing = Vec::new();
        for id in std::iter::successors(Some(stack), |&id| table[id].parent) {
            prefix = self.known_stacks.get(&id).copied();
            if prefix.is_some() {
                break;
            }
            memory::push(&mut missing, id);
        }
        for &id in missing.iter().rev() {
            let known = self.known_frames.get(&table[id].frame).copied();
            let frame = known.unwrap_or_else(|| self.frame(table[id].frame));
            let index = self.stack_row(prefix, frame);
            self.known_stacks.make_room(1);
            self.known_stacks.insert(id, index);
            prefix = Some(index);
        }
        prefix.expect("a stack has a frame")
    }

    fn frame(&mut self, id: FrameId) -> u32 {
        let table = &*self.profile.stacks;
        let frame = table[id];
        let func = self
            .known_funcs
            .get(&frame.func)
            .copied()
            .unwrap_or_else(|| {
                let index = self.func(&table[frame.func]);
                self.known_funcs.make_room(1);
                self.known_funcs.insert(frame.func, index);
                index
            });
        let index = self.frames.index(FrameRow {
            func,
            line: frame.line,
            category: self.funcs[func as usize].category,
        });
        self.known_frames.make_room(1);
        self.known_frames.insert(id, index);
        index
    }

    fn func(&mut self, func: &'a Func) -> u32 {
        let (origin, file) = self.profile.meta.roots.locate_func(func);
        let file = self.strings.index(if file.is_empty() {
            NO_FILE.into()
        } else {
            file
        });
        let name = self.string(&func.name);
        let paths = [self.string(&func.path), self.string(&func.absolute_path)];
        self.funcs.index(FuncRow {
            name,
            file,
            paths,
            line: func.first_line,
            category: origin.into(),
        })
    }

    fn extra_leaf(&mut self, placeholder: Placeholder, category: Category) -> u32 {
        let (name, file, path) = (
            self.string(placeholder.name()),
            self.string(NO_FILE),
            self.string(""),
        );
        let func = self.funcs.index(FuncRow {
            name,
            file,
            paths: [path; 2],
            line: 0,
            category,
        });
        self.frames.index(FrameRow {
            func,
            line: 0,
            category,
        })
    }
}

impl Serialize for Tables<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Table(self).serialize(serializer)
    }
}

impl Entries for &Tables<'_> {
    fn write<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        match self.text_fields {
            None => self.write_own(map)?,
            Some(_) => self.write_shared(map)?,
        }
        let resources = json!({ "length": 0, "lib": [], "name": [], "host": [], "type": [] });
        let symbols =
            json!({ "length": 0, "libIndex": [], "address": [], "name": [], "functionSize": [] });
        map.serialize_entry("resourceTable", &resources)?;
        map.serialize_entry("nativeSymbols", &symbols)?;
        map.serialize_entry("stringArray", &*self.strings)
    }
}

/// The columns that both layouts have, and then those that are given.
macro_rules! frame_table {
    ($rows:expr, $($more:tt)*) => {
        columns!($rows, |frame| {
            "func": frame.func,
            "line": known(frame.line),
            "category": frame.category,
            "subcategory": 0,
            "address": -1,
            "inlineDepth": 0,
            "column": (),
            "nativeSymbol": (),
            "innerWindowID": (),
            $($more)*
        })
    };
}

macro_rules! func_table {
    ($rows:expr, |$func:ident| { $($more:tt)* }) => {
        columns!($rows, |$func| {
            "name": $func.name,
            "lineNumber": known($func.line),
            "isJS": !matches!($func.category, Category::CFunction | Category::Native),
            "relevantForJS": false,
            "resource": -1,
            "columnNumber": (),
            "vernierRsPath": $func.paths[0],
            "vernierRsAbsolutePath": $func.paths[1],
            $($more)*
        })
    };
}

fn known(line: i32) -> Option<i32> {
    (line != 0).then_some(line)
}

impl Tables<'_> {
    fn write_own<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        let stacks = columns!(self.stacks, |stack| {
            "frame": stack.frame.0,
            "prefix": stack.parent.map(|row| row.0),
            "category": self.frames[stack.frame.index()].category,
            "subcategory": 0,
        });
        let funcs = func_table!(self.funcs, |func| { "fileName": func.file, });
        map.serialize_entry("stackTable", &stacks)?;
        map.serialize_entry(
            "frameTable",
            &frame_table!(self.frames, "implementation": (),),
        )?;
        map.serialize_entry("funcTable", &funcs)
    }

    fn write_shared<M: SerializeMap>(&self, map: &mut M) -> Result<(), M::Error> {
        let mut files = Rows::default();
        let sources = memory::collect(self.funcs.iter().map(|func| files.index(func.file)));
        let offset = |(row, stack): (u32, &Node)| stack.parent.map_or(0, |it| row - it.0);
        let stacks = Table(Column {
            name: "prefixOffset",
            values: (0..).zip(&self.stacks).map(offset),
            rest: columns!(self.stacks, |stack| { "frame": stack.frame.0, }).0,
        });
        let funcs = Table(Column {
            name: "source",
            values: sources.iter(),
            rest: func_table!(self.funcs, |func| { "originalLocation": (), }).0,
        });
        let files = columns!(files, |file| {
            "filename": file,
            "id": (),
            "startLine": 1,
            "startColumn": 1,
            "sourceMapURL": (),
            "content": (),
        });
        let locations = json!({ "length": 0, "source": [], "line": [], "column": [] });
        map.serialize_entry("stackTable", &stacks)?;
        map.serialize_entry(
            "frameTable",
            &frame_table!(self.frames, "originalLocation": (),),
        )?;
        map.serialize_entry("funcTable", &funcs)?;
        map.serialize_entry("sources", &files)?;
        map.serialize_entry("sourceLocationTable", &locations)
    }
}
