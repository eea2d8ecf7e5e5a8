//! What the hooks do with a block: weigh it, and if it is sampled, queue it with its stack.
//!
//! Runs inside `malloc`, on any thread. Must not lock, allocate or panic. A sample is taken on a
//! stack of its own with signals blocked, so that nothing can re-enter it or jump out of it.

use crate::vm::foreign::VmGuard;
use crate::vm::gc;
use crate::vm::walk::{MAX_NATIVE_DEPTH, Walk};
use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::ops::{ControlFlow, Range};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use vernier_rs_core::native::{self, BOUNDARY, CallSite, Caller, Scratch};
use vernier_rs_core::os::{self, signal};
use vernier_rs_core::record::malloc::{ByteStream, Sampled, SampledBlocks, SampledMappings};
use vernier_rs_core::record::{RelaxedU64, Ring};
use vernier_rs_core::stack_table::{Frames, RawFrame};

/// How many threads can take a sample at once.
const WORKSPACES: usize = 32;
const STACK_BYTES: usize = 256 << 10;
const RING_WORDS: usize = 256 << 10;

/// Between two drains, samples may cost this many words of the ring. The interval doubles for each
/// step beyond that, which bounds both the time and the ring's use.
const BUDGET: u64 = RING_WORDS as u64 / 2;
const BUDGET_STEP: u64 = BUDGET / 16;
/// What a sample with a short stack is taken to cost.
const LEAST_COST: u64 = 128;

/// A larger mapping is a reservation, whose pages would take too long to count.
const LARGEST_MAPPING: u64 = 64 << 30;

/// The size of the blocks by which Ruby's allocating functions are learned.
pub const PROBE_SIZE: u64 = 1237;

pub static BLOCKS: SampledBlocks = SampledBlocks::new();
pub static MAPPINGS: SampledMappings = SampledMappings::new();
/// Samples that found no room.
pub static DROPPED: AtomicU64 = AtomicU64::new(0);

static STREAM: ByteStream = ByteStream::new();
/// The bytes between samples: as planned, and as throttled since. Zero while none are taken.
static PLANNED_INTERVAL: RelaxedU64 = RelaxedU64::new(0);
static INTERVAL: RelaxedU64 = RelaxedU64::new(0);
static SPENT: AtomicU64 = AtomicU64::new(0);
static LAST_SERIAL: AtomicU64 = AtomicU64::new(0);

/// The starts of the interpreter's functions between `ruby_xmalloc` and its kin, and `malloc`.
static RUBYS_ALLOCATORS: [RelaxedU64; 32] = [const { RelaxedU64::new(0) }; 32];
/// The thread that is calling those functions so that they are learned, or zero.
pub static PROBING_THREAD: RelaxedU64 = RelaxedU64::new(0);

struct Shared {
    ring: Ring,
    workspaces: Vec<Workspace>,
    own_code: Range<u64>,
    /// The code of libc and of the allocator, whose callers are the ones that ask.
    runtime_code: [Range<u64>; 2],
}

static SHARED: OnceLock<Shared> = OnceLock::new();

struct Workspace {
    is_taken: AtomicBool,
    stack: UnsafeCell<Box<[MaybeUninit<u128>]>>,
    buffers: UnsafeCell<(Box<Scratch>, Box<Walk>)>,
}

// SAFETY: the cells are used only by whoever has set `is_taken`.
unsafe impl Sync for Workspace {}

/// Call before the first [`plan`], once the libraries are listed. `malloc` is the real function.
pub fn prepare(malloc: u64) {
    let workspace = |_| Workspace {
        is_taken: AtomicBool::new(false),
        stack: Box::new_uninit_slice(STACK_BYTES / size_of::<u128>()).into(),
        buffers: (Scratch::new(), Walk::boxed()).into(),
    };
    STREAM.seed(os::now());
    SHARED.get_or_init(|| Shared {
        ring: Ring::new(RING_WORDS),
        workspaces: (0..WORKSPACES).map(workspace).collect(),
        own_code: native::code_of_library(prepare as *const () as u64),
        runtime_code: [malloc, libc::getpid as *const () as u64].map(native::code_of_library),
    });
}

/// Sets the bytes between samples, or with zero takes none, and renews the budget.
pub fn plan(interval: u64) {
    SPENT.store(0, Relaxed);
    STREAM.release_stripes();
    PLANNED_INTERVAL.set(interval);
    INTERVAL.set(interval);
}

pub fn ring() -> Option<&'static Ring> {
    SHARED.get().map(|shared| &shared.ring)
}

pub fn knows_rubys_allocators() -> bool {
    RUBYS_ALLOCATORS[0].get() != 0
}

/// Call in a forked child, where the other threads' samples will never finish.
pub fn note_fork() {
    plan(0);
    if let Some(shared) = SHARED.get() {
        shared.ring.clear();
        shared
            .workspaces
            .iter()
            .for_each(|it| it.is_taken.store(false, Release));
    }
    STREAM.seed(os::now());
}

/// Returns `address`, which is null if the allocation failed.
#[inline(always)]
pub fn note_block(address: u64, size: u64) -> u64 {
    // An address that comes back was freed, perhaps by a pointer to the real `free`.
    BLOCKS.remove(address);
    if address != 0 {
        weigh(address, size, false);
    }
    address
}

/// Returns `address`.
#[inline(always)]
pub fn forget_block(address: u64) -> u64 {
    BLOCKS.remove(address);
    address
}

/// Returns `start`, which is -1 if the mapping failed.
#[inline(always)]
pub fn note_mapping(start: u64, size: u64, may_be_anonymous: bool) -> u64 {
    if start != libc::MAP_FAILED as u64 {
        forget_mapping(start, size);
        if may_be_anonymous && size <= LARGEST_MAPPING {
            weigh(start, size, true);
        }
    }
    start
}

pub fn forget_mapping(start: u64, size: u64) {
    MAPPINGS.remove(start..start.saturating_add(size));
}

#[inline(always)]
fn weigh(address: u64, size: u64, is_mapping: bool) {
    let interval = INTERVAL.get();
    if interval != 0 {
        let weight = STREAM.weigh(size, interval, os::thread_handle());
        if weight != 0 {
            sample(address, size, weight, is_mapping);
        }
    }
}

#[cold]
#[inline(never)]
fn sample(address: u64, size: u64, weight: u64, is_mapping: bool) {
    let Some(shared) = SHARED.get() else { return };
    let site = CallSite::here();
    let block = Sampled {
        serial: LAST_SERIAL.fetch_add(1, Relaxed) + 1,
        address,
        size,
        weight,
        time: os::now(),
        is_mapping,
    };
    let in_workspace = || {
        let workspace = (shared.workspaces.iter()).find(|it| !it.is_taken.swap(true, Acquire))?;
        // SAFETY: this thread has set the flag.
        let (stack, buffers) =
            unsafe { (&mut *workspace.stack.get(), &mut *workspace.buffers.get()) };
        let mut outcome = None;
        // SAFETY: this function made `site`, and is still running. The walks need a tenth of the
        // stack, and only a fault's handler can run, on Ruby's alternate stack.
        unsafe {
            native::on_stack(stack, &mut || {
                outcome = shared.record(&block, &site, buffers)
            })
        };
        workspace.is_taken.store(false, Release);
        outcome
    };
    if signal::preserving_errno(|| signal::with_signals_blocked(in_workspace)).is_none() {
        DROPPED.fetch_add(1, Relaxed);
    }
}

/// Who asked for a block.
enum Asker {
    /// The interpreter, for its objects or its own tables.
    Ruby,
    /// A library or an extension. Holds whether Ruby code called it.
    C { under_ruby: bool },
    /// The profiler, or another of its hooks, which notes the block itself.
    Own,
}

impl Shared {
    /// None if there is no room for the block.
    ///
    /// # Safety
    ///
    /// The function that made `site` must be one of the caller's callers.
    unsafe fn record(
        &self,
        block: &Sampled,
        site: &CallSite,
        (scratch, walk): &mut (Box<Scratch>, Box<Walk>),
    ) -> Option<()> {
        let (mut handles, mut depth) = ([0; MAX_NATIVE_DEPTH], 0);
        let is_probe = block.size == PROBE_SIZE && PROBING_THREAD.get() == os::thread_handle();
        let keep = |address| {
            if let Some(handle) = handles.get_mut(depth) {
                (*handle, depth) = (RawFrame::native(address).handle, depth + 1);
            }
        };
        // SAFETY: the site's function is still running.
        let under_ruby = match unsafe { self.find_asker(site, scratch, is_probe, keep) } {
            Asker::Own => {
                spend(0);
                return Some(());
            }
            Asker::Ruby => return self.queue(block, Frames::default()),
            Asker::C { under_ruby } => under_ruby,
        };
        // A thread without the GVL could see a collection move its frames. So none may be under way,
        // and none may finish its marking until the frames are in the ring.
        let vm = under_ruby.then(VmGuard::acquire).flatten();
        let hold = vm.as_ref().map(VmGuard::hold_off_marking);
        walk.clear();
        if hold.is_some() && !gc::is_running() {
            // SAFETY: the interpreter called the C code that is running, so the thread's frames are
            // in order. No object moves, and the VM isn't torn down.
            unsafe { walk.read_own() };
        } else if under_ruby {
            walk.push_native(&[RawFrame::native(BOUNDARY).handle]);
        }
        walk.push_native(&handles[..depth]);
        self.queue(block, walk.frames())
    }

    /// Gives `keep` the addresses in the C code, innermost first.
    ///
    /// # Safety
    ///
    /// As for [`Self::record`].
    unsafe fn find_asker(
        &self,
        site: &CallSite,
        scratch: &mut Scratch,
        is_probe: bool,
        mut keep: impl FnMut(u64),
    ) -> Asker {
        let (mut asker, mut is_in_hook) = (Asker::Ruby, true);
        let visit = |address, caller| {
            let is_own = self.own_code.contains(&address);
            let is_runtime = self.runtime_code.iter().any(|it| it.contains(&address));
            is_in_hook &= is_own;
            match (&asker, caller) {
                _ if is_in_hook || is_runtime => {}
                (Asker::Ruby, _) if is_own => {
                    asker = Asker::Own;
                    return ControlFlow::Break(());
                }
                (Asker::Ruby, Caller::Interpreter(function))
                    if is_rubys_allocator(function, is_probe) => {}
                (Asker::Ruby, Caller::Interpreter(_) | Caller::Unknown) => {
                    return ControlFlow::Break(());
                }
                (_, Caller::Library) => {
                    asker = Asker::C { under_ruby: false };
                    keep(address);
                }
                // Only the interpreter's own frame shows that a Ruby thread hasn't ended.
                (_, Caller::Unknown) => {}
                (_, Caller::Interpreter(_)) => {
                    asker = Asker::C { under_ruby: true };
                    return ControlFlow::Break(());
                }
            }
            ControlFlow::Continue(())
        };
        // SAFETY: the site's function is still running, on this thread.
        unsafe { native::each_caller(scratch, site, visit) };
        asker
    }

    fn queue(&self, block: &Sampled, frames: Frames) -> Option<()> {
        spend(2 * frames.len() as u64);
        let is_entered = match block.is_mapping {
            true => MAPPINGS.insert(block.address..block.address + block.size, block.serial),
            false => BLOCKS.insert(block.address, block.serial),
        };
        is_entered.then(|| block.push(&self.ring, frames).ok())?
    }
}

fn is_rubys_allocator(function: u64, learns: bool) -> bool {
    let mut known = RUBYS_ALLOCATORS.iter();
    let place = known.find(|it| it.get() == function || (learns && it.get() == 0));
    place.inspect(|place| place.set(function)).is_some()
}

fn spend(words: u64) {
    let spent = SPENT.fetch_add(words.max(LEAST_COST), Relaxed);
    if let Some(excess) = spent.checked_sub(BUDGET) {
        INTERVAL.set(PLANNED_INTERVAL.get() << (1 + excess / BUDGET_STEP).min(20));
    }
}
