//! `VernierRs::MemoryTracker`, and `VernierRs.memory_rss`.

use super::error;
use magnus::{
    Class, DataTypeFunctions, Error, Module, Object, RModule, Ruby, TypedData, function, method,
};
use std::cell::RefCell;
use vernier_rs_core::record::rss_log::RssLog;
use vernier_rs_core::{Nanos, os};

#[derive(Default, DataTypeFunctions, TypedData)]
#[magnus(class = "VernierRs::MemoryTracker", free_immediately)]
struct MemoryTracker(RefCell<RssLog>);

pub fn define(ruby: &Ruby, module: RModule) -> Result<(), Error> {
    module.define_singleton_method("memory_rss", function!(memory_rss, 0))?;
    let class = super::define_wrapper::<MemoryTracker>(ruby, module, "MemoryTracker")?;
    class.define_alloc_func::<MemoryTracker>();
    class.define_method("start", method!(start, 0))?;
    class.define_method(
        "stop",
        method!(|this: &MemoryTracker| this.0.borrow_mut().stop(), 0),
    )?;
    class.define_method(
        "record",
        method!(|this: &MemoryTracker| this.0.borrow_mut().record(), 0),
    )?;
    class.define_private_method(
        "forget_before",
        method!(
            |this: &MemoryTracker, time| this.0.borrow_mut().forget_before(time),
            1
        ),
    )?;
    class.define_method("results", method!(results, 0))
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

fn results(this: &MemoryTracker) -> (Vec<Nanos>, Vec<u64>) {
    this.0.borrow_mut().readings().into_iter().unzip()
}
