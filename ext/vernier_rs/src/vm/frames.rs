//! Walks Ruby stacks, and names their frames.

use super::{VALUE, thread::RubyThread};
use magnus::rb_sys::{FromRawValue, protect};
use magnus::{Error, Integer, RString, Ruby, Value, value::ReprValue};
use std::mem::MaybeUninit;
use std::slice;
use vernier_rs_core::stack_table::{Frames, Func, MAX_DEPTH, NATIVE_FILE, RawFrame};

/// One frame more than is kept shows that the stack was too deep. The rest are for a caller's offset.
const CAPACITY: usize = MAX_DEPTH + 8;

/// The most native frames of one stack. They go before the VM's.
pub const NATIVE_ROOM: usize = 128;

/// Room for one stack. At 50 kB it is too large for a fiber's or a handler's machine stack.
pub struct Walk {
    depth: usize,
    native_depth: usize,
    handles: [MaybeUninit<VALUE>; NATIVE_ROOM + CAPACITY],
    lines: [MaybeUninit<i32>; NATIVE_ROOM + CAPACITY],
}

impl Walk {
    pub const fn new() -> Self {
        Self {
            depth: 0,
            native_depth: 0,
            handles: [MaybeUninit::uninit(); NATIVE_ROOM + CAPACITY],
            lines: [MaybeUninit::uninit(); NATIVE_ROOM + CAPACITY],
        }
    }

    pub fn boxed() -> Box<Self> {
        let mut walk = Box::<Self>::new_uninit();
        // SAFETY: the depths are the only fields that need a value.
        unsafe {
            (&raw mut (*walk.as_mut_ptr()).depth).write(0);
            (&raw mut (*walk.as_mut_ptr()).native_depth).write(0);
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
        let (handles, lines) =
            (self.handles[NATIVE_ROOM..].as_mut_ptr().cast(), self.lines[NATIVE_ROOM..].as_mut_ptr().cast());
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
        (self.depth, self.native_depth) = (0, 0);
    }

    /// Adds native frames, leaf first, on top of the VM's. Signal-safe.
    pub fn put_on_top(&mut self, handles: &[u64]) {
        self.native_depth = handles.len().min(NATIVE_ROOM);
        let room = NATIVE_ROOM - self.native_depth..NATIVE_ROOM;
        self.lines[room.clone()].fill(MaybeUninit::new(0));
        self.handles[room]
            .iter_mut()
            .zip(handles)
            .for_each(|(place, &handle)| *place = MaybeUninit::new(handle));
    }

    /// Reads the caller's own stack.
    pub fn current(ruby: &Ruby) -> Box<Self> {
        let mut walk = Self::boxed();
        // SAFETY: `ruby` shows that this is Ruby code's own thread, between two instructions.
        unsafe { walk.read(RubyThread::current(ruby)) };
        walk
    }

    pub fn frames(&self) -> Frames<'_> {
        let (start, depth) = (NATIVE_ROOM - self.native_depth, self.native_depth + self.depth);
        let (handles, lines) = (self.handles[start..].as_ptr().cast(), self.lines[start..].as_ptr().cast());
        // SAFETY: that many entries from there have been filled in.
        unsafe { Frames::new(slice::from_raw_parts(handles, depth), slice::from_raw_parts(lines, depth)) }
    }
}

/// The address of the function behind a C method. It is for comparing, and never called or read.
///
/// # Safety
///
/// `handle` must be the pinned frame of a C method.
pub unsafe fn c_function(handle: VALUE) -> Option<u64> {
    // From 3.3 to 4.0, a method entry's third word is its definition, and that one's second the function.
    // SAFETY: the frame of a C method is its entry, and both structs are longer than that.
    unsafe {
        let definition = (handle as *const *const u64).add(2).read();
        (!definition.is_null()).then(|| definition.add(1).read())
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
    if let Some(address) = RawFrame::address_in(handle) {
        return Ok(Func {
            name: format!("{address:#x}").into(),
            absolute_path: NATIVE_FILE.into(),
            ..Func::default()
        });
    }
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
    let name = if let Some(name) = template_name(&owner, &method) {
        name.into()
    } else if !owner.is_empty() && !method.is_empty() {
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

/// Rails compiles a template to a method such as `_app_views_a_html_erb___183_890`, of a class with no
/// name. The numbers and the class's address differ in each process, and would keep their samples apart.
fn template_name<'a>(owner: &str, method: &'a str) -> Option<&'a str> {
    let (name, numbers) = method.rsplit_once("__")?;
    let is_number = |part: &str| part.parse::<u64>().is_ok();
    let has_numbers = numbers.split_once('_').is_some_and(|(hash, id)| is_number(hash) && is_number(id));
    (owner.starts_with("#<") && name.starts_with('_') && has_numbers).then(|| name.trim_end_matches('_'))
}
