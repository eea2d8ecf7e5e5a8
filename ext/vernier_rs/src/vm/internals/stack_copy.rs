//! A copy of some fibers' control frames, which the VM can walk while the fibers go on.

use super::control_frame::{ControlFrame, ControlFrames, VM_ENV_FLAG_LOCAL, VM_FRAME_FLAG_CFRAME};
use super::fiber::Fiber;
use crate::vm::VALUE;

/// Neither list ever grows past its capacity, so the frames can point into the environments.
pub struct StackCopy {
    /// Innermost first, and then the dummy that the VM expects at the bottom.
    frames: Vec<ControlFrame>,
    /// Each frame's method entry, previous environment and flags.
    envs: Vec<[VALUE; 3]>,
    max_depth: usize,
}

impl StackCopy {
    pub fn new(max_depth: usize) -> Self {
        Self {
            frames: Vec::with_capacity(max_depth + 1),
            envs: Vec::with_capacity(max_depth),
            max_depth,
        }
    }

    /// Copies the fibers' stacks as one, the innermost first. Allocates nothing.
    ///
    /// # Safety
    ///
    /// The GC must not be moving objects. If a fiber may run meanwhile, the caller needs a fault
    /// guard, and must drop the copy if the fiber did.
    pub unsafe fn read<'a>(&mut self, fibers: impl Iterator<Item = Fiber<'a>>) -> Option<()> {
        self.frames.clear();
        self.envs.clear();
        for fiber in fibers {
            // SAFETY: a stack that changes gives wrong frames or a fault, which the caller expects.
            let frames = unsafe { ControlFrames::of(fiber) }?;
            let keys = (0..frames.len())
                .rev()
                .filter_map(|index| frames.get(index));
            let mut keys = keys
                .filter_map(|(key, is_reported)| is_reported.then_some(key))
                .peekable();
            // An Enumerator's fiber begins with a copy of the frame that started it.
            keys.next_if(|key| self.envs.last().is_some_and(|env| env[0] == key.cme));
            for key in keys.take(self.max_depth - self.envs.len()) {
                let kind = if key.pc_and_iseq[0] == 0 {
                    VM_FRAME_FLAG_CFRAME
                } else {
                    0
                };
                self.envs.push([key.cme, 0, VM_ENV_FLAG_LOCAL | kind]);
                let ep = self
                    .envs
                    .as_ptr()
                    .cast::<VALUE>()
                    .wrapping_add(3 * self.envs.len() - 1);
                self.frames.push(ControlFrame::standing_for(&key, ep));
            }
        }
        self.frames.push(*self.frames.last()?);
        Some(())
    }

    /// Calls `work` with a stand-in for a `Thread` that has this stack.
    ///
    /// # Safety
    ///
    /// As for [`Fiber::with_stack`], and no marking may have ended since the copy was made.
    pub unsafe fn as_thread<T>(&self, fiber: Fiber, work: impl FnOnce(VALUE) -> T) -> T {
        // SAFETY: the frames' methods are still alive, and the caller answers for `work`.
        unsafe {
            fiber.with_stack(
                self.frames.as_ptr().cast(),
                size_of_val(&*self.frames),
                work,
            )
        }
    }
}
