//! Tries the layouts of fibers, mutexes and threads on ones whose state is known.

use super::control_frame::ControlFrames;
use super::fiber::{self, Fiber};
use super::mutex;
use super::scheduler::{self, Scheduler};
use crate::vm::thread::RubyThread;
use crate::vm::{VALUE, fault_guard};
use magnus::rb_sys::{AsRawValue, protect};
use magnus::{Error, Ruby, Value};
use vernier_rs_core::record::RelaxedBool;

/// Until this is set, nothing may read a fiber or a mutex, and waits have no holders.
pub static KNOWS_FIBERS: RelaxedBool = RelaxedBool::new(false);

/// For a C method of `receiver`'s, in the main Ractor.
pub fn run(ruby: &Ruby, receiver: VALUE) -> Result<bool, Error> {
    let thread = RubyThread::current(ruby);
    // SAFETY: the GVL is held. The objects stay on the machine stack, and nobody else has the
    // mutexes. The guarded closure owns nothing, and reads the caller's own thread.
    protect(|| unsafe {
        let (object, mutexes) = (
            rb_sys::rb_fiber_current(),
            [(); 2].map(|()| rb_sys::rb_mutex_new()),
        );
        for mutex in mutexes {
            rb_sys::rb_mutex_trylock(mutex);
        }
        let check = || {
            let fiber = Fiber::running_in(thread)?;
            mutex::probe(fiber, mutexes, fiber::probe(fiber, object, thread)?)?;
            (ControlFrames::of(fiber)?.receivers().next()? == receiver).then_some(())
        };
        fault_guard::attempt_with_gvl(ruby, || KNOWS_FIBERS.set(check().is_some()));
        for mutex in mutexes {
            rb_sys::rb_mutex_unlock(mutex);
        }
        receiver
    })?;
    Ok(KNOWS_FIBERS.get())
}

/// For the main Ractor, after [`run`], in a fiber that has something in its storage. The arguments
/// are the calling thread's.
pub fn try_threads(ruby: &Ruby, group: Value, name: Value) -> Result<bool, Error> {
    let (thread, mut found) = (RubyThread::current(ruby), None);
    if KNOWS_FIBERS.get() && Scheduler::get().is_none() {
        // SAFETY: the GVL is held, and the guarded closure owns nothing.
        protect(|| unsafe {
            let find = || found = scheduler::find(thread, group.as_raw(), name.as_raw());
            fault_guard::attempt_with_gvl(ruby, find);
            if let Some((found, fiber)) = found.take().zip(Fiber::running_in(thread)) {
                scheduler::probe(found, fiber);
            }
            rb_sys::Qnil.into()
        })?;
    }
    Ok(Scheduler::get().is_some())
}
