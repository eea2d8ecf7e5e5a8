//! Moves one thread's tables into the profile's.

use super::document::Entry;
use super::list::List;
use super::{check_lengths, length};
use crate::format::ReadError;
use crate::format::input::{func_text, row, try_collect};
use crate::memory::{self, Grow};
use crate::profile::State;
use crate::stack_table::{Frame, Func, FuncId, Interner, StackId};

/// For each of the thread's stacks: its id in the profile, and the state that its category stands
/// for.
pub fn intern(
    entry: &Entry,
    states: &[State],
    interner: &mut Interner,
) -> Result<Vec<(StackId, State)>, ReadError> {
    let (stacks, frames) = (&entry.stack_table, &entry.frame_table);
    check_lengths("frameTable", frames.func.len(), &[Some(frames.line.len())])?;
    check_lengths(
        "stackTable",
        stacks.frame.len(),
        &[Some(stacks.prefix.len()), length(&stacks.category)],
    )?;
    let funcs = funcs(entry)?;
    let mut func_ids: Vec<Option<FuncId>> = memory::filled(None, funcs.len());

    let mut known: Vec<(StackId, State)> = Vec::new();
    known.make_room(stacks.frame.len());
    for (index, (&frame, &prefix)) in stacks.frame.iter().zip(&*stacks.prefix).enumerate() {
        let parent = prefix
            .map(|prefix| parent_of(index, prefix, &known, &stacks.prefix))
            .transpose()?;
        let func_index = *row(&frames.func, frame, "frame")?;
        let func = row(&funcs, func_index, "function")?;
        let state = match &stacks.category {
            Some(categories) => *row(states, categories[index], "category")?,
            None => State::Running,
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
    all: &[Option<u32>],
) -> Result<StackId, ReadError> {
    row(all, prefix, "stack")?;
    known
        .get(prefix as usize)
        .map(|&(parent, _)| parent)
        .ok_or_else(|| {
            ReadError::Inconsistent(format!(
                "stack {index} has stack {prefix} as its parent: \
             that is a cycle, or not parent-before-child order"
            ))
        })
}

fn funcs(entry: &Entry) -> Result<Vec<Func>, ReadError> {
    let (table, strings) = (
        &entry.func_table,
        entry.string_array.as_deref().unwrap_or_default(),
    );
    let (paths, absolute_paths) = (&table.vernier_rs_path, &table.vernier_rs_absolute_path);
    let lengths = [
        Some(table.file_name.len()),
        Some(table.line_number.len()),
        length(paths),
        length(absolute_paths),
    ];
    check_lengths("funcTable", table.name.len(), &lengths)?;

    let text = |index: Option<u32>| {
        index.map_or(Ok("".into()), |index| {
            Ok(func_text(row(strings, index, "string")?))
        })
    };
    let func = |index: usize| {
        let own = |column: &Option<List<u32>>| column.as_ref().map(|column| column[index]);
        Ok(Func {
            name: text(Some(table.name[index]))?,
            path: text(own(paths).or(table.file_name[index]))?,
            absolute_path: text(own(absolute_paths))?,
            first_line: table.line_number[index].unwrap_or(0),
        })
    };
    try_collect((0..table.name.len()).map(func))
}
