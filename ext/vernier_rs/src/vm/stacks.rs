//! Fills a stack table from the VM: the caller's stack, and the names of functions.

use super::capabilities::Capability;
use super::internals::control_frame::ControlFrames;
use super::internals::fiber::Fiber;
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
    let Some((frames, major_count)) = control_frames(ruby).zip(gc::major_count()) else {
        return walk_current(ruby, stacks, skip);
    };
    // A program makes its queries from the same few stacks, over and over.
    let digest = frames.digest([major_count, skip as u64]);
    let known = lock(stacks).recall(digest);
    known.unwrap_or_else(|| {
        let stack = walk_current(ruby, stacks, skip);
        // Other code may soon take the addresses of young code.
        if frames.has_only_old_code() {
            lock(stacks).remember(digest, stack);
        }
        stack
    })
}

/// The caller must run no Ruby code, and allocate no object, while it uses them.
fn control_frames(ruby: &Ruby) -> Option<ControlFrames> {
    Capability::IncrementalWalk.is_on().then_some(())?;
    // SAFETY: the layouts are known, and this is Ruby code's own thread, between two instructions.
    unsafe { ControlFrames::of(Fiber::running_in(RubyThread::current(ruby))?) }
}

fn walk_current(ruby: &Ruby, stacks: &SharedStacks, skip: usize) -> StackId {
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
