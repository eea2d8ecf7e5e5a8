//! The main Ractor's threads and its GVL (`vm_core.h`, `ractor_core.h`, `thread_pthread.h`).
//!
//! A thread that isn't Ruby's reaches them only through a [`VmGuard`].

use super::fiber::{self, Fiber};
use super::unpublished;
use super::vm_core::{ThreadControl, ThreadStruct};
use crate::vm::VALUE;
use crate::vm::capabilities::Premise;
use crate::vm::foreign::{MarkingHold, VmGuard};
use libc::pthread_mutex_t;
use std::ffi::c_void;
use std::iter::successors;
use std::marker::PhantomData;
use std::mem::offset_of;
use std::sync::OnceLock;
use vernier_rs_core::os;

/// A list that is being changed may be a ring without its head.
const MOST_THREADS: usize = 100_000;

/// More bytes than there are before `threads` in `rb_ractor_t`.
const RACTOR_BYTES: usize = 4096;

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
    main_thread: *const ThreadStruct,
}

/// The start of `threads` in `rb_ractor_t`, and of the `sched` in that.
#[repr(C)]
struct RactorThreads {
    set: [*const ThreadStruct; 2],
    _cnt_blocking_cnt_and_sleeper: [u32; 3],
    lock: pthread_mutex_t,
    running: *const ThreadStruct,
}

/// Where the main Ractor's structures are in this process. A fork keeps them.
struct Scheduler {
    vm: *const RbVm,
    threads: *mut RactorThreads,
    running_ec: *const u64,
    /// The index of [`ThreadControl`] among the words of `rb_thread_t`.
    control_word: usize,
}

// SAFETY: the pointers are to what the VM's own threads share, and each use says why it may.
unsafe impl Send for Scheduler {}
// SAFETY: as for `Send`, the VM's own threads share all that the pointers lead to.
unsafe impl Sync for Scheduler {}

/// The offsets in a thread that only the listener needs.
pub(super) struct ThreadLayout {
    /// The index of `tid` among the ints of `rb_native_thread`, on a system that has one.
    tid_index: Option<usize>,
}

static SCHEDULER: OnceLock<Scheduler> = OnceLock::new();
static THREAD_LAYOUT: OnceLock<ThreadLayout> = OnceLock::new();

/// The main Ractor's threads. For `'a`, none of them ends and no marking does.
#[derive(Clone, Copy)]
pub struct ThreadList<'a>(&'a Scheduler);

/// An `rb_thread_t` that is alive for `'a`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RbThread<'a>(*const ThreadStruct, PhantomData<&'a ()>);

/// The lock under which the GVL changes hands. While it is held, no thread ends. If no thread has
/// the GVL, none begins or runs Ruby code either.
pub struct SchedulerLock<'vm>(MarkingHold<'vm>, &'vm Scheduler);

/// A thread that can't leave its wait, since this holds its `interrupt_lock`.
pub struct Sleeper<'vm>(RbThread<'vm>);

/// The address of the fiber that `rb_postponed_job_trigger` writes to from a thread that isn't
/// Ruby's, or zero for the main thread's. That fiber's thread may have ended, and been freed.
pub fn running_ec(_vm: &VmGuard) -> Option<u64> {
    // SAFETY: the main Ractor lives as long as the VM, which the guard keeps alive.
    (SCHEDULER.get()).map(|known| unsafe { known.running_ec.read_volatile() })
}

impl<'vm> SchedulerLock<'vm> {
    /// None if the lock is taken, or the layouts are unknown.
    pub fn try_new(vm: &'vm VmGuard) -> Option<Self> {
        let known = SCHEDULER.get()?;
        // SAFETY: the main Ractor lives as long as the VM, which the guard keeps alive.
        let outcome = unsafe { libc::pthread_mutex_trylock(&raw mut (*known.threads).lock) };
        (outcome == 0).then(|| Self(vm.hold_off_marking(), known))
    }

    pub fn threads(&self) -> ThreadList<'_> {
        ThreadList(self.1)
    }

    pub fn vm(&self) -> &'vm VmGuard {
        self.0.vm()
    }

    /// None unless the thread is in a wait that one of the VM's own functions can interrupt. Those
    /// all take the thread as their argument.
    pub fn hold_in_wait(&self, thread: RbThread) -> Option<Sleeper<'vm>> {
        let control = thread.control();
        // SAFETY: a thread destroys this lock as it ends. The scheduler's lock holds that off for
        // now, and a thread that has an unblocking function must take this one to clear it.
        unsafe {
            if libc::pthread_mutex_trylock(&raw mut (*control).interrupt_lock) != 0 {
                return None;
            }
            let sleeper = Sleeper(RbThread::at(thread.0));
            let is_own = (*control).unblock_arg.addr() == thread.0.addr();
            ((*control).unblock_func.is_some() && is_own).then_some(sleeper)
        }
    }
}

impl Drop for SchedulerLock<'_> {
    fn drop(&mut self) {
        // SAFETY: this thread locked the mutex.
        unsafe { libc::pthread_mutex_unlock(&raw mut (*self.1.threads).lock) };
    }
}

impl<'a> ThreadList<'a> {
    /// For the thread that has the main Ractor's GVL, or the only thread of a forked copy. None if
    /// the layouts are unknown.
    ///
    /// # Safety
    ///
    /// For `'a`, the caller must neither let go of the GVL nor allocate a Ruby object.
    pub unsafe fn without_lock() -> Option<Self> {
        SCHEDULER.get().map(Self)
    }

    pub fn iter(self) -> impl Iterator<Item = RbThread<'a>> + Clone {
        let head = self.0.threads.cast_const().cast();
        // SAFETY: the head and the threads, which are alive, all begin with the list's node.
        let nodes = successors(Some(head), |&node| Some(unsafe { next_node(node) }));
        let threads = nodes.skip(1).take(MOST_THREADS);
        let threads = threads.take_while(move |&node| node != head && !node.is_null());
        // SAFETY: the list's threads are alive for `'a`.
        threads.map(|node| unsafe { RbThread::at(node) })
    }

    /// The thread that has the GVL.
    pub fn running(self) -> Option<RbThread<'a>> {
        // SAFETY: the main Ractor and its threads are alive, by this type's contract.
        unsafe {
            let thread = (&raw const (*self.0.threads).running).read_volatile();
            (!thread.is_null()).then(|| RbThread::at(thread))
        }
    }

    pub fn main_thread(self) -> RbThread<'a> {
        // SAFETY: the VM and its main thread are alive, by this type's contract.
        unsafe { RbThread::at((&raw const (*self.0.vm).main_thread).read_volatile()) }
    }

    pub fn has_other_ractors(self) -> bool {
        // SAFETY: the VM is alive, by this type's contract.
        unsafe { (&raw const (*self.0.vm).ractor_cnt).read_volatile() > 1 }
    }
}

/// Whether the fiber's thread is queued for the GVL. False if the layouts are unknown.
pub fn is_queued(fiber: Fiber) -> bool {
    // SAFETY: a fiber's thread is alive for as long as the fiber is used.
    Premise::SchedulerLayout.holds() && unsafe { RbThread::at(fiber.thread_ptr()) }.is_ready()
}

/// Whether the calling thread is Ruby's, and has a GVL. False unless the Ruby is known.
pub fn has_gvl() -> bool {
    unpublished::get().is_some_and(|it| (it.ruby_thread_has_gvl_p)() != 0)
}

/// Ruby 3.4 takes each thread's `interrupt_lock` in a forked child, and hangs if a thread that is now
/// gone held it: <https://github.com/ruby/ruby/pull/12981>. The gem's own threads would add to that
/// risk, so this does what later Rubies do.
///
/// # Safety
///
/// The caller must be the only thread of a child that has just been forked, by a thread with the GVL.
pub unsafe fn reset_interrupt_locks() {
    // SAFETY: no other thread exists, and the GVL kept the list whole during the fork.
    unsafe {
        for thread in ThreadList::without_lock()
            .into_iter()
            .flat_map(ThreadList::iter)
        {
            libc::pthread_mutex_init(
                &raw mut (*thread.control()).interrupt_lock,
                std::ptr::null(),
            );
        }
    }
}

/// # Safety
///
/// `node` must be a `ccan_list_node` that is alive.
unsafe fn next_node(node: *const ThreadStruct) -> *const ThreadStruct {
    // SAFETY: the node is alive, and begins with `next`.
    unsafe { node.cast::<*const ThreadStruct>().read_volatile() }
}

/// A thread's state is read correctly only once [`probe_thread_layout`] has passed.
impl<'a> RbThread<'a> {
    /// # Safety
    ///
    /// The thread must be alive for `'a`.
    unsafe fn at(thread: *const ThreadStruct) -> Self {
        Self(thread, PhantomData)
    }

    pub fn address(self) -> u64 {
        self.0 as u64
    }

    pub fn object(self) -> VALUE {
        // SAFETY: the thread is alive, by this type's contract.
        unsafe { (&raw const (*self.0).self_).read_volatile() }
    }

    pub fn fiber(self) -> Fiber<'a> {
        // SAFETY: a fiber is freed only after a marking, as a thread is.
        unsafe { Fiber::running_at(self.0) }
    }

    pub fn status(self) -> Status {
        // SAFETY: the thread is alive, and `find` located its control fields.
        match unsafe { (&raw const (*self.control()).bit_fields).read_volatile() } & 3 {
            0 => Status::Runnable,
            1 => Status::Stopped,
            2 => Status::StoppedForever,
            _ => Status::Killed,
        }
    }

    /// Whether the thread is in C code that let go of the GVL, and not in one of the VM's own
    /// sleeps.
    pub fn is_in_blocking_region(self) -> bool {
        // SAFETY: the thread is alive, and `find` located its control fields.
        unsafe { (&raw const (*self.control()).blocking_region_buffer).read_volatile() != 0 }
    }

    /// Whether an exception or a kill is waiting for the thread.
    ///
    /// # Safety
    ///
    /// Nothing may move or change objects meanwhile.
    pub unsafe fn has_pending_interrupt(self) -> bool {
        // SAFETY: no object moves or changes meanwhile, and the thread keeps its queue alive.
        unsafe {
            let queue = (*self.control()).pending_interrupt_queue;
            rb_sys::RB_TYPE_P(queue, rb_sys::ruby_value_type::RUBY_T_ARRAY)
                && rb_sys::RARRAY_LEN(queue) > 0
        }
    }

    /// Whether the thread is queued for the GVL. Its status changes only once it has the GVL.
    pub fn is_ready(self) -> bool {
        // SAFETY: the thread is alive, by this type's contract.
        unsafe {
            let readyq = &raw const (*self.0).readyq;
            ![0, readyq.addr()].contains(&readyq.read_volatile())
        }
    }

    /// A String, or nil.
    pub fn name(self) -> VALUE {
        self.word(fiber::scheduler_word() + 2) as VALUE
    }

    /// # Safety
    ///
    /// The thread must not end meanwhile.
    pub unsafe fn native_id(self) -> Option<u64> {
        // SAFETY: a native thread outlives those that run on it, and the self-test found the field.
        let id = unsafe {
            let nt = Some((&raw const (*self.0).nt).read_volatile()).filter(|nt| !nt.is_null())?;
            nt.add(THREAD_LAYOUT.get()?.tid_index?).read_volatile()
        };
        (id != 0).then_some(id.into())
    }

    fn control(self) -> *mut ThreadControl {
        let index = SCHEDULER.get().map_or(0, |known| known.control_word);
        self.words().wrapping_add(index).cast()
    }

    fn word(self, index: usize) -> usize {
        // SAFETY: the thread is alive, and every index here is within the structure.
        unsafe { self.words().add(index).read_volatile() }
    }

    fn words(self) -> *mut usize {
        self.0.cast_mut().cast()
    }
}

impl Sleeper<'_> {
    /// A sleeping thread stays in its fiber, and keeps it alive.
    pub fn thread(&self) -> RbThread<'_> {
        self.0
    }

    /// Has the thread check for interrupts, and then go on waiting. Ruby's timer thread does the same
    /// for a signal. That takes the scheduler's lock, and may wait for a collection.
    pub fn wake(self, lock: SchedulerLock) {
        drop(lock);
        let control = self.0.control();
        // SAFETY: the lock is held, as in `rb_threadptr_interrupt`.
        unsafe { ((*control).unblock_func).inspect(|unblock| unblock((*control).unblock_arg)) };
    }
}

impl Drop for Sleeper<'_> {
    fn drop(&mut self) {
        // SAFETY: this thread locked the mutex.
        unsafe { libc::pthread_mutex_unlock(&raw mut (*self.0.control()).interrupt_lock) };
    }
}

/// Finds the main Ractor's structures, by what the calling thread must have in them.
///
/// # Safety
///
/// `fiber` must be the caller's, in the main Ractor, and `group` its `ThreadGroup`. The layouts of
/// fibers must be known, and the caller needs a fault guard.
pub(super) unsafe fn find(fiber: Fiber, group: VALUE) -> Option<()> {
    // SAFETY: the thread is the caller's own, the guard catches a bad read, and each read is checked
    // against what it should be.
    let found = unsafe {
        let own = RbThread::at(fiber.thread_ptr());
        let (ractor, vm) = ((*own.0).ractor, (*own.0).vm.cast::<RbVm>());
        let nodes = successors(Some(own.0), |&node| Some(next_node(node)));
        let ring = nodes.skip(1).take_while(|&node| node != own.0);
        // The list's head is inside the Ractor. A thread may lie just behind that, but never nearer.
        let offset = |node: &*const ThreadStruct| node.addr().wrapping_sub(ractor);
        let head = ring.take(MOST_THREADS).min_by_key(offset);
        let head = head.filter(|head| offset(head) < RACTOR_BYTES)?;
        let is_group = |&index: &usize| own.word(index) as VALUE == group;
        let first = offset_of!(ThreadStruct, readyq) / size_of::<VALUE>();
        let group_word = (first..fiber::scheduler_word()).find(is_group)?;
        let mut found = Scheduler {
            vm,
            threads: head.cast_mut().cast(),
            running_ec: std::ptr::null(),
            control_word: group_word - offset_of!(ThreadControl, thgroup) / size_of::<VALUE>(),
        };
        let list = ThreadList(&found);
        let queue =
            (*own.words().add(found.control_word).cast::<ThreadControl>()).pending_interrupt_queue;
        let has_queue = rb_sys::RB_TYPE_P(queue, rb_sys::ruby_value_type::RUBY_T_ARRAY);
        if (*vm).main_ractor != ractor
            || list.running() != Some(own)
            || own.is_ready()
            || !has_queue
        {
            return None;
        }
        // `running_ec` and `main` follow `sched`. The former is null or stale once a thread has ended.
        let mut words = (2..32).map(|index| found.threads.add(1).cast::<u64>().add(index));
        let main = words.find(|word| word.read_volatile() == list.main_thread().address())?;
        found.running_ec = main.sub(1);
        found
    };
    SCHEDULER.get_or_init(|| found);
    Premise::SchedulerLayout.set(true);
    Some(())
}

/// Finds a thread's offsets, by what the calling thread must have there.
///
/// # Safety
///
/// As for [`find`]. `name` must be the caller's, and its fiber must have storage.
pub(super) unsafe fn find_thread_layout(fiber: Fiber, name: VALUE) -> Option<ThreadLayout> {
    // SAFETY: as in `find`.
    unsafe {
        let own = RbThread::at(fiber.thread_ptr());
        let nt = (*own.0).nt;
        let is_tid = |&index: &usize| u64::from(*nt.add(index)) == os::thread_id();
        let fits = own.name() == name
            && rb_sys::RB_TYPE_P(fiber.storage(), rb_sys::ruby_value_type::RUBY_T_HASH);
        fits.then_some(ThreadLayout {
            // `tid` follows a pointer. The upper half of a pointer may equal a thread's id.
            tid_index: (2..12).step_by(2).find(is_tid),
        })
    }
}

/// Checks the rest, from inside a blocking region, and then lets the offsets be used.
///
/// # Safety
///
/// `found` must be from [`find_thread_layout`], and `fiber` the caller's. It may raise an interrupt.
pub(super) unsafe fn probe_thread_layout(found: ThreadLayout, fiber: Fiber) {
    unsafe extern "C" fn check(arguments: *mut c_void) -> *mut c_void {
        // SAFETY: `arguments` is the pair below, and only this thread changes those fields.
        let fits = unsafe {
            let (thread, control) = *arguments.cast::<(*mut usize, *const ThreadControl)>();
            (*control).bit_fields & 3 == Status::Stopped as u64
                && (*control).blocking_region_buffer != 0
                && (*control).unblock_func.is_some()
                && (*control).unblock_arg == thread.cast()
        };
        usize::from(fits) as *mut c_void
    }
    // SAFETY: the thread is the caller's own.
    let thread = unsafe { RbThread::at(fiber.thread_ptr()) };
    let mut arguments = (thread.words(), thread.control());
    // SAFETY: the GVL is held, and the unblocking function is `RUBY_UBF_IO`, which is never called.
    let fits = unsafe {
        let ubf_io = std::mem::transmute::<isize, rb_sys::rb_unblock_function_t>(-1);
        let data = (&raw mut arguments).cast();
        rb_sys::rb_thread_call_without_gvl(Some(check), data, ubf_io, std::ptr::null_mut())
    };
    if !fits.is_null() {
        THREAD_LAYOUT.get_or_init(|| found);
        Premise::ThreadLayout.set(true);
    }
}
