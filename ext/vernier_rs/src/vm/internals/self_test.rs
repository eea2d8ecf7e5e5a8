//! Tests the layouts against fibers, mutexes and threads whose state is known.

use super::control_frame::ControlFrames;
use super::fiber::{self, Fiber};
use super::mutex;
use super::scheduler;
use crate::vm::thread::RubyThread;
use crate::vm::{VALUE, fault_guard};
use magnus::rb_sys::{AsRawValue, protect};
use magnus::{Error, Ruby, Value};
use vernier_rs_core::record::RelaxedBool;

/// Until this is set, nothing may read a fiber or a mutex, and no lock's owner is known.
pub static KNOWS_FIBERS: RelaxedBool = RelaxedBool::new(false);

/// Call from a C method of `receiver`, in the main Ractor. `group` is the calling thread's.
pub fn run(ruby: &Ruby, receiver: VALUE, group: VALUE) -> Result<bool, Error> {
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
            KNOWS_FIBERS.set(fiber.is_some());
            fiber.and_then(|fiber| scheduler::find(fiber, group));
        });
        for mutex in mutexes {
            rb_sys::rb_mutex_unlock(mutex);
        }
        receiver
    })?;
    Ok(KNOWS_FIBERS.get())
}

/// For the main Ractor, after [`run`], in a fiber that has something in its storage. The name is the
/// calling thread's.
pub fn try_threads(ruby: &Ruby, name: Value) -> Result<bool, Error> {
    let (thread, mut found) = (RubyThread::current(ruby), None);
    if scheduler::is_known() && !scheduler::knows_thread_layout() {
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
    Ok(scheduler::knows_thread_layout())
}
