//! Threads (`vm_core.h`) and their fibers (`cont.c`). Signal-safe.

use super::vm_core::{ExecutionContext, RbFiber, ThreadStruct, TraceArg};
use crate::vm::VALUE;
use crate::vm::object::typed_data;
use crate::vm::thread::RubyThread;
use std::marker::PhantomData;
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

/// A fiber, by its execution context. The fiber and its thread are alive for `'a`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Fiber<'a>(*const ExecutionContext, PhantomData<&'a ()>);

/// Reads a field of a fiber's context. The VM may be writing the context, so nothing here ever takes
/// a reference to it.
macro_rules! ec {
    ($fiber:ident.$field:ident) => {
        read(&raw const (*$fiber.0).$field)
    };
}

/// # Safety
///
/// `field` must be in a structure that is alive.
#[inline]
unsafe fn read<T>(field: *const T) -> T {
    // SAFETY: the structure is alive, and the VM writes each field whole.
    unsafe { field.read_volatile() }
}

impl Fiber<'_> {
    /// The fiber that a thread is in. None if what is read doesn't fit the layouts.
    ///
    /// # Safety
    ///
    /// The thread must not run meanwhile, and the GC must not be moving objects. The result is good
    /// until the thread switches fibers, and after that only if [`Self::object`] is pinned.
    #[inline]
    pub unsafe fn running_in(thread: RubyThread) -> Option<Self> {
        // SAFETY: a thread's data is longer than `ThreadStruct`, and the thread keeps its fiber alive.
        unsafe {
            let th = rb_sys::RTYPEDDATA_GET_DATA(thread.value()).cast::<ThreadStruct>();
            let fits = !th.is_null() && read(&raw const (*th).self_) == thread.value();
            fits.then(|| Self::running_at(th))
                .filter(|fiber| !fiber.0.is_null())
        }
    }

    /// None unless the object is a `Fiber` that has been initialized.
    ///
    /// # Safety
    ///
    /// `object` must be alive, and [`probe`] must have passed.
    #[inline]
    pub unsafe fn of(object: VALUE) -> Option<Self> {
        // SAFETY: the object is alive.
        let fiber = unsafe { typed_data::<RbFiber>(object, c"fiber") }?;
        let ec = fiber.wrapping_byte_add(SAVED_EC_OFFSET.get() as usize);
        Some(Self(ec.cast(), PhantomData))
    }

    /// # Safety
    ///
    /// `address` must be from [`Self::address`], of a fiber that is still alive.
    #[inline]
    pub unsafe fn at(address: u64) -> Self {
        Self(address as *const _, PhantomData)
    }

    #[inline]
    pub fn address(self) -> u64 {
        self.0 as u64
    }

    /// The start of the VM stack, its length in words, and the innermost control frame.
    #[inline]
    pub(super) fn stack(self) -> (usize, usize, *const VALUE) {
        // SAFETY: the fiber is alive, by this type's contract.
        unsafe { (ec!(self.vm_stack), ec!(self.vm_stack_size), ec!(self.cfp)) }
    }

    /// The `Fiber`. Zero for a root fiber that has none yet, which lives as long as its thread.
    pub fn object(self) -> VALUE {
        // SAFETY: the context is a part of that fiber.
        unsafe { read(&raw const (*ec!(self.fiber_ptr)).self_) }
    }

    pub fn thread(self) -> VALUE {
        // SAFETY: the thread is alive, by this type's contract.
        unsafe { read(&raw const (*ec!(self.thread_ptr)).self_) }
    }

    pub(super) fn thread_ptr(self) -> *const ThreadStruct {
        // SAFETY: the fiber is alive, by this type's contract.
        unsafe { ec!(self.thread_ptr) }
    }

    /// The fiber that a thread is in, or was a moment ago.
    ///
    /// # Safety
    ///
    /// The thread must be alive, and no marking may end while the result is used.
    #[inline]
    pub(super) unsafe fn running_at(thread: *const ThreadStruct) -> Self {
        // SAFETY: the thread is alive, and a fiber that it leaves is freed only after a marking.
        let ec = unsafe { read(&raw const (*thread).ec) };
        Self(ec, PhantomData)
    }

    /// Has the fiber run the postponed jobs that were triggered. From a thread that isn't Ruby's, a
    /// trigger tells only the Ractor's `running_ec`, which a new thread takes before it has the GVL.
    pub fn interrupt_for_jobs(self) {
        // SAFETY: the fiber is alive, by this type's contract, and the VM sets this field atomically.
        unsafe { AtomicU32::from_ptr(&raw mut (*self.0.cast_mut()).interrupt_flag) }
            .fetch_or(POSTPONED_JOB_INTERRUPT_MASK, SeqCst);
    }

    /// False while the fiber is inside a postponed job, such as a finalizer.
    pub fn takes_jobs(self) -> bool {
        // SAFETY: the fiber is alive, by this type's contract.
        unsafe { ec!(self.interrupt_mask) & POSTPONED_JOB_INTERRUPT_MASK == 0 }
    }

    /// From now on no trap, finalizer, postponed job or other thread gets a turn in this fiber.
    ///
    /// # Safety
    ///
    /// The fiber must be the caller's, in a process that will only exit.
    pub unsafe fn mask_interrupts(self) {
        // SAFETY: the fiber is the caller's and the process only exits, so nothing else uses the
        // field.
        unsafe { (*self.0.cast_mut()).interrupt_mask = u32::MAX };
    }

    /// The Hash behind `Fiber[]`. Until the threads' self-test has passed, it may only be compared.
    pub fn storage(self) -> VALUE {
        // SAFETY: the fiber is alive, by this type's contract.
        unsafe { ec!(self.storage) }
    }

    /// A thread that `work` creates inherits no storage, which Ruby would copy by calling methods.
    ///
    /// # Safety
    ///
    /// The fiber must be the caller's, with the GVL, and the threads' self-test must have passed.
    /// `work` must return, and call no method.
    pub unsafe fn without_storage<T>(self, work: impl FnOnce() -> T) -> T {
        // SAFETY: `work` returns and calls no method, so the program never sees the gap. The
        // machine stack pins the Hash meanwhile, and a fiber has no write barrier.
        unsafe {
            let place = &raw mut (*self.0.cast_mut()).storage;
            let storage = place.replace(rb_sys::Qnil as VALUE);
            let outcome = work();
            place.write(std::hint::black_box(storage));
            outcome
        }
    }

    /// The event whose hooks the fiber is running, or null. Always null after Ruby 3.3.
    pub(super) fn trace_arg(self) -> *mut TraceArg {
        #[cfg(ruby_lt_3_4)]
        // SAFETY: the fiber is alive, by this type's contract.
        return unsafe { ec!(self.trace_arg) };
        #[cfg(ruby_gte_3_4)]
        std::ptr::null_mut()
    }

    pub fn has_ended(self) -> bool {
        self.stack().2.is_null()
    }

    /// The thread's fiber scheduler, if it has one.
    #[inline]
    pub fn scheduler(self) -> Option<VALUE> {
        // SAFETY: `probe` found the field there. Until then it is the first word.
        let scheduler = unsafe { self.thread_word(scheduler_word()) };
        Some(scheduler).filter(|&scheduler| rb_sys::TEST(scheduler))
    }

    /// The value by which a mutex names this fiber as its owner.
    #[inline]
    pub(super) fn as_owner(self) -> u64 {
        // SAFETY: the fiber is alive, by this type's contract.
        unsafe {
            #[cfg(ruby_gte_4_0)]
            return ec!(self.serial);
            #[cfg(ruby_lt_4_0)]
            return ec!(self.fiber_ptr) as u64;
        }
    }

    /// # Safety
    ///
    /// `rb_thread_t` must have that many words.
    #[inline]
    pub(super) unsafe fn thread_word(self, index: usize) -> VALUE {
        // SAFETY: the thread is alive, and the index is within `rb_thread_t`.
        unsafe { read(ec!(self.thread_ptr).cast::<VALUE>().add(index)) }
    }

    /// Calls `work` with a stand-in for a `Thread` that is in this fiber. The VM has no other way
    /// to be asked about a fiber that isn't running.
    ///
    /// # Safety
    ///
    /// The GC must not be moving objects. `work` may give the stand-in only to functions that keep
    /// no reference to it, and read nothing of a thread but its `ec`.
    pub unsafe fn as_thread<T>(self, work: impl FnOnce(VALUE) -> T) -> T {
        let th = ThreadStruct {
            ec: self.0,
            // SAFETY: the thread is alive, by this type's contract.
            ..unsafe { read(ec!(self.thread_ptr)) }
        };
        // SAFETY: no object is moving, and `work` reads only the stand-in's `ec` and doesn't keep
        // it.
        unsafe { with_data(self.thread(), &th, work) }
    }

    /// Like [`Self::as_thread`], with these bytes in place of the fiber's control frames.
    ///
    /// # Safety
    ///
    /// As for [`Self::as_thread`], and `work` may read nothing of the `ec` but its stack.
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
            ..unsafe { read(self.0) }
        };
        // SAFETY: the copy outlives the call, and `work` reads only its stack.
        unsafe { Self(&raw const ec, PhantomData).as_thread(work) }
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
        ..unsafe { read(thread as *const RTypedData) }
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
    // SAFETY: the fiber is the caller's own.
    SAVED_EC_OFFSET.set(
        fiber
            .address()
            .wrapping_sub(unsafe { ec!(fiber.fiber_ptr) } as u64),
    );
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
