//! `VernierRs::StackTable`.

use super::rescuing_panics;
use crate::sampler::{self, SharedStacks};
use crate::vm::frames;
use crate::vm::walk::Walk;
use crate::vm::{gc, text};
use magnus::scan_args::scan_args;
use magnus::typed_data::Obj;
use magnus::{
    Class, DataTypeFunctions, Error, Integer, Module, RModule, RString, Ruby, TypedData, Value,
    gc::Marker, method,
};
use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use vernier_rs_core::panic::lock;
use vernier_rs_core::stack_table::{self as core, Func, Interner, StackId};

#[derive(Default, TypedData)]
#[magnus(class = "VernierRs::StackTable", mark, size, free_immediately)]
pub struct StackTable {
    /// A flush gives its collector's table another.
    stacks: RefCell<SharedStacks>,
}

/// How many times any table's stacks have been given new indexes.
static RENUMBERINGS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// That count when this thread last got an index.
    static ASKED_AT: Cell<u64> = const { Cell::new(0) };
}

/// Returns the mark to give to [`has_asked_since`].
pub fn note_renumbering() -> u64 {
    RENUMBERINGS.fetch_add(1, Relaxed) + 1
}

/// If not, the index that this thread holds is from before, and now means another stack.
pub fn has_asked_since(renumbering: u64) -> bool {
    ASKED_AT.get() >= renumbering
}

impl From<Interner> for StackTable {
    fn from(interner: Interner) -> Self {
        Self {
            stacks: SharedStacks::new(interner.into()).into(),
        }
    }
}

impl DataTypeFunctions for StackTable {
    fn mark(&self, marker: &Marker) {
        if !sampler::pins(&self.stacks()) {
            let handles = frames::to_pin(marker, lock(&self.stacks()).handles());
            gc::pin(marker, &handles);
        }
    }

    fn size(&self) -> usize {
        lock(&self.stacks()).memory()
    }
}

pub fn define(ruby: &Ruby, module: RModule) -> Result<(), Error> {
    let class = super::define_wrapper::<StackTable>(ruby, module, "StackTable")?;
    class.define_alloc_func::<StackTable>();
    class.define_method("current_stack", method!(current_stack, -1))?;
    class.define_method("convert", method!(convert, 2))?;
    class.define_method("finalize", method!(finalize, 0))?;

    macro_rules! count {
        ($name:literal, $rows:ident) => {
            class.define_method(
                $name,
                method!(
                    |table: &StackTable| lock(&table.stacks()).table().$rows.len(),
                    0
                ),
            )?
        };
    }
    count!("stack_count", stacks);
    count!("frame_count", frames);
    count!("func_count", funcs);

    macro_rules! column {
        ($name:literal, $rows:ident, $read:expr) => {
            class.define_method(
                $name,
                method!(
                    |table: &StackTable, index| table.row(index, |all| &all.$rows).and_then($read),
                    1
                ),
            )?
        };
    }
    column!("stack_parent_idx", stacks, |node| Some(node.parent?.0));
    column!("stack_frame_idx", stacks, |node| Some(node.frame.0));
    column!("frame_func_idx", frames, |frame| Some(frame.func.0));
    column!("frame_line_no", frames, |frame| Some(frame.line));

    macro_rules! text {
        ($name:literal, $read:expr) => {
            class.define_method(
                $name,
                method!(
                    |ruby: &Ruby, table: &StackTable, index| table.text(ruby, index, $read),
                    1
                ),
            )?
        };
    }
    text!("func_name", |func| &func.name);
    text!("func_filename", Func::filename);
    text!("func_path", |func| &func.path);
    text!("func_absolute_path", |func| &func.absolute_path);
    class.define_method("func_first_lineno", method!(func_first_lineno, 1))
}

/// Interns the caller's stack, without its `skip` innermost frames.
pub fn intern_current(ruby: &Ruby, stacks: &SharedStacks, skip: usize) -> StackId {
    // No collection can begin between the walk and the table.
    let walk = Walk::current(ruby);
    lock(stacks).intern(walk.frames().split(skip).1)
}

/// Names one function. False if all have a name. The table is unlocked while the VM is asked, since
/// that allocates.
pub fn name_next(ruby: &Ruby, stacks: &SharedStacks) -> Result<bool, Error> {
    let Some((id, handle)) = lock(stacks).handles().next_unnamed() else {
        return Ok(false);
    };
    // SAFETY: the table's handles come from walks, and its object pins them.
    let func = unsafe { frames::describe(ruby, handle, text::to_text) }?;
    lock(stacks).name((id, handle), func);
    Ok(true)
}

/// Names them all. The table must stay with the object that pins it meanwhile.
pub fn name_funcs(ruby: &Ruby, stacks: &SharedStacks) -> Result<(), Error> {
    while name_next(ruby, stacks)? {}
    Ok(())
}

impl StackTable {
    pub fn stacks(&self) -> SharedStacks {
        self.stacks.borrow().clone()
    }

    pub fn swap(&self, other: &Self) {
        self.stacks.swap(&other.stacks);
    }

    /// Another thread may flush between two names.
    fn name_funcs(&self, ruby: &Ruby) -> Result<(), Error> {
        while name_next(ruby, &self.stacks())? {}
        Ok(())
    }

    /// A copy of one row, or nothing if the index is out of range.
    fn row<T: Clone>(&self, index: Integer, rows: fn(&core::StackTable) -> &Vec<T>) -> Option<T> {
        let index = index.to_usize().ok()?;
        rows(lock(&self.stacks()).table()).get(index).cloned()
    }

    fn func(&self, ruby: &Ruby, index: Integer) -> Result<Option<Func>, Error> {
        rescuing_panics(ruby, || self.name_funcs(ruby))?;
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

fn func_first_lineno(
    ruby: &Ruby,
    table: &StackTable,
    index: Integer,
) -> Result<Option<i32>, Error> {
    Ok(table.func(ruby, index)?.map(|func| func.first_line))
}

fn current_stack(ruby: &Ruby, table: &StackTable, arguments: &[Value]) -> Result<u32, Error> {
    let (offset,) = scan_args::<(), (Option<i64>,), (), (), (), ()>(arguments)?.optional;
    let Ok(offset) = usize::try_from(offset.unwrap_or(0)) else {
        let message = format!(
            "offset must be a number of frames, 0 or more (got {})",
            offset.unwrap_or(0)
        );
        return Err(Error::new(ruby.exception_arg_error(), message));
    };
    ASKED_AT.set(RENUMBERINGS.load(Relaxed));
    rescuing_panics(ruby, || {
        Ok(intern_current(ruby, &table.stacks(), offset + 1).0)
    })
}

fn finalize(ruby: &Ruby, table: Obj<StackTable>) -> Result<Obj<StackTable>, Error> {
    rescuing_panics(ruby, || table.name_funcs(ruby)).map(|()| table)
}

/// Copies a stack of `other` into `table`.
fn convert(
    ruby: &Ruby,
    table: &StackTable,
    other: &StackTable,
    index: Integer,
) -> Result<Option<u32>, Error> {
    if other.row(index, |all| &all.stacks).is_none() {
        return Ok(None);
    }
    let stack = StackId(index.to_u32()?);
    if std::ptr::eq(table, other) {
        return Ok(Some(stack.0));
    }
    rescuing_panics(ruby, || {
        other.name_funcs(ruby)?;
        let source = lock(&other.stacks()).table().clone();
        if stack.index() >= source.stacks.len() {
            return Ok(None);
        }
        let frames: Vec<_> = source.frames_of(stack).collect();
        let root_first = frames
            .iter()
            .rev()
            .map(|frame| (&source[frame.func], frame.line));
        ASKED_AT.set(RENUMBERINGS.load(Relaxed));
        Ok(lock(&table.stacks())
            .intern_named(root_first)
            .map(|stack| stack.0))
    })
}
