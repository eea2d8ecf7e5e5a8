//! The event whose hooks a fiber is running (`vm_core.h`), on Ruby 3.3.
//!
//! That Ruby lets a `NEWOBJ` hook set off a collection, as `ObjectSpace.trace_object_allocations`
//! does with `xmalloc`, and calls no GC hook meanwhile (`rb_exec_event_hooks` in `vm_trace.c`).
//! Later Rubies turn the GC off around `NEWOBJ` hooks.

use super::fiber::Fiber;
use super::vm_core::TraceArg;
use crate::vm::capabilities::Premise;
use crate::vm::ractor;
use crate::vm::thread::RubyThread;
use magnus::Ruby;
use rb_sys::RUBY_INTERNAL_EVENT_NEWOBJ;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

pub const HOOKS_MAY_COLLECT: bool = cfg!(ruby_lt_3_4);

/// The `NEWOBJ` event whose flag [`unmute_gc_hooks`] has cleared.
static CLEARED: AtomicPtr<TraceArg> = AtomicPtr::new(ptr::null_mut());

/// For a mark function: whether a `NEWOBJ` hook of the main Ractor set off this step of the
/// collector. The GC hooks are then still on, though they saw no `GC_ENTER`.
pub fn is_in_newobj_hook(ruby: &Ruby) -> bool {
    newobj_argument(ruby).is_some()
}

fn newobj_argument(ruby: &Ruby) -> Option<*mut TraceArg> {
    if !HOOKS_MAY_COLLECT || !Premise::KnownRuby.holds() || !ractor::is_main(ruby) {
        return None;
    }
    // SAFETY: the fiber is this thread's own, and nothing moves during marking. Its `trace_arg` is
    // null, or a local variable of a caller.
    unsafe {
        let fiber = Fiber::running_in(RubyThread::current(ruby))?;
        let argument = fiber.trace_arg();
        let TraceArg { event, ec } = *argument.as_ref()?;
        let is_newobj = event == RUBY_INTERNAL_EVENT_NEWOBJ || argument == CLEARED.load(Relaxed);
        (is_newobj && ec as u64 == fiber.address()).then_some(argument)
    }
}

/// If [`is_in_newobj_hook`], has the VM call the GC hooks after all, and returns true.
///
/// # Safety
///
/// The caller must be a mark function, in a collection. Its `GC_END_MARK` and `GC_EXIT` hooks must
/// call [`mute_gc_hooks`], so that no `FREEOBJ` hook runs inside the `NEWOBJ` hook, and its
/// `GC_ENTER` hook must call [`forget_unmuted`].
pub unsafe fn unmute_gc_hooks(ruby: &Ruby) -> bool {
    let Some(argument) = newobj_argument(ruby) else {
        return false;
    };
    // SAFETY: the argument is on this thread's stack, and the caller's hooks put the flag back
    // before the `NEWOBJ` hook goes on.
    unsafe { (*argument).event = 0 };
    CLEARED.store(argument, Relaxed);
    true
}

/// Undoes [`unmute_gc_hooks`]. False if this step of the collector needed none.
pub fn mute_gc_hooks() -> bool {
    let argument = CLEARED.swap(ptr::null_mut(), Relaxed);
    // SAFETY: the pointer is from this step, since each step begins by replacing it. So the
    // `NEWOBJ` hook hasn't returned.
    unsafe { argument.as_mut() }
        .map(|argument| argument.event = RUBY_INTERNAL_EVENT_NEWOBJ)
        .is_some()
}

/// Drops what an earlier step left, if the VM turned the hooks off in the middle of that step.
pub fn forget_unmuted() {
    CLEARED.store(ptr::null_mut(), Relaxed);
}
