//! Tells whether a thread's blocking call is known to go on unchanged after `EINTR`.
//!
//! Runs on a thread that isn't Ruby's. It only reads memory.

use crate::vm::VALUE;
use crate::vm::internals::control_frame::ControlFrames;
use crate::vm::internals::scheduler::RbThread;
use crate::vm::internals::{argf, imemo};
use crate::vm::object::data_type_name;
use magnus::Ruby;
use magnus::rb_sys::AsRawId;
use rb_sys::ID;
use std::sync::OnceLock;
use vernier_rs_core::os;

/// A family of blocking calls, by the class or module that has the method.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Call {
    /// `IO`'s own reads.
    Read,
    /// Waits on an `IO`, which keep their deadline.
    Wait,
    /// The methods of `Kernel`, `Process` and the class `IO`.
    Core,
    Argf,
    /// The selector of `io-event`, which is under `async`.
    Selector,
}

const METHODS: &[(Call, &str)] = &[
    (
        Call::Read,
        "read readpartial gets readline each each_line getc",
    ),
    (Call::Wait, "accept wait wait_readable wait_writable"),
    (
        Call::Core,
        "select system ` wait wait2 waitpid waitpid2 waitall",
    ),
    (Call::Argf, "read gets readline each each_line"),
    (Call::Selector, "select"),
];

static METHOD_IDS: OnceLock<Vec<(Call, ID)>> = OnceLock::new();

/// Call before the first use.
pub fn prepare(ruby: &Ruby) {
    let pairs = METHODS.iter().flat_map(|&(call, names)| {
        (names.split(' ')).map(move |name| (call, ruby.intern(name).as_raw()))
    });
    let pairs = pairs.collect();
    METHOD_IDS.get_or_init(|| pairs);
}

/// # Safety
///
/// The thread must not run or end, and the GC not move objects, meanwhile.
pub unsafe fn restarts(thread: RbThread) -> bool {
    // SAFETY: the thread doesn't run and no object moves. A frame keeps its receiver and its method
    // entry alive.
    let is_known = || unsafe {
        let frames = ControlFrames::of(thread.fiber())?;
        let (entry, receiver) = (frames.innermost_c_method()?, frames.receivers().next()?);
        let (id, owner) = (imemo::called_id(entry), imemo::owner(entry)?);
        let mut calls = METHOD_IDS.get()?.iter().filter(|&&(_, known)| known == id);
        Some(calls.any(|&(call, _)| is_safe(call, receiver, owner, thread)))
    };
    is_known() == Some(true)
}

/// Whether a method of `owner`, called on `receiver`, is in that family and safe to interrupt. The
/// thread must not run, and no object move.
unsafe fn is_safe(call: Call, receiver: VALUE, owner: VALUE, thread: RbThread) -> bool {
    // SAFETY: the frame keeps the receiver alive, and the core modules always are. An `IO` that is
    // being read is initialized, so asking for its timeout only reads a field.
    unsafe {
        let is_io = |object| rb_sys::RB_TYPE_P(object, rb_sys::ruby_value_type::RUBY_T_FILE);
        // Woken in a read with an `IO#timeout`, Ruby 3.3 aborts, and later Rubies begin it again.
        let has_no_timeout = |io| is_io(io) && rb_sys::rb_io_timeout(io) == rb_sys::Qnil as VALUE;
        match call {
            Call::Read => owner == rb_sys::rb_cIO && has_no_timeout(receiver),
            Call::Wait => is_io(receiver),
            Call::Core => {
                let core = [rb_sys::rb_mKernel, rb_sys::rb_mProcess, rb_sys::rb_cIO];
                let singleton = |module: VALUE| (*(module as *const rb_sys::RBasic)).klass;
                core[..2].contains(&owner) || core.map(singleton).contains(&owner)
            }
            // `ARGF` may be opening its next file, and some Rubies don't retry an open.
            Call::Argf => {
                thread.native_id().is_some_and(|id| !os::may_be_opening(id))
                    && argf::current_file(receiver).is_some_and(has_no_timeout)
            }
            Call::Selector => data_type_name(receiver)
                .is_some_and(|name| name.to_bytes().starts_with(b"IO::Event::")),
        }
    }
}
