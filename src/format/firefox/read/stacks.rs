//! Moves a file's tables into the profile's.

use super::document::{Entry, Frames, Funcs, Resources, Shared, Stacks};
use super::fields::{check_lengths, length};
use crate::format::firefox::tables::NO_FILE;
use crate::format::list::List;
use crate::format::reading::{ReadError, func_text, row, try_collect};
use crate::memory::{self, Grow};
use crate::profile::State;
use crate::stack_table::{Frame, Func, FuncId, Interner, NATIVE_FILE, StackId};

/// Those of one thread, or those that all share.
pub struct Tables<'a> {
    stacks: &'a Stacks,
    frames: &'a Frames,
    funcs: &'a Funcs,
    resources: &'a Resources,
    strings: &'a [String],
    /// Each source's name.
    sources: &'a [u32],
}

impl<'a> Tables<'a> {
    pub fn of_thread(entry: &'a Entry, strings: &'a [String], shared: &'a Shared) -> Self {
        Self {
            stacks: &entry.stack_table,
            frames: &entry.frame_table,
            funcs: &entry.func_table,
            resources: &entry.resource_table,
            strings,
            sources: &shared.sources.filename,
        }
    }

    pub fn of_all(shared: &'a Shared) -> Option<Self> {
        Some(Self {
            stacks: shared.stack_table.as_ref()?,
            frames: &shared.frame_table,
            funcs: &shared.func_table,
            resources: &shared.resource_table,
            strings: &shared.string_array,
            sources: &shared.sources.filename,
        })
    }
}

impl Stacks {
    fn prefix_of(&self, index: usize) -> Option<u32> {
        match &self.prefix_offset {
            Some(offsets) => {
                (offsets[index] > 0).then(|| (index as u32).wrapping_sub(offsets[index]))
            }
            None => self.prefix[index],
        }
    }
}

/// For each of the tables' stacks: its id in the profile, and the state that its category stands
/// for.
pub fn intern(
    tables: &Tables,
    states: &[State],
    interner: &mut Interner,
) -> Result<Vec<(StackId, State)>, ReadError> {
    let Tables { stacks, frames, .. } = tables;
    let frame_columns = [Some(frames.line.len()), length(&frames.category)];
    check_lengths("frameTable", frames.func.len(), &frame_columns)?;
    let prefixes = length(&stacks.prefix_offset).or(Some(stacks.prefix.len()));
    check_lengths(
        "stackTable",
        stacks.frame.len(),
        &[prefixes, length(&stacks.category)],
    )?;
    let funcs = funcs(tables)?;
    let mut func_ids: Vec<Option<FuncId>> = memory::filled(None, funcs.len());

    let mut known: Vec<(StackId, State)> = Vec::new();
    known.make_room(stacks.frame.len());
    for (index, &frame) in stacks.frame.iter().enumerate() {
        let above = (stacks.prefix_of(index))
            .map(|prefix| parent_of(index, prefix, &known, &stacks.frame))
            .transpose()?;
        let parent = above.map(|(parent, _)| parent);
        let func_index = *row(&frames.func, frame, "frame")?;
        let func = row(&funcs, func_index, "function")?;
        let category = match (&stacks.category, &frames.category) {
            (Some(of_stacks), _) => Some(of_stacks[index]),
            (None, of_frames) => of_frames.as_ref().and_then(|it| it[frame as usize]),
        };
        let state = match category {
            Some(category) => *row(states, category, "category")?,
            None => above.map_or(State::Running, |(_, inherited)| inherited),
        };
        let stands_for_state = state
            .own_leaf()
            .is_some_and(|leaf| leaf.name() == &*func.name);
        let stack = parent.filter(|_| stands_for_state).unwrap_or_else(|| {
            let func =
                *func_ids[func_index as usize].get_or_insert_with(|| interner.func_for_name(func));
            interner.child(
                parent,
                Frame {
                    func,
                    line: frames.line[frame as usize].unwrap_or(0),
                },
            )
        });
        known.push((stack, state));
    }
    Ok(known)
}

fn parent_of(
    index: usize,
    prefix: u32,
    known: &[(StackId, State)],
    all: &[u32],
) -> Result<(StackId, State), ReadError> {
    row(all, prefix, "stack")?;
    known.get(prefix as usize).copied().ok_or_else(|| {
        ReadError::Inconsistent(format!(
            "stack {index} has stack {prefix} as its parent: \
             that is a cycle, or not parent-before-child order"
        ))
    })
}

fn funcs(tables: &Tables) -> Result<Vec<Func>, ReadError> {
    let table = tables.funcs;
    let (paths, absolute_paths) = (&table.vernier_rs_path, &table.vernier_rs_absolute_path);
    let lengths = [
        length(&table.source).or(Some(table.file_name.len())),
        Some(table.line_number.len()),
        length(paths),
        length(absolute_paths),
    ];
    check_lengths("funcTable", table.name.len(), &lengths)?;

    let text = |index: Option<u32>| -> Result<Box<str>, ReadError> {
        index.map_or(Ok("".into()), |index| {
            Ok(func_text(row(tables.strings, index, "string")?))
        })
    };
    let file = |index: usize| match &table.source {
        Some(sources) => {
            (sources[index].map(|it| row(tables.sources, it, "source").copied())).transpose()
        }
        None => Ok(table.file_name[index]),
    };
    let library = |index: usize| {
        let resource = usize::try_from((*table.resource.get(index)?)?).ok()?;
        *tables.resources.name.get(resource)?
    };
    let func = |index: usize| {
        let own = |column: &Option<List<u32>>| column.as_ref().map(|column| column[index]);
        let mut func = Func {
            name: text(Some(table.name[index]))?,
            path: text(own(paths).or(file(index)?))?,
            absolute_path: text(own(absolute_paths))?,
            first_line: table.line_number[index].unwrap_or(0),
        };
        if paths.is_none() && &*func.path == NO_FILE {
            func.path = "".into();
        } else if func.path.is_empty() && library(index).is_some() {
            func.path = text(library(index))?;
            func.absolute_path = format!("{NATIVE_FILE}{}", func.path).into();
        }
        Ok(func)
    };
    try_collect((0..table.name.len()).map(func))
}
