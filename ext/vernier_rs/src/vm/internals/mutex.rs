//! Mutexes (`thread_sync.c`) and monitors (`ext/monitor`): who has them, and who waits.
//! Signal-safe.

use super::fiber::Fiber;
use crate::vm::VALUE;
use crate::vm::object::typed_data;
use vernier_rs_core::record::RelaxedU64;

/// The most entries read of a thread's list of mutexes, which has those of all its fibers.
const MAX_HELD: usize = 64;

/// The index of `keeping_mutexes` among the words of `rb_thread_t`. `locking_mutex` is just before.
static KEEPING_WORD: RelaxedU64 = RelaxedU64::new(0);

/// The index of `next_mutex` among the words of `rb_mutex_t`. Later patch releases have the
/// owner's thread before it.
static NEXT_WORD: RelaxedU64 = RelaxedU64::new(0);

/// An `rb_mutex_t` that is alive for as long as this is used, or is read under a fault guard.
#[derive(Clone, Copy)]
pub struct RbMutex(*const u64);

/// `struct rb_monitor`.
#[repr(C)]
struct RbMonitor {
    _count: std::ffi::c_long,
    _owner: VALUE,
    mutex: VALUE,
}

/// Each of these needs [`probe`] to have passed, and the fiber's thread not to run meanwhile. The
/// result is good until the next collection.
impl RbMutex {
    /// The mutex of a `Mutex` or a `Monitor`, which must be alive and not being moved.
    pub unsafe fn of(object: VALUE) -> Option<Self> {
        // SAFETY: the object is alive and in place, and a monitor keeps its mutex alive.
        unsafe {
            let monitor = typed_data::<RbMonitor>(object, c"monitor");
            typed_data(monitor.map_or(object, |monitor| (*monitor).mutex), c"mutex").map(Self)
        }
    }

    /// The mutex that a fiber's whole thread is blocked on. `require` and `autoload` use mutexes
    /// too.
    pub unsafe fn blocking(fiber: Fiber) -> Option<Self> {
        // SAFETY: the field is there, and the thread pins what is in it.
        unsafe { Self::of(fiber.thread_word(KEEPING_WORD.get() as usize - 1)) }
    }

    /// The mutexes that the fibers of this fiber's thread hold, the latest first.
    ///
    /// Going through them needs a fault guard. `rb_threadptr_unlock_all_locking_mutexes` leaves
    /// `next_mutex` set, so the list of a mutex's next owner can lead into freed memory.
    #[inline]
    pub unsafe fn held_in_thread(fiber: Fiber) -> impl Iterator<Item = Self> {
        let at = |address: u64| {
            let mutex = address as *const u64;
            (!mutex.is_null() && mutex.is_aligned()).then_some(Self(mutex))
        };
        // SAFETY: the field is there.
        let first = at(unsafe { fiber.thread_word(KEEPING_WORD.get() as usize) });
        std::iter::successors(first, move |mutex| at(mutex.word(NEXT_WORD.get()))).take(MAX_HELD)
    }

    pub fn address(self) -> u64 {
        self.0 as u64
    }

    /// The first word is `fiber`, or from Ruby 4.0, `ec_serial`.
    pub fn is_held_by(self, fiber: Fiber) -> bool {
        self.word(0) == fiber.as_owner()
    }

    /// `waitq` follows `next_mutex`, and is the head of a circular list.
    pub fn has_waiters(self) -> bool {
        let index = NEXT_WORD.get() + 1;
        self.word(index) != self.0.wrapping_add(index as usize) as u64
    }

    /// For an index up to 3.
    fn word(self, index: u64) -> u64 {
        // SAFETY: the mutex is alive or the read is guarded, and a mutex has at least four words.
        unsafe { self.0.add(index as usize).read_volatile() }
    }
}

/// Whether a wait on a condition variable may end in a method of `object`. Before Ruby 4.0, that is
/// its mutex's `sleep`.
///
/// # Safety
///
/// `object` must be alive, and not being moved.
#[inline]
pub unsafe fn may_wait_on_condition(object: VALUE) -> bool {
    // SAFETY: the object is alive, and isn't being moved.
    [c"mutex", c"condvar"]
        .into_iter()
        .any(|name| unsafe { typed_data::<()>(object, name) }.is_some())
}

/// Checks these layouts, and finds the offsets.
///
/// # Safety
///
/// `fiber` must be the caller's, and have just locked `mutexes`, in that order. Its thread must
/// have `thread_words`. The caller needs a fault guard.
pub(super) unsafe fn probe(fiber: Fiber, mutexes: [VALUE; 2], thread_words: usize) -> Option<()> {
    // SAFETY: the caller holds both mutexes, the indexes are within the thread, and a guard is on.
    unsafe {
        let (first, last) = (RbMutex::of(mutexes[0])?, RbMutex::of(mutexes[1])?);
        let index = (1..thread_words).find(|&index| fiber.thread_word(index) == last.address())?;
        KEEPING_WORD.set(index as u64);
        NEXT_WORD.set((1..=2).find(|&index| last.word(index) == first.address())?);
        let fits = last.is_held_by(fiber)
            && !last.has_waiters()
            && fiber.thread_word(index - 1) == rb_sys::Qfalse as VALUE;
        fits.then_some(())
    }
}
