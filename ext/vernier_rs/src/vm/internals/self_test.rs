//! Tests the layouts against fibers, mutexes and threads whose state is known, and sets the premises
//! that pass.

use super::control_frame::ControlFrames;
use super::fiber::{self, Fiber};
use super::mutex;
use super::scheduler;
use crate::vm::capabilities::Premise;
use crate::vm::thread::RubyThread;
use crate::vm::{VALUE, fault_guard};
use magnus::rb_sys::{AsRawValue, protect};
use magnus::{Error, Ruby, Value};

/// Call from a C method of `receiver`, in the main Ractor. `group` is the calling thread's.
pub fn try_fibers(ruby: &Ruby, receiver: VALUE, group: VALUE) -> Result<(), Error> {
    if !Premise::KnownRuby.holds() {
        return Ok(());
    }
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
            (ControlFrames::of(fiber)?.receivers().next()? == receiver).then_some(fiber)
        };
        fault_guard::attempt_with_gvl(ruby, || {
            let fiber = check();
            Premise::FiberLayout.set(fiber.is_some());
            fiber.and_then(|fiber| scheduler::find(fiber, group));
        });
        for mutex in mutexes {
            rb_sys::rb_mutex_unlock(mutex);
        }
        receiver
    })?;
    Ok(())
}

/// For the main Ractor, after [`try_fibers`], in a fiber that has something in its storage. The name is the
/// calling thread's.
pub fn try_threads(ruby: &Ruby, name: Value) -> Result<(), Error> {
    let (thread, mut found) = (RubyThread::current(ruby), None);
    if Premise::SchedulerLayout.holds() && !Premise::ThreadLayout.holds() {
        // SAFETY: the GVL is held, the thread is the caller, and the guarded closure owns nothing.
        protect(|| unsafe {
            if let Some(fiber) = Fiber::running_in(thread) {
                fault_guard::attempt_with_gvl(ruby, || {
                    found = scheduler::find_thread_layout(fiber, name.as_raw());
                });
                if let Some(found) = found.take() {
                    scheduler::probe_thread_layout(found, fiber);
                }
            }
            rb_sys::Qnil.into()
        })?;
    }
    Ok(())
}
