//! `VernierRs::Native::Mailbox`, and the periods that a worker's forks leave in one.

use super::{RubyResult, create};
use crate::ruby_api::{define_class, without_gvl};
use crate::vm::text::{large_string, to_bytes};
use crate::vm::{contain, io_error};
use magnus::{Error, Module, Object, RArray, RModule, RString, Ruby, Value, function, method};
use std::cell::RefCell;
use vernier_rs_core::profile::{JobFork, with_job_forks};
use vernier_rs_core::{format, memory, os};

/// The most that a fork's period may unpack to.
const LARGEST_PERIOD: u64 = 1 << 30;

/// Each use keeps the GVL, and so has the mailbox to itself within the process.
#[derive(magnus::DataTypeFunctions, magnus::TypedData)]
#[magnus(class = "VernierRs::Native::Mailbox", free_immediately)]
struct Mailbox(RefCell<os::Mailbox>);

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = define_class::<Mailbox>(ruby, native, "Mailbox")?;
    class.define_singleton_method("open", function!(open, 1))?;
    class.define_method("post", method!(post, 1))?;
    class.define_method("take", method!(take, 1))?;
    native.define_singleton_method("with_job_forks", function!(add_forks, 3))
}

fn open(ruby: &Ruby, room: u32) -> Result<Mailbox, Error> {
    let mailbox = os::Mailbox::new(room as usize).map_err(|cause| io_error(ruby, &cause))?;
    Ok(Mailbox(mailbox.into()))
}

fn post(this: &Mailbox, letter: RString) -> bool {
    // SAFETY: the GVL is held, and nothing calls Ruby while the bytes are borrowed.
    this.0.borrow().post(unsafe { letter.as_slice() })
}

fn take(ruby: &Ruby, this: &Mailbox, closes: bool) -> Result<RArray, Error> {
    let letters = contain(ruby, || Ok(this.0.borrow_mut().take(closes)))?;
    ruby.ary_try_from_iter(letters.iter().map(|it| large_string(ruby, it, false)))
}

/// Each letter is a profile, after one byte that is 1 if that is all of its fork's life.
fn add_forks(
    ruby: &Ruby,
    own: &RubyResult,
    letters: RArray,
    arguments: RArray,
) -> Result<Value, Error> {
    let letters = contain(ruby, || {
        let mut all = Vec::new();
        for index in 0..letters.len() {
            memory::push(&mut all, to_bytes(letters.entry(index as isize)?));
        }
        Ok(all)
    })?;
    let own = own.profile();
    let merged = without_gvl(ruby, || {
        let mut forks = Vec::new();
        for (&first, bytes) in letters.iter().filter_map(|letter| letter.split_first()) {
            let (profile, _) = format::read(bytes, LARGEST_PERIOD).map_err(|it| it.to_string())?;
            let is_whole = first == 1;
            memory::push(&mut forks, JobFork { profile, is_whole });
        }
        with_job_forks(&own, forks)
    })?;
    let result = RubyResult::recorded(ruby, merged, Default::default());
    create(ruby, result, arguments)
}
