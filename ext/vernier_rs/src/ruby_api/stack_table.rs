//! `VernierRs::StackTable`.

use super::variadic;
use crate::process::PinnedStacks;
use crate::sampler;
use crate::vm::{contain, stacks};
use magnus::scan_args::scan_args;
use magnus::typed_data::Obj;
use magnus::{
    Class, DataTypeFunctions, Error, Integer, Module, RModule, RString, Ruby, TypedData, Value,
    gc::Marker, method,
};
use std::sync::Arc;
use vernier_rs_core::panic::lock;
use vernier_rs_core::stack_table::{
    self as core, Func, Generation, Interner, Node, RotatingTable, SharedStacks, StackId,
};

#[derive(Default, TypedData)]
#[magnus(class = "VernierRs::StackTable", mark, size, free_immediately)]
pub struct StackTable(Arc<RotatingTable>);

impl DataTypeFunctions for StackTable {
    fn mark(&self, marker: &Marker) {
        if !sampler::pins(&self.stacks()) {
            stacks::pin(marker, &self.stacks());
        }
    }

    fn size(&self) -> usize {
        lock(&self.stacks()).memory()
    }
}

pub fn define(ruby: &Ruby, module: RModule) -> Result<(), Error> {
    let class = super::define_class::<StackTable>(ruby, module, "StackTable")?;
    class.define_alloc_func::<StackTable>();
    class.define_method("current_stack", variadic!(method, current_stack))?;
    class.define_method("convert", method!(convert, 2))?;
    class.define_method("finalize", method!(finalize, 0))?;

    macro_rules! reader {
        ($name:literal, $arity:tt, $read:expr) => {
            class.define_method($name, method!($read, $arity))?
        };
    }
    macro_rules! text {
        ($name:literal, $read:expr) => {
            reader!($name, 1, |ruby: &Ruby, table: &StackTable, index| table
                .text(ruby, index, $read))
        };
    }
    reader!("stack_count", 0, |table: &StackTable| table
        .read(|all| all.stacks.len()));
    reader!("frame_count", 0, |table: &StackTable| table
        .read(|all| all.frames.len()));
    reader!("func_count", 0, |table: &StackTable| table
        .read(|all| all.funcs.len()));
    reader!("stack_parent_idx", 1, stack_parent_idx);
    reader!("stack_frame_idx", 1, stack_frame_idx);
    reader!("frame_func_idx", 1, frame_func_idx);
    reader!("frame_line_no", 1, frame_line_no);
    reader!("func_first_lineno", 1, func_first_lineno);
    text!("func_name", |func| &func.name);
    text!("func_filename", Func::filename);
    text!("func_path", |func| &func.path);
    text!("func_absolute_path", |func| &func.absolute_path);
    Ok(())
}

impl StackTable {
    pub fn new(stacks: Interner, generation: Generation) -> Self {
        Self(Arc::new(RotatingTable::new(stacks, generation)))
    }

    pub fn table(&self) -> &Arc<RotatingTable> {
        &self.0
    }

    pub fn stacks(&self) -> SharedStacks {
        self.0.stacks()
    }

    fn read<T>(&self, read: impl FnOnce(&core::StackTable) -> T) -> T {
        read(lock(&self.stacks()).table())
    }

    /// Another thread may flush between two names, so the stacks are looked up each time.
    fn name_funcs(&self, ruby: &Ruby) -> Result<(), Error> {
        while lock(&self.stacks()).handles().next_unnamed().is_some() {
            contain(ruby, || {
                PinnedStacks::new(ruby, self.stacks()).name_all(ruby)
            })?;
        }
        Ok(())
    }

    /// A copy of one row, or nothing if the index is out of range.
    fn row<T: Clone>(&self, index: Integer, rows: fn(&core::StackTable) -> &Vec<T>) -> Option<T> {
        let index = index.to_usize().ok()?;
        self.read(|table| rows(table).get(index).cloned())
    }

    fn node(&self, index: Integer) -> Option<(StackId, Node)> {
        let stack = self.0.generation().resolve_row(index.to_u64().ok()?)?;
        self.read(|table| Some((stack, *table.stacks.get(stack.index())?)))
    }

    fn func(&self, ruby: &Ruby, index: Integer) -> Result<Option<Func>, Error> {
        self.name_funcs(ruby)?;
        Ok(self.row(index, |all| &all.funcs))
    }

    fn text(
        &self,
        ruby: &Ruby,
        index: Integer,
        read: fn(&Func) -> &str,
    ) -> Result<Option<RString>, Error> {
        Ok(self
            .func(ruby, index)?
            .map(|func| ruby.str_new(read(&func))))
    }
}

/// The parent's index is of the same generation as the child's, or a bare row number like it.
fn stack_parent_idx(table: &StackTable, index: Integer) -> Option<u64> {
    let (stack, node) = table.node(index)?;
    Some(index.to_u64().ok()? - u64::from(stack.0) + u64::from(node.parent?.0))
}

fn stack_frame_idx(table: &StackTable, index: Integer) -> Option<u32> {
    Some(table.node(index)?.1.frame.0)
}

fn frame_func_idx(table: &StackTable, index: Integer) -> Option<u32> {
    Some(table.row(index, |all| &all.frames)?.func.0)
}

fn frame_line_no(table: &StackTable, index: Integer) -> Option<i32> {
    Some(table.row(index, |all| &all.frames)?.line)
}

fn func_first_lineno(
    ruby: &Ruby,
    table: &StackTable,
    index: Integer,
) -> Result<Option<i32>, Error> {
    Ok(table.func(ruby, index)?.map(|func| func.first_line))
}

fn current_stack(ruby: &Ruby, table: &StackTable, arguments: &[Value]) -> Result<u64, Error> {
    let (offset,) = scan_args::<(), (Option<i64>,), (), (), (), ()>(arguments)?.optional;
    let offset = offset.unwrap_or(0);
    let Ok(skip) = usize::try_from(offset) else {
        let message = format!("offset must be a number of frames, 0 or more (got {offset})");
        return Err(Error::new(ruby.exception_arg_error(), message));
    };
    let stack = contain(ruby, || {
        Ok(stacks::intern_current(ruby, &table.stacks(), skip + 1))
    })?;
    Ok(table.0.generation().index(stack))
}

fn finalize(ruby: &Ruby, table: Obj<StackTable>) -> Result<Obj<StackTable>, Error> {
    table.name_funcs(ruby).map(|()| table)
}

/// Copies a stack of `other` into `table`.
fn convert(
    ruby: &Ruby,
    table: &StackTable,
    other: &StackTable,
    index: Integer,
) -> Result<Option<u64>, Error> {
    if std::ptr::eq(table, other) {
        return Ok(other.node(index).and(index.to_u64().ok()));
    }
    other.name_funcs(ruby)?;
    let Some((stack, _)) = other.node(index) else {
        return Ok(None);
    };
    let source = lock(&other.stacks()).table().clone();
    let copy = contain(
        ruby,
        || Ok(lock(&table.stacks()).copy_stack(&source, stack)),
    )?;
    Ok(copy.map(|copy| table.0.generation().index(copy)))
}
