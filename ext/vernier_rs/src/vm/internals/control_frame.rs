//! Reads a fiber's control frames (`vm_core.h`), to learn how many are as an earlier walk found
//! them, and what their receivers are.
//!
//! Every frame and line of a profile still comes from `rb_profile_thread_frames`. Signal-safe.

use super::fiber::Fiber;
use super::imemo::{ImemoType, VmSvar, cfunc_address, imemo_type_p, owner};
use crate::vm::{VALUE, gc};

/// Blocks are nested no deeper than this. A frame that is being rewritten can lead round in a circle.
const MOST_ENVS: usize = 4096;

pub(super) const VM_ENV_FLAG_LOCAL: VALUE = 0x02;
pub(super) const VM_FRAME_FLAG_CFRAME: VALUE = 0x80;
const VM_FRAME_MAGIC_MASK: VALUE = 0x7fff_0001;
const VM_FRAME_MAGIC_CFUNC: VALUE = 0x5555_0001;

/// `rb_control_frame_t`.
#[repr(C)]
#[derive(Clone, Copy)]
pub(super) struct ControlFrame {
    pc: VALUE,
    _sp: VALUE,
    iseq: VALUE,
    self_: VALUE,
    /// `ep[0]` flags, `ep[-1]` previous ep, `ep[-2]` method entry, cref or svar.
    ep: *const VALUE,
    _block_code: VALUE,
    jit_return: VALUE,
}

/// All that decides how `rb_profile_thread_frames` reports a control frame, unless it is the
/// innermost.
#[derive(Clone, Copy)]
pub struct FrameKey {
    /// Zeros in a C frame.
    pub(super) pc_and_iseq: [VALUE; 2],
    /// The method entry, or zero.
    pub(super) cme: VALUE,
}

/// The control frames of a fiber that isn't running, outermost first.
pub struct ControlFrames {
    /// Just past the outermost.
    base: *const ControlFrame,
    len: usize,
}

impl ControlFrames {
    /// None if the fiber has no stack, or what is read doesn't fit the layouts.
    ///
    /// # Safety
    ///
    /// The fiber must not run, and no object move, for as long as the result is used.
    #[inline]
    pub unsafe fn of(fiber: Fiber) -> Option<Self> {
        let (start, words, cfp) = fiber.stack();
        let end = start.checked_add(words.checked_mul(size_of::<VALUE>())?)?;
        let used = end.checked_sub(cfp.addr())?;
        if cfp.addr() <= start || !used.is_multiple_of(size_of::<ControlFrame>()) {
            return None;
        }
        // The VM's walk skips the dummy frame at the bottom:
        // https://bugs.ruby-lang.org/issues/18907
        let len = (used / size_of::<ControlFrame>()).checked_sub(1)?;
        Some(Self {
            base: cfp.cast::<ControlFrame>().wrapping_add(len),
            len,
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The key of the frame at this index, and whether the VM's walk reports that frame.
    #[inline]
    pub fn get(&self, index: usize) -> Option<(FrameKey, bool)> {
        let cfp = self.frame(index)?;
        // SAFETY: the frame is on the stack, and its method entry is alive while it is.
        unsafe {
            let key = FrameKey {
                pc_and_iseq: cfp.pc_and_iseq(),
                cme: cfp.method_entry(),
            };
            let is_reported =
                key.pc_and_iseq[0] != 0 || (key.cme != 0 && cfunc_address(key.cme).is_some());
            Some((key, is_reported))
        }
    }

    /// Whether the frame at this index has that key. Most have their method entry in `ep[-2]`, so
    /// no object needs to be read.
    #[inline]
    pub fn matches(&self, index: usize, key: &FrameKey) -> bool {
        // SAFETY: the frame is on the stack.
        self.frame(index).is_some_and(|cfp| unsafe {
            cfp.pc_and_iseq() == key.pc_and_iseq
                && ((key.cme != 0 && *cfp.ep.sub(2) == key.cme) || cfp.method_entry() == key.cme)
        })
    }

    /// Each frame's `self`, innermost first.
    #[inline]
    pub fn receivers(&self) -> impl Iterator<Item = VALUE> {
        let frames = (0..self.len).rev().filter_map(|index| self.frame(index));
        frames.map(|cfp| cfp.self_)
    }

    /// A hash of the depth, and of where the innermost `count` frames are in their code.
    #[inline]
    pub fn fingerprint(&self, count: usize) -> u64 {
        let frames = (0..self.len)
            .rev()
            .take(count)
            .filter_map(|index| self.frame(index));
        frames.fold(self.len as u64, |hash, cfp| {
            hash.rotate_left(5).wrapping_add(cfp.pc)
        })
    }

    /// A hash of all that decides what the VM's walk reports. It reads no instruction sequence, so
    /// it takes a fraction of the walk's time.
    pub fn digest(&self, seeds: [u64; 2]) -> u64 {
        const ODD: u128 = 0x9e37_79b9_7f4a_7c15;
        let mix = |hash: u64, word: VALUE| {
            let product = u128::from(hash ^ word) * ODD;
            (product >> 64) as u64 ^ product as u64
        };
        let seed = mix(
            seeds.into_iter().fold(ODD as u64, mix),
            self.is_innermost_compiled().into(),
        );
        let frames = (0..self.len).filter_map(|index| self.frame(index));
        frames.fold(seed, |hash, cfp| {
            // SAFETY: the frame is on the stack, and its method entry is alive while it is.
            let ([pc, iseq], cme) = unsafe { (cfp.pc_and_iseq(), cfp.method_entry()) };
            mix(mix(hash, pc ^ iseq.rotate_left(32)), cme)
        })
    }

    /// Whether only a major collection can free or move what [`Self::digest`] is made from.
    pub fn has_only_old_code(&self) -> bool {
        let mut keys = (0..self.len).filter_map(|index| Some(self.get(index)?.0));
        // SAFETY: a frame on the stack keeps its instruction sequence and its method entry alive.
        let is_old = |object| object == 0 || unsafe { gc::is_old(object) };
        keys.all(|key| is_old(key.pc_and_iseq[1]) && is_old(key.cme))
    }

    /// How many of the innermost `count` frames the VM's walk reports.
    pub fn reported_among(&self, count: usize) -> usize {
        let frames = (self.len.saturating_sub(count)..self.len).filter_map(|index| self.get(index));
        frames.filter(|&(_, is_reported)| is_reported).count()
    }

    /// The innermost frame's line, if it is Ruby code. The VM's walk leaves that out once JIT code
    /// has run in the frame, though its `pc` is right at a safe point. So it is given a copy of the
    /// frame, in a stack of its own.
    pub fn innermost_line(&self, fiber: Fiber) -> Option<i32> {
        let cfp = self.frame(self.len.checked_sub(1)?)?;
        // The second is the dummy at the bottom.
        let stack = [ControlFrame {
            jit_return: 0,
            ..cfp
        }; 2];
        let (mut handle, mut line) = (0, 0);
        // SAFETY: the fiber doesn't run while `self` is used, and there is room for one frame.
        unsafe {
            fiber.with_stack(stack.as_ptr().cast(), size_of_val(&stack), |thread| {
                rb_sys::rb_profile_thread_frames(thread, 0, 1, &raw mut handle, &raw mut line)
            })
        };
        (line != 0).then_some(line)
    }

    /// Whether YJIT's code has run in the innermost frame.
    #[inline]
    pub fn is_innermost_compiled(&self) -> bool {
        let innermost = self.len.checked_sub(1).and_then(|index| self.frame(index));
        innermost.is_some_and(|cfp| cfp.jit_return != 0)
    }

    /// If the innermost frame is a C method's, the class that has the method.
    #[inline]
    pub fn innermost_c_class(&self) -> Option<VALUE> {
        // SAFETY: the frame keeps its entry alive.
        unsafe { owner(self.innermost_c_method()?) }
    }

    /// If the innermost frame is a C method's, the method's entry.
    #[inline]
    pub fn innermost_c_method(&self) -> Option<VALUE> {
        let cfp = self.frame(self.len.checked_sub(1)?)?;
        // SAFETY: every frame has an `ep`, and a C method's has its entry there.
        unsafe {
            let is_c = *cfp.ep & VM_FRAME_MAGIC_MASK == VM_FRAME_MAGIC_CFUNC;
            is_c.then(|| *cfp.ep.sub(2))
                .filter(|&entry| imemo_type_p(entry, ImemoType::Ment))
        }
    }

    #[inline]
    fn frame(&self, index: usize) -> Option<ControlFrame> {
        // SAFETY: these are the frames between `cfp` and the end of the stack.
        (index < self.len).then(|| unsafe { self.base.sub(index + 1).read() })
    }
}

/// These read only what the VM's own walk reads, so the frame must be on a stack that isn't
/// running.
impl ControlFrame {
    /// A frame that the VM's walk reports as it would the one with that key. `ep` must point to the
    /// last word of an environment with the key's method entry.
    pub(super) fn standing_for(key: &FrameKey, ep: *const VALUE) -> Self {
        let [pc, iseq] = key.pc_and_iseq;
        Self {
            pc,
            _sp: 0,
            iseq,
            self_: 0,
            ep,
            _block_code: 0,
            // In the innermost frame `pc` may be anything, and this keeps the VM from following it.
            jit_return: 1,
        }
    }

    #[inline]
    unsafe fn pc_and_iseq(&self) -> [VALUE; 2] {
        // SAFETY: every frame has an `ep`.
        let is_ruby_frame = unsafe { *self.ep } & VM_FRAME_FLAG_CFRAME == 0 && self.pc != 0;
        if is_ruby_frame {
            [self.pc, self.iseq]
        } else {
            [0; 2]
        }
    }

    /// What `rb_vm_frame_method_entry` gives: for a block, the entry of the method around it.
    #[inline]
    unsafe fn method_entry(&self) -> VALUE {
        let mut ep = self.ep;
        // SAFETY: each `ep` has its three words, and all but a local one have a previous `ep`.
        unsafe {
            for _ in 0..MOST_ENVS {
                let is_local = *ep & VM_ENV_FLAG_LOCAL != 0;
                let mut me_cref = *ep.sub(2);
                // Once `$~` or `$_` is set, an svar takes the entry's place.
                if is_local && imemo_type_p(me_cref, ImemoType::Svar) {
                    me_cref = (*(me_cref as *const VmSvar)).cref_or_me;
                }
                if imemo_type_p(me_cref, ImemoType::Ment) {
                    return me_cref;
                } else if is_local {
                    return 0;
                }
                // The low two bits are a tag that hides the pointer from the GC.
                ep = (*ep.sub(1) & !3) as *const VALUE;
            }
        }
        0
    }
}
