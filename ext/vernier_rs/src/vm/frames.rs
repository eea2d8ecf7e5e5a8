//! Walks Ruby stacks, and names their frames.

use super::{VALUE, thread::RubyThread};
use magnus::rb_sys::{FromRawValue, protect};
use magnus::{Error, Integer, RString, Ruby, Value, value::ReprValue};
use std::mem::MaybeUninit;
use std::slice;
use vernier_rs_core::stack_table::{Frames, Func, MAX_DEPTH};

/// One frame more than is kept shows that the stack was too deep. The rest are for a caller's offset.
const CAPACITY: usize = MAX_DEPTH + 8;

/// Room for one stack. At 48 kB it is too large for a fiber's or a handler's machine stack.
pub struct Walk {
    depth: usize,
    handles: [MaybeUninit<VALUE>; CAPACITY],
    lines: [MaybeUninit<i32>; CAPACITY],
}

impl Walk {
    pub const fn new() -> Self {
        Self {
            depth: 0,
            handles: [MaybeUninit::uninit(); CAPACITY],
            lines: [MaybeUninit::uninit(); CAPACITY],
        }
    }

    pub fn boxed() -> Box<Self> {
        let mut walk = Box::<Self>::new_uninit();
        // SAFETY: the depth is the only field that needs a value.
        unsafe {
            (&raw mut (*walk.as_mut_ptr()).depth).write(0);
            walk.assume_init()
        }
    }

    /// Reads a thread's stack. Signal-safe.
    ///
    /// # Safety
    ///
    /// The thread must not run meanwhile: it is the caller, or is in the Ractor whose GVL the caller
    /// holds. The GC must not be moving objects. A signal handler needs a fault guard too.
    pub unsafe fn read(&mut self, thread: RubyThread) {
        self.clear();
        let (handles, lines) = (self.handles.as_mut_ptr().cast(), self.lines.as_mut_ptr().cast());
        // SAFETY: the buffers hold `CAPACITY` frames. `start` is 0, as any other is broken on 3.3.
        let depth =
            unsafe { rb_sys::rb_profile_thread_frames(thread.value(), 0, CAPACITY as i32, handles, lines) };
        self.depth = (depth as usize).min(CAPACITY);
    }

    /// Whether the VM gave nothing but frames, as it may not in a signal handler.
    ///
    /// # Safety
    ///
    /// The caller must have a fault guard.
    pub unsafe fn is_sound(&self) -> bool {
        // SAFETY: each handle is a live object, or else the guard catches the fault.
        self.frames().handles().iter().all(|&handle| unsafe { is_frame(handle) })
    }

    pub fn clear(&mut self) {
        self.depth = 0;
    }

    /// Reads the caller's own stack.
    pub fn current(ruby: &Ruby) -> Box<Self> {
        let mut walk = Self::boxed();
        // SAFETY: `ruby` shows that this is Ruby code's own thread, between two instructions.
        unsafe { walk.read(RubyThread::current(ruby)) };
        walk
    }

    pub fn frames(&self) -> Frames<'_> {
        let (handles, lines) = (self.handles.as_ptr().cast(), self.lines.as_ptr().cast());
        // SAFETY: the VM filled in the first `depth` entries.
        unsafe {
            Frames::new(slice::from_raw_parts(handles, self.depth), slice::from_raw_parts(lines, self.depth))
        }
    }
}

/// Whether `handle` is an instruction sequence or a method entry. The VM aborts on anything else.
///
/// # Safety
///
/// If it is aligned and not null, it must be readable.
pub unsafe fn is_frame(handle: VALUE) -> bool {
    // CRuby's headers don't publish the kinds of internal object. These are the same from 3.3 to 4.0.
    const METHOD_ENTRY: VALUE = 6;
    const INSTRUCTIONS: VALUE = 7;
    if handle == 0 || !handle.is_multiple_of(8) {
        return false;
    }
    // SAFETY: as the caller promised. Every object begins with its flags.
    let flags = unsafe { (handle as *const VALUE).read_volatile() };
    let is_internal = flags & rb_sys::RUBY_T_MASK as VALUE == rb_sys::RUBY_T_IMEMO as VALUE;
    let kind = (flags >> rb_sys::ruby_fl_ushift::RUBY_FL_USHIFT as u32) & 0xf;
    is_internal && matches!(kind, METHOD_ENTRY | INSTRUCTIONS)
}

/// Asks the VM about a frame. Allocates Ruby objects.
///
/// # Safety
///
/// `handle` must come from [`Walk::read`], and have been pinned in every collection since.
pub unsafe fn describe(
    ruby: &Ruby,
    handle: VALUE,
    to_text: fn(&Ruby, RString) -> Result<String, Error>,
) -> Result<Func, Error> {
    // SAFETY: a pinned object stays readable.
    if !unsafe { is_frame(handle) } {
        return Ok(Func { name: "(unknown)".into(), ..Func::default() });
    }
    let ask = |question: unsafe extern "C" fn(VALUE) -> VALUE| {
        // SAFETY: each of these functions takes a frame, and returns a Ruby object.
        protect(|| unsafe { question(handle) }).map(|answer| unsafe { Value::from_raw(answer) })
    };
    let text =
        |question| RString::from_value(ask(question)?).map_or(Ok(String::new()), |text| to_text(ruby, text));

    let (owner, method) =
        (text(rb_sys::rb_profile_frame_classpath)?, text(rb_sys::rb_profile_frame_method_name)?);
    let name = if !owner.is_empty() && !method.is_empty() {
        let is_singleton = ask(rb_sys::rb_profile_frame_singleton_method_p)?.to_bool();
        format!("{owner}{}{method}", if is_singleton { '.' } else { '#' })
    } else {
        Some(text(rb_sys::rb_profile_frame_label)?).filter(|label| !label.is_empty()).unwrap_or(method)
    };
    let first_line = Integer::from_value(ask(rb_sys::rb_profile_frame_first_lineno)?);
    Ok(Func {
        name: name.into(),
        path: text(rb_sys::rb_profile_frame_path)?.into(),
        absolute_path: text(rb_sys::rb_profile_frame_absolute_path)?.into(),
        first_line: first_line.and_then(|line| line.to_i32().ok()).unwrap_or(0),
    })
}
