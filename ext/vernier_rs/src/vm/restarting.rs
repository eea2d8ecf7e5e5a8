//! Tells whether a thread's blocking call is one that begins again after `EINTR`.
//!
//! Runs on a thread that isn't Ruby's. It only reads memory, and calls nothing in the VM.

use super::VALUE;
use super::internals::control_frame::ControlFrames;
use super::internals::imemo;
use super::internals::scheduler::RbThread;
use super::object::data_type_name;
use magnus::Ruby;
use magnus::rb_sys::AsRawId;
use rb_sys::ID;
use std::sync::OnceLock;
use vernier_rs_core::os;

/// Whose method a call is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Receiver {
    /// An instance of `IO`, sockets included.
    Io,
    /// `Kernel`, `Process` or the class `IO`.
    Core,
    /// It may also be opening its next file, and some Rubies don't try that again.
    Argf,
    /// The selector of `io-event`, which is under `async`.
    Selector,
}

const METHODS: &[(Receiver, &str)] = &[
    (
        Receiver::Io,
        "read readpartial gets readline each each_line getc accept",
    ),
    (Receiver::Io, "wait wait_readable wait_writable"),
    (
        Receiver::Core,
        "select system ` wait wait2 waitpid waitpid2 waitall",
    ),
    (Receiver::Argf, "read gets readline each each_line"),
    (Receiver::Selector, "select"),
];

static METHOD_IDS: OnceLock<Vec<(Receiver, ID)>> = OnceLock::new();

/// Call before the first use.
pub fn prepare(ruby: &Ruby) {
    let pairs = METHODS.iter().flat_map(|&(receiver, names)| {
        (names.split(' ')).map(move |name| (receiver, ruby.intern(name).as_raw()))
    });
    let pairs = pairs.collect();
    METHOD_IDS.get_or_init(|| pairs);
}

/// # Safety
///
/// The thread must not run or end, and the GC not move objects, meanwhile.
pub unsafe fn restarts(thread: RbThread) -> bool {
    // SAFETY: as the caller promised, and a frame keeps its receiver and its method entry alive.
    let call = || unsafe {
        let frames = ControlFrames::of(thread.fiber())?;
        let entry = frames.innermost_c_method()?;
        let receiver = receiver_of(frames.receivers().next()?, imemo::owner(entry)?)?;
        let is_opening = || thread.native_id().is_none_or(os::may_be_opening);
        (receiver != Receiver::Argf || !is_opening()).then(|| (receiver, imemo::called_id(entry)))
    };
    (call().zip(METHOD_IDS.get())).is_some_and(|(call, known)| known.contains(&call))
}

/// As unsafe as [`restarts`].
unsafe fn receiver_of(object: VALUE, owner: VALUE) -> Option<Receiver> {
    // SAFETY: as the caller promised, and the core modules are always alive.
    unsafe {
        let core = [rb_sys::rb_mKernel, rb_sys::rb_mProcess, rb_sys::rb_cIO];
        let singleton = |module: VALUE| (*(module as *const rb_sys::RBasic)).klass;
        if core[..2].contains(&owner) || core.map(singleton).contains(&owner) {
            return Some(Receiver::Core);
        } else if rb_sys::RB_TYPE_P(object, rb_sys::ruby_value_type::RUBY_T_FILE) {
            return Some(Receiver::Io);
        }
        match data_type_name(object)?.to_bytes() {
            b"ARGF" => Some(Receiver::Argf),
            name => name
                .starts_with(b"IO::Event::")
                .then_some(Receiver::Selector),
        }
    }
}
