//! The main Ractor's threads and its GVL (`vm_core.h`, `ractor_core.h`, `thread_pthread.h`), as a
//! thread that isn't Ruby's sees them.

use super::fiber::{self, Fiber};
use crate::vm::VALUE;
use crate::vm::thread::RubyThread;
use libc::pthread_mutex_t;
use std::ffi::c_void;
use std::iter::successors;
use std::sync::OnceLock;
use vernier_rs_core::os;

/// A list that is being changed may be a ring without its head.
const MOST_THREADS: usize = 100_000;

/// More bytes than there are before `threads` in `rb_ractor_t`.
const RACTOR_BYTES: usize = 4096;

// Indexes among the words of `rb_thread_t`, which begins with `lt_node`.
const SELF_WORD: usize = 2;
const RACTOR_WORD: usize = 3;
const VM_WORD: usize = 4;
const NT_WORD: usize = 5;
/// `sched.node.readyq`, which points to itself or is null while the thread isn't queued.
const READYQ_WORD: usize = 9;

/// `enum rb_thread_status`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Runnable,
    /// In a blocking call, or a sleep that Ruby doesn't take for a deadlock.
    Stopped,
    StoppedForever,
    Killed,
}

/// The start of `rb_vm_t`.
#[repr(C)]
struct RbVm {
    _self_and_ractor_set: [usize; 3],
    ractor_cnt: u32,
    _blocking_cnt: u32,
    main_ractor: usize,
    main_thread: RbThread,
}

/// The start of `threads` in `rb_ractor_t`, and of the `sched` in that.
#[repr(C)]
struct RactorThreads {
    set: [RbThread; 2],
    _cnt_blocking_cnt_and_sleeper: [u32; 3],
    lock: pthread_mutex_t,
    running: RbThread,
}

/// The part of `rb_thread_t` that begins with `status`.
#[repr(C)]
struct Control {
    /// The low two bits are `status`.
    bit_fields: u64,
    blocking_region_buffer: usize,
    thgroup: VALUE,
    _value: VALUE,
    pending_interrupt_queue: VALUE,
    _pending_interrupt_mask_stack: VALUE,
    interrupt_lock: pthread_mutex_t,
    unblock_func: Option<unsafe extern "C" fn(*mut c_void)>,
    unblock_arg: *mut c_void,
}

/// Where these are in this process. A fork keeps them.
pub struct Scheduler {
    vm: *const RbVm,
    threads: *mut RactorThreads,
    running_ec: *const u64,
    control_word: usize,
    /// The index of `tid` among the ints of `rb_native_thread`, on a system that has one.
    tid_index: Option<usize>,
}

// SAFETY: the pointers are to what the VM's own threads share, and each use says why it may.
unsafe impl Send for Scheduler {}
// SAFETY: the same.
unsafe impl Sync for Scheduler {}

static SCHEDULER: OnceLock<Scheduler> = OnceLock::new();

/// An `rb_thread_t` that isn't freed for as long as this is used.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct RbThread(*mut usize);

/// The lock under which the GVL changes hands. While it is held, no thread ends. If none has the
/// GVL, none begins or runs Ruby code either.
pub struct SchedulerGuard<'a>(&'a Scheduler);

/// A thread that can't leave its wait, since this holds its `interrupt_lock`.
pub struct Sleeper(RbThread);

impl Scheduler {
    /// None unless [`probe`] has passed.
    pub fn get() -> Option<&'static Self> {
        SCHEDULER.get()
    }

    /// # Safety
    ///
    /// The VM must not be torn down while the guard lives.
    pub unsafe fn try_lock(&self) -> Option<SchedulerGuard<'_>> {
        // SAFETY: as the caller promised.
        let outcome = unsafe { libc::pthread_mutex_trylock(&raw mut (*self.threads).lock) };
        (outcome == 0).then(|| SchedulerGuard(self))
    }

    /// # Safety
    ///
    /// No marking may end while the threads are used. One that ends is freed only after the next.
    pub unsafe fn threads(&self) -> impl Iterator<Item = RbThread> {
        let head = RbThread(self.threads.cast());
        let nodes = successors(Some(head), |node| Some(RbThread(node.word(0) as _)));
        let threads = nodes.skip(1).take(MOST_THREADS);
        threads.take_while(move |&node| node != head && !node.0.is_null())
    }

    /// The thread that has the GVL.
    pub fn running(&self) -> Option<RbThread> {
        // SAFETY: the main Ractor lives as long as the VM, whose life the caller depends on anyway.
        let thread = unsafe { (&raw const (*self.threads).running).read_volatile() };
        (!thread.0.is_null()).then_some(thread)
    }

    /// The address of the fiber that `rb_postponed_job_trigger` would write to, or zero for the main
    /// thread's. It may be that of a thread that has ended.
    pub fn running_ec(&self) -> u64 {
        // SAFETY: as for `running`.
        unsafe { self.running_ec.read_volatile() }
    }

    pub fn main_thread(&self) -> RbThread {
        // SAFETY: as for `running`.
        unsafe { (&raw const (*self.vm).main_thread).read_volatile() }
    }

    pub fn has_other_ractors(&self) -> bool {
        // SAFETY: as for `running`.
        unsafe { (&raw const (*self.vm).ractor_cnt).read_volatile() > 1 }
    }
}

impl Drop for SchedulerGuard<'_> {
    fn drop(&mut self) {
        // SAFETY: this thread locked it.
        unsafe { libc::pthread_mutex_unlock(&raw mut (*self.0.threads).lock) };
    }
}

impl RbThread {
    pub fn address(self) -> u64 {
        self.0 as u64
    }

    pub fn object(self) -> VALUE {
        self.word(SELF_WORD) as VALUE
    }

    /// Good for as long as the thread is.
    pub fn fiber(self) -> Fiber {
        // SAFETY: a fiber is freed only after a marking, as a thread is.
        unsafe { Fiber::running_at(self.address()) }
    }

    pub fn status(self) -> Status {
        // SAFETY: by this type's contract.
        match unsafe { (&raw const (*self.control()).bit_fields).read_volatile() } & 3 {
            0 => Status::Runnable,
            1 => Status::Stopped,
            2 => Status::StoppedForever,
            _ => Status::Killed,
        }
    }

    /// Whether it is in C code that let go of the GVL, and not in one of the VM's own sleeps.
    pub fn is_in_blocking_region(self) -> bool {
        // SAFETY: by this type's contract.
        unsafe { (&raw const (*self.control()).blocking_region_buffer).read_volatile() != 0 }
    }

    /// Whether an exception or a kill is waiting for it.
    ///
    /// # Safety
    ///
    /// Nothing may move or change objects meanwhile.
    pub unsafe fn has_pending_interrupt(self) -> bool {
        // SAFETY: as the caller promised, and the thread keeps its queue alive.
        unsafe {
            let queue = (*self.control()).pending_interrupt_queue;
            rb_sys::RB_TYPE_P(queue, rb_sys::ruby_value_type::RUBY_T_ARRAY)
                && rb_sys::RARRAY_LEN(queue) > 0
        }
    }

    /// Whether it is queued for the GVL. Its status changes only once it has that.
    pub fn is_ready(self) -> bool {
        ![0, self.0.wrapping_add(READYQ_WORD).addr()].contains(&self.word(READYQ_WORD))
    }

    /// A String, or nil. It is two words after `scheduler`.
    pub fn name(self) -> VALUE {
        self.word(fiber::scheduler_word() + 2) as VALUE
    }

    /// # Safety
    ///
    /// The thread must not end meanwhile.
    pub unsafe fn native_id(self) -> Option<u64> {
        let nt = Some(self.word(NT_WORD) as *const u32).filter(|nt| !nt.is_null())?;
        // SAFETY: a native thread outlives those that run on it, and `probe` found the field.
        let id = unsafe { nt.add(Scheduler::get()?.tid_index?).read_volatile() };
        (id != 0).then_some(id.into())
    }

    /// None unless it is in a wait that one of the VM's own functions can interrupt. Those all take
    /// the thread as their argument.
    pub fn hold_in_wait(self, _no_thread_ends: &SchedulerGuard) -> Option<Sleeper> {
        let control = self.control();
        // SAFETY: a thread destroys this lock as it ends. The guard holds that off for now, and a
        // thread that has an unblocking function must take the lock to clear it.
        unsafe {
            if libc::pthread_mutex_trylock(&raw mut (*control).interrupt_lock) != 0 {
                return None;
            }
            let sleeper = Sleeper(self);
            let is_own = (*control).unblock_arg == self.0.cast();
            ((*control).unblock_func.is_some() && is_own).then_some(sleeper)
        }
    }

    fn control(self) -> *mut Control {
        let index = Scheduler::get().map_or(0, |known| known.control_word);
        self.0.wrapping_add(index).cast()
    }

    fn word(self, index: usize) -> usize {
        // SAFETY: by this type's contract, and every index here is within the structure.
        unsafe { self.0.add(index).read_volatile() }
    }
}

impl Sleeper {
    pub fn thread(&self) -> RbThread {
        self.0
    }

    /// Has it check for interrupts, and then go on waiting. Ruby's timer thread does the same for a
    /// signal. It takes the scheduler's lock, so it releases that first.
    pub fn wake(self, guard: SchedulerGuard) {
        drop(guard);
        let control = self.0.control();
        // SAFETY: the lock is held, as in `rb_threadptr_interrupt`.
        unsafe { ((*control).unblock_func).inspect(|unblock| unblock((*control).unblock_arg)) };
    }
}

impl Drop for Sleeper {
    fn drop(&mut self) {
        // SAFETY: this thread locked it.
        unsafe { libc::pthread_mutex_unlock(&raw mut (*self.0.control()).interrupt_lock) };
    }
}

/// Finds these structures, by what the calling thread must have in them.
///
/// # Safety
///
/// `thread` must be the caller, in the main Ractor, and `group` its `ThreadGroup`. The layouts of
/// fibers must be known, and the caller needs a fault guard.
pub(super) unsafe fn find(thread: RubyThread, group: VALUE, name: VALUE) -> Option<Scheduler> {
    // SAFETY: as the caller promised. Each read is checked against what it should be.
    unsafe {
        let fiber = Fiber::running_in(thread)?;
        let own = RbThread(fiber.thread_address() as _);
        let (ractor, vm) = (own.word(RACTOR_WORD), own.word(VM_WORD) as *const RbVm);
        let nodes = successors(Some(own), |node| Some(RbThread(node.word(0) as _)));
        let is_head = |node: &RbThread| (ractor..ractor + RACTOR_BYTES).contains(&node.0.addr());
        let threads: *mut RactorThreads = nodes.take(MOST_THREADS).find(is_head)?.0.cast();

        // `running_ec` and `main` follow `sched`.
        let mut words = (1..32).map(|index| threads.add(1).cast::<u64>().add(index));
        let expected = [fiber.address(), (*vm).main_thread.address()];
        let running_ec = words.find(|word| word.cast::<[u64; 2]>().read() == expected)?;

        let is_group = |&index: &usize| own.word(index) as VALUE == group;
        let group_word = (READYQ_WORD..fiber::scheduler_word()).find(is_group)?;
        let nt = own.word(NT_WORD) as *const u32;
        let is_tid = |&index: &usize| u64::from(*nt.add(index)) == os::thread_id();
        let fits = (*vm).main_ractor == ractor
            && (*threads).running == own
            && !own.is_ready()
            && own.name() == name
            && rb_sys::RB_TYPE_P(fiber.storage(), rb_sys::ruby_value_type::RUBY_T_HASH);
        fits.then_some(Scheduler {
            vm,
            threads,
            running_ec,
            control_word: group_word - std::mem::offset_of!(Control, thgroup) / size_of::<VALUE>(),
            tid_index: (2..12).find(is_tid),
        })
    }
}

/// Checks the rest, from inside a blocking region, and then lets the layouts be used.
///
/// # Safety
///
/// `found` must be from [`find`], and `fiber` the caller's. It may raise an interrupt.
pub(super) unsafe fn probe(found: Scheduler, fiber: Fiber) {
    unsafe extern "C" fn check(arguments: *mut c_void) -> *mut c_void {
        // SAFETY: these are the two below. Only this thread changes those fields.
        let fits = unsafe {
            let (thread, control) = *arguments.cast::<(*mut usize, *const Control)>();
            (*control).bit_fields & 3 == Status::Stopped as u64
                && (*control).blocking_region_buffer != 0
                && (*control).unblock_func.is_some()
                && (*control).unblock_arg == thread.cast()
        };
        usize::from(fits) as *mut c_void
    }
    let thread = fiber.thread_address() as *mut usize;
    let mut arguments = (
        thread,
        thread.wrapping_add(found.control_word).cast::<Control>(),
    );
    // SAFETY: the GVL is held, and the unblocking function is `RUBY_UBF_IO`, which is never called.
    let fits = unsafe {
        let ubf_io = std::mem::transmute::<isize, rb_sys::rb_unblock_function_t>(-1);
        let data = (&raw mut arguments).cast();
        rb_sys::rb_thread_call_without_gvl(Some(check), data, ubf_io, std::ptr::null_mut())
    };
    if !fits.is_null() {
        SCHEDULER.get_or_init(|| found);
    }
}
