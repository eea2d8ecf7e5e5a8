//! Walks Ruby stacks.
//!
//! The VM's walk is slow mostly in finding each frame's line, and one stack usually begins like the
//! last. So a [`Walk`] is incremental: it keeps the outer frames that haven't changed, and asks
//! only for the others. That reads private layouts, so it is off until [`compare_with_whole`] has
//! passed.

use super::capabilities::{Capability, Premise};
use super::frames::is_frame;
use super::internals::control_frame::{ControlFrames, FrameKey};
use super::internals::fiber::Fiber;
use super::internals::stack_copy::StackCopy;
use super::thread::RubyThread;
use super::{VALUE, fault_guard, gc};
use magnus::Ruby;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;
use std::sync::Mutex;
use vernier_rs_core::panic::lock;
use vernier_rs_core::record::{RelaxedBool, RelaxedU64};
use vernier_rs_core::stack_table::{Frames, MAX_DEPTH};

/// One frame more than is kept shows that the stack was too deep. The rest are for a caller's
/// offset.
pub const CAPACITY: usize = MAX_DEPTH + 8;

/// The most native frames of one stack. They go before the VM's.
pub const MAX_NATIVE_DEPTH: usize = 128;

/// Where a stack's outermost frame ends. One more fits after it, to detect a stack that is deeper
/// than its control frames said.
const END: usize = MAX_NATIVE_DEPTH + CAPACITY;

/// The most control frames whose keys are kept for the next walk.
const MAX_KEYS: usize = 1024;

/// YJIT is on. Its code leaves a mark on a frame, which only a known layout shows.
pub static HAS_YJIT: RelaxedBool = RelaxedBool::new(false);
/// ZJIT is on. Its code leaves no mark on a frame.
pub static HAS_ZJIT: RelaxedBool = RelaxedBool::new(false);

/// How a walk was made.
#[derive(Clone, Copy)]
pub enum Kind {
    /// Some frames of the previous walk were kept.
    Incremental,
    Whole,
    /// An incremental walk was tried, and the VM's frames didn't join those that were kept.
    Fallback,
}

static COUNTS: [RelaxedU64; 3] = [const { RelaxedU64::new(0) }; 3];

/// The process's walks so far, by [`Kind`].
pub fn counts() -> [u64; 3] {
    COUNTS.each_ref().map(RelaxedU64::get)
}

#[derive(Clone, Copy, Default)]
struct State {
    /// The frames are at `start..end`, and those from `kept_from` on are the earlier walk's.
    start: usize,
    end: usize,
    kept_from: usize,
    key_count: usize,
    /// The count of GC markings at the last walk. After another, an address may be other code's.
    markings: u64,
}

/// Room for one stack. At 80 kB it is too large for a fiber's or a handler's machine stack.
pub struct Walk {
    state: State,
    handles: [MaybeUninit<VALUE>; END + 1],
    lines: [MaybeUninit<i32>; END + 1],
    /// The last walk's outer control frames, each with the stack's depth up to and including it.
    keys: [MaybeUninit<(FrameKey, usize)>; MAX_KEYS],
}

impl Walk {
    pub const fn new() -> Self {
        Self {
            state: State {
                start: 0,
                end: 0,
                kept_from: 0,
                key_count: 0,
                markings: 0,
            },
            handles: [MaybeUninit::uninit(); END + 1],
            lines: [MaybeUninit::uninit(); END + 1],
            keys: [MaybeUninit::uninit(); MAX_KEYS],
        }
    }

    pub fn boxed() -> Box<Self> {
        let mut walk = Box::<Self>::new_uninit();
        // SAFETY: the state is the only field that needs a value.
        unsafe {
            (&raw mut (*walk.as_mut_ptr()).state).write(State::default());
            walk.assume_init()
        }
    }

    /// Reads the whole of the caller's own stack.
    pub fn current(ruby: &Ruby) -> Box<Self> {
        let mut walk = Self::boxed();
        // SAFETY: `ruby` shows that this is Ruby code's own thread, between two instructions.
        unsafe { walk.read_whole(RubyThread::current(ruby)) };
        walk
    }

    /// Reads a thread's stack. Signal-safe.
    ///
    /// # Safety
    ///
    /// The thread must not run meanwhile: it is the caller, or is in the Ractor whose GVL the
    /// caller holds. The GC must not be moving objects. A signal handler needs a fault guard too,
    /// and must [`Self::clear`] a walk that faulted or isn't sound.
    pub unsafe fn read(&mut self, thread: RubyThread) {
        // SAFETY: the thread doesn't run, no object moves, and a signal handler has a fault guard.
        let kind = unsafe {
            if Capability::IncrementalWalk.is_on() {
                self.read_incrementally(thread)
            } else {
                self.read_whole(thread);
                Kind::Whole
            }
        };
        COUNTS[kind as usize].increment();
    }

    /// Reads the whole stack of the calling thread, which may lack the GVL or not be Ruby's.
    ///
    /// # Safety
    ///
    /// The VM must be up, no object may be moving, and the thread's frames must be in order.
    pub unsafe fn read_own(&mut self) {
        let handles = self.handles[MAX_NATIVE_DEPTH..].as_mut_ptr().cast();
        let lines = self.lines[MAX_NATIVE_DEPTH..].as_mut_ptr().cast();
        // SAFETY: the frames are in order and stay in place, and the buffers hold that many.
        let depth = unsafe {
            match rb_sys::ruby_native_thread_p() {
                0 => 0,
                _ => rb_sys::rb_profile_frames(0, CAPACITY as i32, handles, lines),
            }
        };
        self.note_whole(MAX_NATIVE_DEPTH + (depth as usize).min(CAPACITY));
    }

    /// Reads the whole stacks of several fibers as one, the innermost first. Signal-safe.
    ///
    /// # Safety
    ///
    /// As for [`Self::read`], for the thread of each.
    pub unsafe fn read_fibers<'a>(&mut self, fibers: impl Iterator<Item = Fiber<'a>>) {
        self.clear();
        let mut end = MAX_NATIVE_DEPTH;
        for fiber in fibers {
            let joint = end;
            // SAFETY: the fibers don't run, and no object moves. The VM's walk reads only a
            // thread's `ec`.
            end = unsafe { fiber.as_thread(|thread| self.ask_vm(thread, joint..END)) };
            // An Enumerator's fiber begins with a copy of the frame that started it.
            // SAFETY: the entries from `MAX_NATIVE_DEPTH` to the end have been filled in.
            let is_copy = || unsafe {
                self.handles[joint - 1].assume_init() == self.handles[joint].assume_init()
            };
            if MAX_NATIVE_DEPTH < joint && joint < end && is_copy() {
                self.handles.copy_within(joint..end, joint - 1);
                self.lines.copy_within(joint..end, joint - 1);
                end -= 1;
            }
        }
        self.note_whole(end);
        COUNTS[Kind::Whole as usize].increment();
    }

    /// Reads a copy of the stack of `fiber`'s thread.
    ///
    /// # Safety
    ///
    /// As for [`StackCopy::as_thread`].
    pub unsafe fn read_copy(&mut self, copy: &StackCopy, fiber: Fiber) {
        self.clear();
        // SAFETY: the caller answers for the copy, and the VM's walk reads only a thread's stack.
        let end =
            unsafe { copy.as_thread(fiber, |thread| self.ask_vm(thread, MAX_NATIVE_DEPTH..END)) };
        self.note_whole(end);
        // The thread stopped at any instruction, and the copy doesn't say whether in compiled code.
        self.forget_innermost_line();
    }

    /// For a walk between safe points. Compiled code saves its position only before a call, and from
    /// Ruby 4.0 on the VM gives the last saved position's line for the innermost frame. Signal-safe.
    ///
    /// # Safety
    ///
    /// As for [`Self::read`].
    #[inline]
    pub unsafe fn forget_stale_line(&mut self, thread: RubyThread) {
        let is_interpreted = || {
            // SAFETY: as for the walk, and the layouts are known.
            let frames = unsafe { Fiber::running_in(thread).and_then(|it| ControlFrames::of(it)) };
            frames.is_some_and(|frames| !frames.is_innermost_compiled())
        };
        let may_be_yjits = || match Capability::JitLines.is_on() {
            true => !is_interpreted(),
            false => HAS_YJIT.get(),
        };
        if cfg!(ruby_gte_4_0) && (HAS_ZJIT.get() || may_be_yjits()) {
            self.forget_innermost_line();
        }
    }

    fn forget_innermost_line(&mut self) {
        self.lines[self.state.start].write(0);
    }

    /// Whether the VM gave nothing but frames, as it may not in a signal handler.
    ///
    /// # Safety
    ///
    /// The caller must have a fault guard.
    pub unsafe fn is_sound(&self) -> bool {
        let asked_for = self
            .frames()
            .split(self.state.kept_from - self.state.start)
            .0;
        // SAFETY: each handle is a live object, or else the guard catches the fault.
        asked_for
            .handles()
            .iter()
            .all(|&handle| unsafe { is_frame(handle) })
    }

    pub fn clear(&mut self) {
        self.state = State {
            start: END,
            end: END,
            kept_from: END,
            ..State::default()
        };
    }

    /// Adds native frames, leaf first, on top of the VM's. Signal-safe.
    pub fn push_native(&mut self, handles: &[u64]) {
        let room = self.state.start.saturating_sub(handles.len())..self.state.start;
        self.state.start = room.start;
        self.lines[room.clone()].fill(MaybeUninit::new(0));
        for (place, &handle) in self.handles[room].iter_mut().zip(handles) {
            place.write(handle);
        }
    }

    pub fn frames(&self) -> Frames<'_> {
        let State { start, end, .. } = self.state;
        let handles = self.handles[start..].as_ptr().cast();
        let lines = self.lines[start..].as_ptr().cast();
        // SAFETY: the entries from the start to the end have been filled in.
        unsafe {
            Frames::new(
                slice::from_raw_parts(handles, end - start),
                slice::from_raw_parts(lines, end - start),
            )
        }
    }

    unsafe fn read_whole(&mut self, thread: RubyThread) {
        self.clear();
        // SAFETY: as for `read`.
        let end = unsafe { self.ask_vm(thread.value(), MAX_NATIVE_DEPTH..END) };
        self.note_whole(end);
    }

    fn note_whole(&mut self, end: usize) {
        self.state = State {
            start: MAX_NATIVE_DEPTH,
            end,
            kept_from: end,
            ..State::default()
        };
    }

    unsafe fn read_incrementally(&mut self, thread: RubyThread) -> Kind {
        // SAFETY: as for `read`.
        unsafe {
            if Fiber::running_in(thread)
                .and_then(|fiber| ControlFrames::of(fiber))
                .and_then(|frames| self.read_changes(thread, &frames))
                .is_some()
            {
                return if self.state.kept_from < END {
                    Kind::Incremental
                } else {
                    Kind::Whole
                };
            }
            self.read_whole(thread);
        }
        // A stack that is too deep, or has ended, can't be walked incrementally on any VM.
        match self.frames().len() {
            0 | CAPACITY => Kind::Whole,
            _ => Kind::Fallback,
        }
    }

    /// None if the stack is too deep, or the VM's frames don't join those that were kept.
    unsafe fn read_changes(&mut self, thread: RubyThread, frames: &ControlFrames) -> Option<()> {
        let markings = gc::markings();
        // YJIT doesn't keep the innermost frame's `pc` up to date, so that frame is never kept.
        let key_count = frames.len().checked_sub(1)?.min(MAX_KEYS);
        let known = if markings == self.state.markings {
            self.state.key_count.min(key_count)
        } else {
            0
        };
        // SAFETY: the last walk filled in as many keys as its state says.
        let known: &[(FrameKey, usize)] =
            unsafe { slice::from_raw_parts(self.keys.as_ptr().cast(), known) };
        let same = known
            .iter()
            .enumerate()
            .take_while(|(index, (key, _))| frames.matches(*index, key))
            .count();
        let kept = known[..same].last().map_or(0, |&(_, depth)| depth);

        let mut depth = kept;
        for index in same..frames.len() {
            let (key, is_reported) = frames.get(index)?;
            depth += usize::from(is_reported);
            if let Some(place) = self.keys.get_mut(index) {
                place.write((key, depth));
            }
        }
        let (start, kept_from) = (MAX_NATIVE_DEPTH + CAPACITY.checked_sub(depth)?, END - kept);

        // The VM is asked for one frame more than has changed. That must be the innermost frame
        // that was kept, or none if none was.
        let overlap = |walk: &Self| {
            let (handle, line) = (walk.handles[kept_from], walk.lines[kept_from]);
            // SAFETY: that place is filled in if any frame was kept.
            (kept > 0).then(|| unsafe { (handle.assume_init(), line.assume_init()) })
        };
        let expected = overlap(self);
        // SAFETY: as for `read`.
        let reached = unsafe { self.ask_vm(thread.value(), start..kept_from + 1) };
        if reached != kept_from + usize::from(kept > 0) || overlap(self) != expected {
            return None;
        }
        self.state = State {
            start,
            end: END,
            kept_from,
            key_count,
            markings,
        };
        Some(())
    }

    /// Has the VM put the innermost frames in `room`, and returns where they end.
    unsafe fn ask_vm(&mut self, thread: VALUE, room: Range<usize>) -> usize {
        let handles = self.handles[room.clone()].as_mut_ptr().cast();
        let lines = self.lines[room.clone()].as_mut_ptr().cast();
        // Any `start` but 0 is broken on Ruby 3.3: https://bugs.ruby-lang.org/issues/14607
        // SAFETY: as for `read`, and the buffers hold that many.
        let depth = unsafe {
            rb_sys::rb_profile_thread_frames(thread, 0, room.len() as i32, handles, lines)
        };
        room.start + (depth as usize).min(room.len())
    }
}

/// One step of the self-test: whether an incremental walk of the caller, which builds on that of
/// the step before, gives what a whole one does. None if the stack is too deep to tell.
pub fn compare_with_whole(ruby: &Ruby) -> Option<bool> {
    static INCREMENTAL: Mutex<Option<Box<Walk>>> = Mutex::new(None);
    if !Premise::KnownRuby.holds() {
        return Some(false);
    }
    let (whole, thread) = (Walk::current(ruby), RubyThread::current(ruby));
    if whole.frames().len() == CAPACITY {
        return None;
    }
    let mut walk = lock(&INCREMENTAL);
    let (walk, mut kind) = (walk.get_or_insert_with(Walk::boxed), Kind::Fallback);
    // SAFETY: this is the thread's own stack, between two instructions. The closure owns nothing.
    unsafe { fault_guard::attempt_with_gvl(ruby, || kind = walk.read_incrementally(thread)) };
    if matches!(kind, Kind::Fallback) {
        walk.clear();
        return Some(false);
    }
    Some(walk.frames() == whole.frames())
}
