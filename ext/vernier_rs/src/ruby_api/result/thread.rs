//! A thread as `Result#threads` gives it.

use crate::ruby_api::datum;
use crate::vm::text;
use magnus::value::ReprValue;
use magnus::{Error, RHash, Ruby, Value};
use vernier_rs_core::profile::{Allocation, Datum, Marker, Sample, Site, Thread};
use vernier_rs_core::stack_table::StackId;

pub fn to_ruby(ruby: &Ruby, thread: &Thread) -> Result<RHash, Error> {
    let hash = ruby.hash_new();
    let set = |key: &str, value: Value| hash.aset(ruby.to_symbol(key), value);
    let column = |read: fn(&Sample) -> u64| {
        ruby.ary_from_iter(thread.samples.iter().map(read))
            .as_value()
    };
    set("name", ruby.into_value(&*thread.identity.name))?;
    set("pid", ruby.into_value(thread.pid))?;
    set("tid", ruby.into_value(thread.tid))?;
    set("started_at", ruby.into_value(thread.started_at))?;
    set("stopped_at", ruby.into_value(thread.stopped_at))?;
    set("is_main", ruby.into_value(thread.identity.is_main))?;
    set("is_start", ruby.into_value(thread.is_start))?;
    set("samples", column(|sample| sample.stack.0.into()))?;
    set("weights", column(|sample| sample.weight))?;
    set("timestamps", column(|sample| sample.time))?;
    set("sample_categories", column(|sample| sample.state as u64))?;
    let markers = thread
        .markers
        .iter()
        .map(|marker| marker_to_ruby(ruby, thread, marker));
    set("markers", ruby.ary_try_from_iter(markers)?.as_value())?;
    set(
        "allocations",
        allocations_to_ruby(ruby, &thread.allocations)?.as_value(),
    )?;
    if !thread.sites.is_empty() {
        let count = |estimate: f64| Datum::from(estimate.round() as u64);
        let entry = |&(stack, site): &(StackId, Site)| {
            (
                u64::from(stack.0).into(),
                Datum::fields([
                    ("allocated", count(site.allocated)),
                    ("freed", count(site.freed)),
                ]),
            )
        };
        set(
            "sites",
            datum::to_ruby(ruby, &Datum::Map(thread.sites.iter().map(entry).collect()))?,
        )?;
    }
    Ok(hash)
}

fn allocations_to_ruby(ruby: &Ruby, allocations: &[Allocation]) -> Result<RHash, Error> {
    let column = |read: fn(&Allocation) -> u64| ruby.ary_from_iter(allocations.iter().map(read));
    let hash = ruby.hash_new();
    hash.aset(
        ruby.to_symbol("samples"),
        column(|allocation| allocation.stack.0.into()),
    )?;
    hash.aset(
        ruby.to_symbol("weights"),
        column(|allocation| allocation.objects),
    )?;
    hash.aset(
        ruby.to_symbol("timestamps"),
        column(|allocation| allocation.time),
    )?;
    hash.aset(
        ruby.to_symbol("bytes"),
        column(|allocation| allocation.bytes),
    )?;
    let classes = allocations
        .iter()
        .map(|allocation| text::interned(ruby, &allocation.class));
    hash.aset(ruby.to_symbol("classes"), ruby.ary_from_iter(classes))?;
    Ok(hash)
}

fn marker_to_ruby(ruby: &Ruby, thread: &Thread, marker: &Marker) -> Result<Value, Error> {
    let data = datum::to_ruby(ruby, &marker.data(marker.cause))?;
    Ok(ruby.into_value((
        thread.identity.object_id,
        marker.name(),
        marker.start,
        marker.end,
        marker.phase() as u8,
        data,
    )))
}
