//! `VernierRs::HeapTracker`.

use super::stack_table::StackTable;
use super::{error, rescuing_panics};
use crate::heap::{Handle, Tracker};
use crate::vm::gc;
use magnus::rb_sys::AsRawValue;
use magnus::typed_data::Obj;
use magnus::value::Opaque;
use magnus::{
    DataTypeFunctions, Error, Module, Object, RHash, RModule, Ruby, TypedData, Value, function,
    gc::Marker, method,
};
use std::cell::Cell;

#[derive(TypedData)]
#[magnus(class = "VernierRs::HeapTracker", mark, size, free_immediately)]
struct HeapTracker {
    tracker: Handle,
    table: Opaque<Obj<StackTable>>,
    is_locked: Cell<bool>,
}

impl DataTypeFunctions for HeapTracker {
    fn mark(&self, marker: &Marker) {
        marker.mark(self.table);
        gc::pin(marker, &self.tracker.resting_objects());
    }

    fn size(&self) -> usize {
        size_of::<Self>()
            + self
                .tracker
                .with(|tracker| size_of::<Tracker>() + tracker.heap().memory())
                .unwrap_or(0)
    }
}

pub fn define(ruby: &Ruby, module: RModule) -> Result<(), Error> {
    let class = super::define_wrapper::<HeapTracker>(ruby, module, "HeapTracker")?;
    class
        .singleton_class()?
        .define_private_method("with_table", function!(with_table, 1))?;
    class.define_method(
        "stack_table",
        method!(
            |ruby: &Ruby, this: &HeapTracker| ruby.get_inner(this.table),
            0
        ),
    )?;
    class.define_method("collect", method!(collect, 0))?;
    class.define_method("drain", method!(drain, 0))?;
    class.define_method("lock", method!(lock, 0))?;
    class.define_method("stack_idx", method!(stack_idx, 1))?;
    class.define_method("data", method!(data, 0))?;
    class.define_method(
        "allocated_objects",
        method!(
            |this: &HeapTracker| this.tracker.with(|tracker| tracker.heap().counts().0),
            0
        ),
    )?;
    class.define_method(
        "freed_objects",
        method!(
            |this: &HeapTracker| this.tracker.with(|tracker| tracker.heap().counts().1),
            0
        ),
    )
}

fn with_table(table: Obj<StackTable>) -> HeapTracker {
    let tracker = Handle::new(table.stacks(), 1.0, None, true);
    HeapTracker {
        tracker,
        table: table.into(),
        is_locked: Cell::new(false),
    }
}

fn collect(ruby: &Ruby, this: Obj<HeapTracker>) -> Result<Obj<HeapTracker>, Error> {
    if this.is_locked.get() {
        return Err(error(ruby, "this tracker is locked; make a new one"));
    }
    rescuing_panics(ruby, || this.tracker.collect(ruby)).map(|()| this)
}

fn drain(ruby: &Ruby, this: Obj<HeapTracker>) -> Obj<HeapTracker> {
    this.tracker.drain(ruby);
    this
}

fn lock(ruby: &Ruby, this: Obj<HeapTracker>) -> Obj<HeapTracker> {
    this.is_locked.set(true);
    this.tracker.rest(ruby);
    this
}

fn stack_idx(ruby: &Ruby, this: &HeapTracker, object: Value) -> Result<Option<u32>, Error> {
    crate::heap::check_for_missed_frees();
    let found = this.tracker.with(|tracker| {
        (
            tracker.heap().stack_of(object.as_raw()),
            tracker.failure.clone(),
        )
    });
    match found {
        Some((_, Some(failure))) => Err(error(ruby, failure)),
        _ => Ok(found.and_then(|(stack, _)| Some(stack?.0))),
    }
}

fn data(ruby: &Ruby, this: &HeapTracker) -> Result<RHash, Error> {
    rescuing_panics(ruby, || {
        let mut census = this.tracker.census(ruby)?.unwrap_or_default();
        if let Some(failure) = census.failure {
            return Err(error(ruby, failure));
        }
        let objects = census.allocations();
        let data = ruby.hash_new();
        data.aset(
            ruby.to_symbol("samples"),
            ruby.ary_from_iter(objects.iter().map(|object| object.stack.0)),
        )?;
        data.aset(
            ruby.to_symbol("weights"),
            ruby.ary_from_iter(objects.iter().map(|object| object.bytes)),
        )?;
        Ok(data)
    })
}
