//! Walks Ruby stacks.
//!
//! The VM's walk is slow mostly in finding each frame's line, and one stack usually begins like the
//! last. So a [`Walk`] keeps the outer frames that haven't changed, and asks only for the others.

use super::control_frames::{Call, Calls};
use super::frames::is_frame;
use super::{VALUE, gc, thread::RubyThread};
use magnus::Ruby;
use std::mem::MaybeUninit;
use std::ops::Range;
use std::slice;
use vernier_rs_core::stack_table::{Frames, MAX_DEPTH};

/// One frame more than is kept shows that the stack was too deep. The rest are for a caller's offset.
const CAPACITY: usize = MAX_DEPTH + 8;

/// The most native frames of one stack. They go before the VM's.
pub const NATIVE_ROOM: usize = 128;

/// Where a stack's outermost frame ends. One more fits after it, so that a walk can show that it is longer.
const END: usize = NATIVE_ROOM + CAPACITY;

/// The most calls that are remembered.
const MEMORY: usize = 1024;

#[derive(Clone, Copy, Default)]
struct State {
    /// Where the frames begin and end, and where those that the last walk didn't ask for begin.
    start: usize,
    end: usize,
    kept_from: usize,
    remembered: usize,
    /// The count of markings at the last walk. After another, an address may be other code's.
    markings: u64,
}

/// Room for one stack. At 80 kB it is too large for a fiber's or a handler's machine stack.
pub struct Walk {
    state: State,
    handles: [MaybeUninit<VALUE>; END + 1],
    lines: [MaybeUninit<i32>; END + 1],
    /// The outer calls of the last walk, each with the number of frames up to and with its own.
    calls: [MaybeUninit<(Call, usize)>; MEMORY],
}

impl Walk {
    pub const fn new() -> Self {
        Self {
            state: State {
                start: 0,
                end: 0,
                kept_from: 0,
                remembered: 0,
                markings: 0,
            },
            handles: [MaybeUninit::uninit(); END + 1],
            lines: [MaybeUninit::uninit(); END + 1],
            calls: [MaybeUninit::uninit(); MEMORY],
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

    /// Reads the caller's own stack.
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
    /// The thread must not run meanwhile: it is the caller, or is in the Ractor whose GVL the caller
    /// holds. The GC must not be moving objects. A signal handler needs a fault guard too, and must
    /// [`Self::clear`] a walk that faulted or isn't sound.
    pub unsafe fn read(&mut self, thread: RubyThread) {
        // SAFETY: as the caller promised.
        unsafe {
            if Calls::of(thread)
                .and_then(|calls| self.read_changes(thread, &calls))
                .is_none()
            {
                self.read_whole(thread);
            }
        }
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
    pub fn put_on_top(&mut self, handles: &[u64]) {
        let room = self.state.start.saturating_sub(handles.len())..self.state.start;
        self.state.start = room.start;
        self.lines[room.clone()].fill(MaybeUninit::new(0));
        self.handles[room]
            .iter_mut()
            .zip(handles)
            .for_each(|(place, &handle)| *place = MaybeUninit::new(handle));
    }

    pub fn frames(&self) -> Frames<'_> {
        let State { start, end, .. } = self.state;
        let (handles, lines) = (
            self.handles[start..].as_ptr().cast(),
            self.lines[start..].as_ptr().cast(),
        );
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
        let end = unsafe { self.ask(thread, NATIVE_ROOM..END) };
        self.state = State {
            start: NATIVE_ROOM,
            end,
            kept_from: end,
            ..State::default()
        };
    }

    /// None if the stack is too deep, or the VM's frames don't join those that were kept.
    unsafe fn read_changes(&mut self, thread: RubyThread, calls: &Calls) -> Option<()> {
        let markings = gc::markings();
        // Compiled code doesn't keep the innermost call's line up to date, so that one is always asked for.
        let outer = calls.len().checked_sub(1)?.min(MEMORY);
        let known = if markings == self.state.markings {
            self.state.remembered.min(outer)
        } else {
            0
        };
        // SAFETY: the last walk filled in as many as it remembered.
        let known: &[(Call, usize)] =
            unsafe { slice::from_raw_parts(self.calls.as_ptr().cast(), known) };
        let same = known
            .iter()
            .enumerate()
            .take_while(|(index, (call, _))| calls.has(*index, call))
            .count();
        let kept = known[..same].last().map_or(0, |&(_, depth)| depth);

        let mut depth = kept;
        for index in same..calls.len() {
            let (call, is_shown) = calls.get(index)?;
            depth += usize::from(is_shown);
            if let Some(place) = self.calls.get_mut(index) {
                place.write((call, depth));
            }
        }
        let (start, kept_from) = (NATIVE_ROOM + CAPACITY.checked_sub(depth)?, END - kept);

        // The VM is asked for one frame more than has changed: the innermost that was kept, or none.
        let joint = |walk: &Self| {
            let (handle, line) = (walk.handles[kept_from], walk.lines[kept_from]);
            // SAFETY: that place is filled in if any frame was kept.
            (kept > 0).then(|| unsafe { (handle.assume_init(), line.assume_init()) })
        };
        let expected = joint(self);
        // SAFETY: as for `read`.
        let reached = unsafe { self.ask(thread, start..kept_from + 1) };
        (reached == kept_from + usize::from(kept > 0) && joint(self) == expected).then(|| {
            self.state = State {
                start,
                end: END,
                kept_from,
                remembered: outer,
                markings,
            }
        })
    }

    /// Has the VM put the innermost frames in `room`, and returns where they end.
    unsafe fn ask(&mut self, thread: RubyThread, room: Range<usize>) -> usize {
        let handles = self.handles[room.clone()].as_mut_ptr().cast();
        let lines = self.lines[room.clone()].as_mut_ptr().cast();
        // SAFETY: as for `read`, and the buffers hold that many. `start` is 0, as any other is broken on 3.3.
        let depth = unsafe {
            rb_sys::rb_profile_thread_frames(thread.value(), 0, room.len() as i32, handles, lines)
        };
        room.start + (depth as usize).min(room.len())
    }
}
