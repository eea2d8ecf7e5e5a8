//! Threads (`vm_core.h`) and their fibers (`cont.c`). Signal-safe.

use crate::vm::VALUE;
use crate::vm::object::typed_data;
use crate::vm::thread::RubyThread;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use vernier_rs_core::record::RelaxedU64;

const POSTPONED_JOB_INTERRUPT_MASK: u32 = 0x04;

/// More words than `rb_thread_t` has.
const THREAD_WORDS: usize = 128;

/// The index of `scheduler` among the words of `rb_thread_t`. It differs between builds.
static SCHEDULER_WORD: RelaxedU64 = RelaxedU64::new(0);
/// The offset of `cont.saved_ec` in `rb_fiber_t`.
static SAVED_EC_OFFSET: RelaxedU64 = RelaxedU64::new(0);

/// `struct RTypedData`. The words before its data differ between versions.
#[repr(C)]
#[derive(Clone, Copy)]
struct RTypedData {
    _basic_and_type: [VALUE; 4],
    data: *const (),
}

/// The start of `rb_thread_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct RbThread {
    _lt_node: [VALUE; 2],
    self_: VALUE,
    _ractor: VALUE,
    _vm: VALUE,
    _nt: VALUE,
    ec: *const ExecutionContext,
}

/// The start of `rb_execution_context_t`. Control frames grow down from the end of `vm_stack`.
#[repr(C)]
pub(super) struct ExecutionContext {
    pub vm_stack: usize,
    pub vm_stack_size: usize,
    pub cfp: *const VALUE,
    _tag: VALUE,
    interrupt_flag: AtomicU32,
    interrupt_mask: u32,
    fiber_ptr: *const RbFiber,
    thread_ptr: *const RbThread,
    #[cfg(ruby_gte_4_0)]
    serial: u64,
    #[cfg(ruby_gte_4_0)]
    _ractor_id: u64,
    _local_storage: [VALUE; 3],
    storage: VALUE,
}

/// The start of `rb_fiber_t`.
#[repr(C)]
struct RbFiber {
    _type_argc_and_kw_splat: [i32; 3],
    /// Zero in a root fiber, until something asks for it.
    self_: VALUE,
}

/// A fiber, by its execution context. It and its thread are alive for as long as this is used.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Fiber(*const ExecutionContext);

impl Fiber {
    /// The one that a thread is in. None if what is read doesn't fit the layouts.
    ///
    /// # Safety
    ///
    /// The thread must not run meanwhile, and the GC must not be moving objects. The result is good
    /// until the thread switches fibers, and after that only if [`Self::object`] is pinned.
    #[inline]
    pub unsafe fn running_in(thread: RubyThread) -> Option<Self> {
        // SAFETY: a thread's data is longer than `RbThread`.
        let th = unsafe {
            rb_sys::RTYPEDDATA_GET_DATA(thread.value())
                .cast::<RbThread>()
                .as_ref()?
        };
        (th.self_ == thread.value() && !th.ec.is_null()).then_some(Self(th.ec))
    }

    /// None unless it is a `Fiber` that has been initialized.
    ///
    /// # Safety
    ///
    /// `object` must be alive, and [`probe`] must have passed.
    #[inline]
    pub unsafe fn of(object: VALUE) -> Option<Self> {
        // SAFETY: as the caller promised.
        let fiber = unsafe { typed_data::<RbFiber>(object, c"fiber") }?;
        Some(Self(
            fiber
                .wrapping_byte_add(SAVED_EC_OFFSET.get() as usize)
                .cast(),
        ))
    }

    /// # Safety
    ///
    /// `address` must be from [`Self::address`], of a fiber that is still alive.
    #[inline]
    pub unsafe fn at(address: u64) -> Self {
        Self(address as *const _)
    }

    #[inline]
    pub fn address(self) -> u64 {
        self.0 as u64
    }

    #[inline]
    pub(super) fn ec(&self) -> &ExecutionContext {
        // SAFETY: the fiber is alive, by this type's contract.
        unsafe { &*self.0 }
    }

    /// Zero for a root fiber that has none yet, which lives as long as its thread.
    pub fn object(self) -> VALUE {
        // SAFETY: the context is a part of that fiber.
        unsafe { (*self.ec().fiber_ptr).self_ }
    }

    pub fn thread(self) -> VALUE {
        // SAFETY: the thread is alive, by this type's contract.
        unsafe { (*self.ec().thread_ptr).self_ }
    }

    /// The address of its `rb_thread_t`.
    pub fn thread_address(self) -> u64 {
        self.ec().thread_ptr as u64
    }

    /// The one that a thread is in, or was a moment ago. Any native thread may ask.
    ///
    /// # Safety
    ///
    /// `address` must be from [`Self::thread_address`], and no marking may end between the last
    /// time that the thread ran and the last use of the result.
    pub unsafe fn running_at(address: u64) -> Self {
        // SAFETY: as the caller promised.
        Self(unsafe { (&raw const (*(address as *const RbThread)).ec).read_volatile() })
    }

    /// Has it run the postponed jobs that were triggered. From a thread that isn't Ruby's, a trigger
    /// tells only the Ractor's `running_ec`, which a new thread takes before it has the GVL.
    pub fn interrupt_for_jobs(self) {
        self.ec()
            .interrupt_flag
            .fetch_or(POSTPONED_JOB_INTERRUPT_MASK, SeqCst);
    }

    /// False while it is inside a postponed job, such as a finalizer.
    pub fn takes_jobs(self) -> bool {
        // SAFETY: the fiber is alive, by this type's contract.
        let mask = unsafe { (&raw const (*self.0).interrupt_mask).read_volatile() };
        mask & POSTPONED_JOB_INTERRUPT_MASK == 0
    }

    /// From now on no trap, finalizer, postponed job or other thread gets a turn in this fiber.
    ///
    /// # Safety
    ///
    /// It must be the caller's, in a process that will only exit.
    pub unsafe fn mask_interrupts(self) {
        // SAFETY: as the caller promised, so nothing else reads the field.
        unsafe { (*self.0.cast_mut()).interrupt_mask = u32::MAX };
    }

    /// The Hash behind `Fiber[]`. Until the threads' self-test has passed, it is only for comparing.
    pub fn storage(self) -> VALUE {
        self.ec().storage
    }

    /// A thread that `work` creates inherits no storage, which Ruby would copy by calling methods.
    ///
    /// # Safety
    ///
    /// It must be the caller's, with the GVL, and the threads' self-test must have passed. `work`
    /// must return, and call no method.
    pub unsafe fn without_storage<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: as the caller promised, so no code of the program's sees the gap. The machine
        // stack pins the Hash meanwhile, and a fiber has no write barrier.
        unsafe {
            let place = &raw mut (*self.0.cast_mut()).storage;
            let storage = place.replace(rb_sys::Qnil as VALUE);
            let outcome = work();
            place.write(std::hint::black_box(storage));
            outcome
        }
    }

    pub fn has_ended(self) -> bool {
        self.ec().cfp.is_null()
    }

    /// Its thread's fiber scheduler, if there is one.
    #[inline]
    pub fn scheduler(self) -> Option<VALUE> {
        // SAFETY: `probe` found the field there. Until then it is the first word.
        let scheduler = unsafe { self.thread_word(scheduler_word()) };
        Some(scheduler).filter(|&scheduler| rb_sys::TEST(scheduler))
    }

    /// What a mutex that it has locked holds.
    #[inline]
    pub(super) fn as_owner(self) -> u64 {
        #[cfg(ruby_gte_4_0)]
        return self.ec().serial;
        #[cfg(ruby_lt_4_0)]
        return self.ec().fiber_ptr as u64;
    }

    /// # Safety
    ///
    /// `rb_thread_t` must have that many words.
    #[inline]
    pub(super) unsafe fn thread_word(self, index: usize) -> VALUE {
        // SAFETY: as the caller promised.
        unsafe {
            self.ec()
                .thread_ptr
                .cast::<VALUE>()
                .add(index)
                .read_volatile()
        }
    }

    /// Calls `work` with a stand-in for a `Thread` that is in this fiber. The VM has no other way
    /// to be asked about a fiber that isn't running.
    ///
    /// # Safety
    ///
    /// The GC must not be moving objects. `work` may give the stand-in only to functions that keep
    /// no reference to it, and read nothing of a thread but its `ec`.
    pub unsafe fn as_thread<T>(self, work: impl FnOnce(VALUE) -> T) -> T {
        let th = RbThread {
            ec: self.0,
            // SAFETY: the thread is alive, by this type's contract.
            ..unsafe { *self.ec().thread_ptr }
        };
        // SAFETY: as the caller promised.
        unsafe { with_data(self.thread(), &th, work) }
    }

    /// The same, in a fiber whose control frames are these bytes.
    ///
    /// # Safety
    ///
    /// The same, and `work` may read nothing of the `ec` but its stack.
    pub(super) unsafe fn with_stack<T>(
        self,
        cfp: *const VALUE,
        bytes: usize,
        work: impl FnOnce(VALUE) -> T,
    ) -> T {
        let ec = ExecutionContext {
            vm_stack: cfp.addr(),
            vm_stack_size: bytes / size_of::<VALUE>(),
            cfp,
            // SAFETY: the fiber is alive, by this type's contract.
            ..unsafe { self.0.read() }
        };
        // SAFETY: as the caller promised.
        unsafe { Self(&raw const ec).as_thread(work) }
    }
}

pub(super) fn scheduler_word() -> usize {
    SCHEDULER_WORD.get() as usize
}

/// Calls `work` with a copy of a `Thread` that has other data.
unsafe fn with_data<D, T>(thread: VALUE, data: &D, work: impl FnOnce(VALUE) -> T) -> T {
    let object = RTypedData {
        data: std::ptr::from_ref(data).cast(),
        // SAFETY: a thread is typed data, and isn't embedded.
        ..unsafe { *(thread as *const RTypedData) }
    };
    work((&raw const object).expose_provenance() as VALUE)
}

/// Checks these layouts, and finds the offsets. Returns how many words a thread has at the least.
///
/// # Safety
///
/// `fiber` must be the caller's, and `object` its `Fiber`. The caller needs a fault guard.
pub(super) unsafe fn probe(fiber: Fiber, object: VALUE, thread: RubyThread) -> Option<usize> {
    if (fiber.object(), fiber.thread()) != (object, thread.value()) {
        return None;
    }
    SAVED_EC_OFFSET.set(fiber.address().wrapping_sub(fiber.ec().fiber_ptr as u64));
    let is_scheduler = |&index: &usize| {
        let mut words = [0; THREAD_WORDS];
        words[index] = object;
        // SAFETY: the function reads two fields of the data, and returns one.
        object
            == unsafe {
                with_data(thread.value(), &words, |stand_in| {
                    rb_sys::rb_fiber_scheduler_current_for_thread(stand_in)
                })
            }
    };
    let index = (0..THREAD_WORDS).find(is_scheduler)?;
    SCHEDULER_WORD.set(index as u64);
    Some(index)
}
