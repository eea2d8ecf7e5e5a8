//! `VernierRs::MemoryTracker`, and `VernierRs.memory_rss`.

use crate::vm::{contain, error};
use magnus::{
    Class, DataTypeFunctions, Error, Module, Object, RArray, RModule, Ruby, TypedData, function,
    method,
};
use std::cell::RefCell;
use vernier_rs_core::record::rss_log::RssLog;
use vernier_rs_core::{Nanos, os};

#[derive(Default, DataTypeFunctions, TypedData)]
#[magnus(class = "VernierRs::MemoryTracker", free_immediately)]
struct MemoryTracker(RefCell<RssLog>);

pub fn define(ruby: &Ruby, module: RModule, native: RModule) -> Result<(), Error> {
    module.define_singleton_method("memory_rss", function!(memory_rss, 0))?;
    let class = super::define_class::<MemoryTracker>(ruby, module, "MemoryTracker")?;
    class.define_alloc_func::<MemoryTracker>();
    class.define_method("start", method!(start, 0))?;
    class.define_method("stop", method!(stop, 0))?;
    class.define_method("record", method!(record, 0))?;
    class.define_method("results", method!(results, 0))?;
    native.define_singleton_method("forget_readings", function!(forget_before, 2))
}

fn memory_rss(ruby: &Ruby) -> Result<u64, Error> {
    os::resident_bytes().map_err(|cause| {
        error(
            ruby,
            format!("can't read the process's memory use: {cause}"),
        )
    })
}

fn start(ruby: &Ruby, this: &MemoryTracker) -> Result<(), Error> {
    memory_rss(ruby)?;
    let started = this.0.borrow_mut().start();
    started.map_err(|cause| {
        error(
            ruby,
            format!("can't start the thread that reads memory use: {cause}"),
        )
    })
}

fn stop(this: &MemoryTracker) {
    this.0.borrow_mut().stop();
}

fn record(this: &MemoryTracker) {
    this.0.borrow_mut().record();
}

fn forget_before(this: &MemoryTracker, time: Nanos) {
    this.0.borrow_mut().forget_before(time);
}

/// The times, and the sizes.
fn results(ruby: &Ruby, this: &MemoryTracker) -> Result<(RArray, RArray), Error> {
    let readings = contain(ruby, || Ok(this.0.borrow_mut().readings()))?;
    Ok((
        ruby.ary_from_iter(readings.iter().map(|&(time, _)| time)),
        ruby.ary_from_iter(readings.iter().map(|&(_, bytes)| bytes)),
    ))
}
