//! Fills a stack table from the VM: the caller's stack, and the names of functions.

use super::thread::RubyThread;
use super::walk::Walk;
use super::{frames, gc, text};
use magnus::gc::Marker;
use magnus::{Error, Ruby};
use std::sync::Mutex;
use vernier_rs_core::panic::lock;
use vernier_rs_core::stack_table::{SharedStacks, StackId};

/// Interns the caller's stack, without its `skip` innermost frames.
pub fn intern_current(ruby: &Ruby, stacks: &SharedStacks, skip: usize) -> StackId {
    /// The last walk, for the next to build on. Another Ractor may be using it.
    static LAST: Mutex<Option<Box<Walk>>> = Mutex::new(None);
    // No collection can begin between the walk and the table.
    let intern = |walk: &Walk| lock(stacks).intern(walk.frames().split(skip).1);
    let Ok(mut last) = LAST.try_lock() else {
        return intern(&Walk::current(ruby));
    };
    let walk = last.get_or_insert_with(Walk::boxed);
    // SAFETY: `ruby` shows that this is Ruby code's own thread, between two instructions.
    unsafe { walk.read(RubyThread::current(ruby)) };
    intern(walk)
}

/// For the mark function of whatever holds a table.
pub fn pin(marker: &Marker, stacks: &SharedStacks) {
    let handles = frames::to_pin(marker, lock(stacks).handles());
    gc::pin(marker, &handles);
}

/// Names one function. False if all have a name. The table is unlocked while the VM is asked, since
/// that allocates.
///
/// # Safety
///
/// The table must have been pinned in every collection since its frames were walked.
pub unsafe fn name_next(ruby: &Ruby, stacks: &SharedStacks) -> Result<bool, Error> {
    let Some((id, handle)) = lock(stacks).handles().next_unnamed() else {
        return Ok(false);
    };
    // SAFETY: the table has pinned the handle since the walk, and now the machine stack does too.
    let func = unsafe { frames::describe(ruby, handle, text::to_text) }?;
    lock(stacks).name((id, handle), func);
    Ok(true)
}
