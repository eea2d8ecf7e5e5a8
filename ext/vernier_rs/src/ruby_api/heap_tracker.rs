//! `VernierRs::HeapTracker`.

use super::stack_table::StackTable;
use crate::heap::{self, Objects, Tracker, TrackerHandle};
use crate::vm::{contain, error, ractor};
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
    tracker: TrackerHandle,
    table: Opaque<Obj<StackTable>>,
    is_locked: Cell<bool>,
}

impl DataTypeFunctions for HeapTracker {
    fn mark(&self, marker: &Marker) {
        marker.mark(self.table);
        self.tracker.mark(marker);
    }

    fn size(&self) -> usize {
        let size = |tracker: &mut Tracker| size_of::<Tracker>() + tracker.heap().memory();
        size_of::<Self>() + self.tracker.with(size).unwrap_or(0)
    }
}

pub fn define(ruby: &Ruby, module: RModule) -> Result<(), Error> {
    let class = super::define_class::<HeapTracker>(ruby, module, "HeapTracker")?;
    class
        .singleton_class()?
        .define_private_method("with_table", function!(with_table, 1))?;
    class.define_method("stack_table", method!(stack_table, 0))?;
    class.define_method("collect", method!(collect, 0))?;
    class.define_method("drain", method!(drain, 0))?;
    class.define_method("lock", method!(lock, 0))?;
    class.define_method("stack_idx", method!(stack_idx, 1))?;
    class.define_method("data", method!(data, 0))?;
    class.define_method("allocated_objects", method!(allocated_objects, 0))?;
    class.define_method("freed_objects", method!(freed_objects, 0))
}

fn with_table(table: Obj<StackTable>) -> HeapTracker {
    HeapTracker {
        tracker: TrackerHandle::new(table.stacks(), 1.0, None, true),
        table: table.into(),
        is_locked: Cell::new(false),
    }
}

fn stack_table(ruby: &Ruby, this: &HeapTracker) -> Obj<StackTable> {
    ruby.get_inner(this.table)
}

fn collect(ruby: &Ruby, this: Obj<HeapTracker>) -> Result<Obj<HeapTracker>, Error> {
    ractor::check_before_hooking(ruby)?;
    if this.is_locked.get() {
        return Err(error(ruby, "this tracker is locked; make a new one"));
    }
    contain(ruby, || this.tracker.collect(ruby)).map(|()| this)
}

fn drain(ruby: &Ruby, this: Obj<HeapTracker>) -> Obj<HeapTracker> {
    this.tracker.drain(ruby);
    this
}

fn lock(ruby: &Ruby, this: Obj<HeapTracker>) -> Obj<HeapTracker> {
    this.is_locked.set(true);
    this.tracker.lock(ruby);
    this
}

fn allocated_objects(this: &HeapTracker) -> Option<u64> {
    this.tracker.with(|tracker| tracker.heap().counts().0)
}

fn freed_objects(this: &HeapTracker) -> Option<u64> {
    this.tracker.with(|tracker| tracker.heap().counts().1)
}

fn stack_idx(ruby: &Ruby, this: &HeapTracker, object: Value) -> Result<Option<u32>, Error> {
    heap::check_for_missed_frees();
    let look_up = |tracker: &mut Tracker| match tracker.failure.clone() {
        Some(failure) => Err(failure),
        None => Ok(tracker.heap().stack_of(object.as_raw())),
    };
    let stack = this.tracker.with(look_up).unwrap_or(Ok(None));
    Ok(stack
        .map_err(|failure| error(ruby, failure))?
        .map(|stack| stack.0))
}

fn data(ruby: &Ruby, this: &HeapTracker) -> Result<RHash, Error> {
    let mut snapshot =
        contain(ruby, || this.tracker.snapshot(ruby, Objects::All))?.unwrap_or_default();
    if let Some(failure) = snapshot.failure {
        return Err(error(ruby, failure));
    }
    snapshot.sort_oldest_first();
    let stacks = snapshot
        .objects
        .iter()
        .map(|object| object.survivor.stack.0);
    let sizes = snapshot.objects.iter().map(|object| object.bytes);
    let data = ruby.hash_new();
    data.aset(ruby.to_symbol("samples"), ruby.ary_from_iter(stacks))?;
    data.aset(ruby.to_symbol("weights"), ruby.ary_from_iter(sizes))?;
    Ok(data)
}
