//! One thread's own stack, frame, function and string tables: the part of the profile's that it
//! uses.

use super::category::Category;
use super::columns::columns;
use crate::memory::{self, Grow};
use crate::profile::{Profile, State};
use crate::rows::Rows;
use crate::stack_table::{FrameId, Func, FuncId, Placeholder, StackId};
use rustc_hash::FxHashMap;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct StackRow {
    prefix: Option<u32>,
    frame: u32,
}

pub struct Tables<'a> {
    profile: &'a Profile,
    strings: Rows<Cow<'a, str>>,
    funcs: Rows<FuncRow>,
    frames: Rows<FrameRow>,
    stacks: Rows<StackRow>,
    known_funcs: FxHashMap<FuncId, u32>,
    known_stacks: FxHashMap<(StackId, State), u32>,
}

impl<'a> Tables<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self {
            profile,
            strings: Rows::default(),
            funcs: Rows::default(),
            frames: Rows::default(),
            stacks: Rows::default(),
            known_funcs: FxHashMap::default(),
            known_stacks: FxHashMap::default(),
        }
    }

    pub fn string(&mut self, text: &'a str) -> u32 {
        self.strings.index(text.into())
    }

    /// The viewer colours a sample by its leaf. So the leaf of a stack that is off the GVL is
    /// recoloured, and GC and waiting for the GVL get a leaf of their own, which keeps them out of
    /// a method's self time.
    pub fn stack(&mut self, stack: StackId, state: State) -> u32 {
        if let Some(&known) = self.known_stacks.get(&(stack, state)) {
            return known;
        }
        let plain = self.plain_stack(stack);
        let row = match state {
            State::Running => return plain,
            State::Blocked | State::Native => {
                let category = if state == State::Blocked {
                    Category::Idle
                } else {
                    Category::WithoutGvl
                };
                let leaf = self.stacks[plain as usize];
                let recoloured = FrameRow {
                    category,
                    ..self.frames[leaf.frame as usize]
                };
                StackRow {
                    frame: self.frames.index(recoloured),
                    ..leaf
                }
            }
            State::GvlWait => self.extra_leaf(plain, Placeholder::GvlWait, Category::GvlWait),
            State::Gc => self.extra_leaf(plain, Placeholder::Gc, Category::Gc),
        };
        let index = self.stacks.index(row);
        self.known_stacks.make_room(1);
        self.known_stacks.insert((stack, state), index);
        index
    }

    fn plain_stack(&mut self, stack: StackId) -> u32 {
        let table = &*self.profile.stacks;
        let mut prefix = None;
        let mut missing = Vec::new();
        for id in std::iter::successors(Some(stack), |&id| table[id].parent) {
            prefix = self.known_stacks.get(&(id, State::Running)).copied();
            if prefix.is_some() {
                break;
            }
            memory::push(&mut missing, id);
        }
        for &id in missing.iter().rev() {
            let frame = self.frame(table[id].frame);
            let index = self.stacks.index(StackRow { prefix, frame });
            self.known_stacks.make_room(1);
            self.known_stacks.insert((id, State::Running), index);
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
        self.frames.index(FrameRow {
            func,
            line: frame.line,
            category: self.funcs[func as usize].category,
        })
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

    fn extra_leaf(
        &mut self,
        prefix: u32,
        placeholder: Placeholder,
        category: Category,
    ) -> StackRow {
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
        StackRow {
            prefix: Some(prefix),
            frame: self.frames.index(FrameRow {
                func,
                line: 0,
                category,
            }),
        }
    }
}

impl Serialize for Tables<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (stacks, frames, funcs) = (&self.stacks, &self.frames, &self.funcs);
        let known = |line: i32| (line != 0).then_some(line);
        let stack_table = columns!(stacks, |stack| {
            "frame": stack.frame,
            "prefix": stack.prefix,
            "category": frames[stack.frame as usize].category,
            "subcategory": 0,
        });
        let frame_table = columns!(frames, |frame| {
            "func": frame.func,
            "line": known(frame.line),
            "category": frame.category,
            "subcategory": 0,
            "address": -1,
            "inlineDepth": 0,
            "column": (),
            "nativeSymbol": (),
            "innerWindowID": (),
            "implementation": (),
        });
        let func_table = columns!(funcs, |func| {
            "name": func.name,
            "fileName": func.file,
            "lineNumber": known(func.line),
            "isJS": !matches!(func.category, Category::CFunction | Category::Native),
            "relevantForJS": false,
            "resource": -1,
            "columnNumber": (),
            "vernierRsPath": func.paths[0],
            "vernierRsAbsolutePath": func.paths[1],
        });
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("stackTable", &stack_table)?;
        map.serialize_entry("frameTable", &frame_table)?;
        map.serialize_entry("funcTable", &func_table)?;
        map.serialize_entry("stringArray", &*self.strings)?;
        map.end()
    }
}
