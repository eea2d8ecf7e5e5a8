//! Adds and removes the VM's callbacks. That may allocate, so the caller must hold no lock.

use super::foreign::MayTrigger;
use super::{VALUE, error, nogvl, ractor};
use magnus::rb_sys::protect;
use magnus::{Error, Ruby};
use rb_sys::{
    rb_event_flag_t, rb_internal_thread_event_data_t, rb_internal_thread_event_hook_t,
    rb_trace_arg_t,
};
use std::ffi::c_void;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};
use std::{mem, ptr};

const NIL: VALUE = rb_sys::Qnil as VALUE;

pub type GvlCallback =
    unsafe extern "C" fn(rb_event_flag_t, *const rb_internal_thread_event_data_t, *mut c_void);

/// A callback for some GVL events of every thread.
pub struct GvlHook {
    callback: GvlCallback,
    events: rb_event_flag_t,
    installed: AtomicPtr<rb_internal_thread_event_hook_t>,
    inherited: AtomicBool,
}

impl GvlHook {
    pub const fn new(callback: GvlCallback, events: rb_event_flag_t) -> Self {
        Self {
            callback,
            events,
            installed: AtomicPtr::new(ptr::null_mut()),
            inherited: AtomicBool::new(false),
        }
    }

    pub fn add(&self, _ruby: &Ruby) -> Result<(), Error> {
        if self.installed.load(Relaxed).is_null() {
            protect(|| {
                let (callback, events) = (Some(self.callback), self.events);
                // SAFETY: the GVL is held, this isn't inside a hook, and the callback needs no
                // data.
                let hook = unsafe {
                    rb_sys::rb_internal_thread_add_event_hook(callback, events, ptr::null_mut())
                };
                self.installed.store(hook, Relaxed);
                NIL
            })?;
        }
        Ok(())
    }

    pub fn remove(&self, _ruby: &Ruby) {
        let hook = self.installed.load(Relaxed);
        if !hook.is_null() && !self.inherited.load(Relaxed) {
            self.installed.store(ptr::null_mut(), Relaxed);
            // SAFETY: the hook is in the VM's list, and this isn't inside a hook.
            unsafe { rb_sys::rb_internal_thread_remove_event_hook(hook) };
        }
    }

    /// Call in a forked child. Ruby 3.3 and 3.4 don't reset the lock on their list of hooks, which
    /// a thread that is now gone may have held (`rb_internal_thread_event_hooks_rw_lock` in
    /// `thread_pthread.c`). Changing the list could hang, so the hook stays.
    pub fn note_fork(&self) {
        self.inherited
            .store(!self.installed.load(Relaxed).is_null(), Relaxed);
    }
}

pub type EventCallback = unsafe extern "C" fn(VALUE, *mut rb_trace_arg_t);

/// A callback for some tracing events. The VM's internal events need a hook of their own.
pub struct EventHook {
    pub callback: EventCallback,
    pub events: rb_event_flag_t,
}

impl EventHook {
    pub fn add(&self, ruby: &Ruby) -> Result<(), Error> {
        self.remove(ruby);
        self.add_another(ruby)
    }

    /// Leaves any earlier copy in place, so that no event is missed. `remove` takes them all.
    pub fn add_another(&self, ruby: &Ruby) -> Result<(), Error> {
        use rb_sys::rb_event_hook_flag_t::{
            RUBY_EVENT_HOOK_FLAG_RAW_ARG, RUBY_EVENT_HOOK_FLAG_SAFE,
        };
        type Add = unsafe extern "C" fn(EventCallback, rb_event_flag_t, VALUE, u32);
        let add = || {
            let flags = RUBY_EVENT_HOOK_FLAG_SAFE as u32 | RUBY_EVENT_HOOK_FLAG_RAW_ARG as u32;
            // SAFETY: the flags are bits, which the binding's enum can't hold together, and with
            // `RAW_ARG` the VM calls the function as an `EventCallback`.
            unsafe {
                mem::transmute::<*const (), Add>(rb_sys::rb_add_event_hook2 as *const ())(
                    self.callback,
                    self.events,
                    NIL,
                    flags,
                )
            };
            NIL
        };
        ractor::excluding_others(ruby, || protect(add).map(drop))
    }

    pub fn remove(&self, ruby: &Ruby) {
        self.remove_and_count(ruby);
    }

    /// While any thread is inside any hook, the VM only marks one as removed. Returns how many
    /// copies its list had, those included.
    pub fn remove_and_count(&self, ruby: &Ruby) -> u32 {
        // SAFETY: the function pointer is only compared.
        ractor::excluding_others(ruby, || unsafe {
            rb_sys::rb_remove_event_hook(mem::transmute::<
                EventCallback,
                rb_sys::rb_event_hook_func_t,
            >(self.callback)) as u32
        })
    }
}

/// # Safety
///
/// `argument` must be the one given to a callback that is running.
pub unsafe fn traced_event(argument: *mut rb_trace_arg_t) -> rb_event_flag_t {
    // SAFETY: the argument is that of a running callback.
    unsafe { rb_sys::rb_tracearg_event_flag(argument) }
}

/// # Safety
///
/// `argument` must be that of a running callback for an allocation or a free. The VM raises for any
/// other event.
pub unsafe fn traced_object(argument: *mut rb_trace_arg_t) -> VALUE {
    // SAFETY: the argument is that of a running callback, for an event that has an object.
    unsafe { rb_sys::rb_tracearg_object(argument) }
}

/// Turns the main Ractor's hooks back on. On Ruby 3.3 and 3.4, collecting a finished Ractor clears
/// the VM's mask of enabled events, and any change to the hooks computes it again:
/// <https://bugs.ruby-lang.org/issues/19112>
pub fn refresh_events(ruby: &Ruby) -> Result<(), Error> {
    unsafe extern "C" fn ignore(_: VALUE, _: *mut rb_trace_arg_t) {}
    if cfg!(ruby_lt_4_0) {
        let hook = EventHook {
            callback: ignore,
            events: rb_sys::RUBY_EVENT_THREAD_BEGIN,
        };
        hook.add(ruby)?;
        hook.remove(ruby);
    }
    Ok(())
}

type JobCallback = unsafe extern "C" fn(*mut c_void);

/// A function that Ruby runs, with the GVL, at its next check for interrupts.
pub struct Job {
    handle: OnceLock<rb_sys::rb_postponed_job_handle_t>,
}

impl Job {
    pub const fn new() -> Self {
        Self {
            handle: OnceLock::new(),
        }
    }

    /// Every call must pass the same callback.
    pub fn register(&self, ruby: &Ruby, callback: JobCallback) -> Result<(), Error> {
        // SAFETY: the GVL is held, and the callback needs no data. Registering twice is allowed.
        let handle =
            unsafe { rb_sys::rb_postponed_job_preregister(0, Some(callback), ptr::null_mut()) };
        let is_registered = handle != rb_sys::rb_postponed_job_handle_t::MAX
            && *self.handle.get_or_init(|| handle) == handle;
        let refusal = "can't profile: other extensions have taken all of Ruby's postponed jobs";
        is_registered
            .then_some(())
            .ok_or_else(|| error(ruby, refusal))
    }

    /// Has the calling thread run the job. Signal-safe, so any hook or handler of a Ruby thread may.
    pub fn trigger(&self, _ruby: &Ruby) {
        // SAFETY: on a Ruby thread, the call writes to that thread's own fiber.
        unsafe { self.trigger_unchecked() };
    }

    /// Triggers the job from a thread that isn't Ruby's, through [`super::foreign`].
    pub fn trigger_from_outside(&self, _fiber_is_alive: MayTrigger) {
        // SAFETY: the argument shows that the fiber which the call writes to is alive.
        unsafe { self.trigger_unchecked() };
    }

    unsafe fn trigger_unchecked(&self) {
        if let Some(&handle) = self.handle.get() {
            // SAFETY: the handle is registered, and the caller answers for the fiber.
            unsafe { rb_sys::rb_postponed_job_trigger(handle) };
        }
    }
}

/// Waits for GVL hooks that other threads of this Ractor have begun, by passing through the
/// scheduler's lock. Other threads may run meanwhile.
pub fn await_gvl_hooks(ruby: &Ruby) -> Result<(), Error> {
    nogvl::run(ruby, || ())
}
