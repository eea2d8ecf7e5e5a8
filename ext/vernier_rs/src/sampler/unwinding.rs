//! Takes native stacks.
//!
//! [`with_frames`] runs in the signal handler: it must not allocate, lock or panic. The rest is
//! ordinary code.

use crate::vm::fault_guard::{self, Owner, UNWINDER_COUNT};
use crate::vm::walk::MAX_NATIVE_DEPTH;
use libc::c_void;
use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicBool, Ordering::*};
use std::sync::{Mutex, OnceLock};
use vernier_rs_core::native::{self, Scratch};
use vernier_rs_core::panic::lock;
use vernier_rs_core::record::RelaxedBool;
use vernier_rs_core::stack_table::RawFrame;

/// Some collector wants native frames.
pub static WANTED: RelaxedBool = RelaxedBool::new(false);

/// The memory that one handler needs to unwind.
struct UnwindScratch {
    is_taken: AtomicBool,
    buffers: UnsafeCell<(Box<Scratch>, [u64; MAX_NATIVE_DEPTH])>,
}

// SAFETY: the buffers are used only by whoever has set `is_taken`.
unsafe impl Sync for UnwindScratch {}

/// A handler that finds none free does without native frames.
static SCRATCH: OnceLock<[UnwindScratch; UNWINDER_COUNT]> = OnceLock::new();

/// Held while asking the dynamic loader for its libraries, so that no fork leaves a child with the
/// loader locked. Taken after the signal driver's mutex, and never under the registry's: whoever
/// has the loader may run a GC.
pub static LOADER: Mutex<()> = Mutex::new(());

pub fn refresh_libraries() {
    let _loader = lock(&LOADER);
    native::refresh();
}

pub fn prepare() -> Result<(), String> {
    let _loader = lock(&LOADER);
    native::prepare(rb_sys::rb_profile_thread_frames as *const () as u64)?;
    let new_scratch = |_| UnwindScratch {
        is_taken: AtomicBool::new(false),
        buffers: UnsafeCell::new((Scratch::new(), [0; MAX_NATIVE_DEPTH])),
    };
    SCRATCH.get_or_init(|| std::array::from_fn(new_scratch));
    Ok(())
}

/// Calls `take` with the handles of the interrupted code's native frames, leaf first, if it can.
///
/// # Safety
///
/// The caller must be a signal handler that a fault may interrupt, and `context` its third
/// argument.
pub unsafe fn with_frames(context: *mut c_void, take: impl FnOnce(&[u64])) {
    let mut all = SCRATCH.get().into_iter().flatten().enumerate();
    let Some((index, scratch)) = all.find(|(_, scratch)| !scratch.is_taken.swap(true, Acquire))
    else {
        return;
    };
    // SAFETY: this handler has set the flag.
    let (cache, addresses) = unsafe { &mut *scratch.buffers.get() };
    let mut read = |address: u64| {
        let mut word = 0;
        // SAFETY: the index goes with the scratch, and the closure only reads. A bad address
        // faults.
        let survived = unsafe {
            fault_guard::attempt(Owner::Unwinder(index), || {
                word = (address as *const u64).read_volatile()
            })
        };
        survived.then_some(word)
    };
    // SAFETY: this is a signal handler, and `context` is its third argument.
    let depth = unsafe { native::unwind(cache, context, &mut read, addresses) };
    let handles = &mut addresses[..depth.min(MAX_NATIVE_DEPTH)];
    for address in handles.iter_mut() {
        *address = RawFrame::native(*address).handle;
    }
    take(handles);
    scratch.is_taken.store(false, Release);
}

/// Call in a forked child, where the other threads' handlers will never finish.
pub fn note_fork() {
    for scratch in SCRATCH.get().into_iter().flatten() {
        scratch.is_taken.store(false, Release);
    }
}
