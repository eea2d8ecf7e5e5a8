//! Reads the VM's own stack of calls, to learn how much of it is as an earlier walk found it.
//!
//! CRuby doesn't publish these layouts, so they are read only on the versions that were checked. Every
//! frame and line of a profile still comes from the VM's walk. All of it is signal-safe.

use super::VALUE;
use super::frames::{self, Internal};
use super::thread::RubyThread;

const IS_KNOWN: bool = matches!(
    (
        rb_sys::RUBY_API_VERSION_MAJOR,
        rb_sys::RUBY_API_VERSION_MINOR
    ),
    (3, 3 | 4) | (4, 0)
);

/// In the flags of an environment: it is a method's, and not a block's; its frame runs no bytecode.
const LOCAL: VALUE = 0x02;
const C_FRAME: VALUE = 0x80;

/// How `rb_thread_t` begins.
#[repr(C)]
struct ThreadHead {
    _list: [VALUE; 2],
    object: VALUE,
    _owners: [VALUE; 3],
    context: *const ContextHead,
}

/// How `rb_execution_context_t` begins. Frames grow down from the end of the stack.
#[repr(C)]
struct ContextHead {
    stack: usize,
    words: usize,
    top: *const ControlFrame,
}

#[repr(C)]
struct ControlFrame {
    counter: VALUE,
    _operands: VALUE,
    instructions: VALUE,
    _receiver: VALUE,
    /// Points at its flags. Below them are the outer environment, and then whose it is.
    environment: *const VALUE,
    _rest: [VALUE; 2],
}

/// All that decides what the VM's walk says of one call, unless it is the innermost.
#[derive(Clone, Copy)]
pub struct Call {
    /// The program counter and the instruction sequence, or zeros in a C frame.
    code: [VALUE; 2],
    /// The method entry, or zero.
    method: VALUE,
}

/// The calls of a thread that stands still, outermost first.
pub struct Calls {
    /// Just past the outermost.
    base: *const ControlFrame,
    len: usize,
}

impl Calls {
    /// None if the layout isn't the one that is known.
    ///
    /// # Safety
    ///
    /// As for a walk of the thread, and for as long as the result is used.
    pub unsafe fn of(thread: RubyThread) -> Option<Self> {
        if !IS_KNOWN {
            return None;
        }
        // SAFETY: a thread's data is longer than its head. The context is read once that has matched.
        let context = unsafe {
            let head = rb_sys::RTYPEDDATA_GET_DATA(thread.value())
                .cast::<ThreadHead>()
                .as_ref()?;
            if head.object != thread.value() {
                return None;
            }
            head.context.as_ref()?
        };
        let end = context
            .stack
            .checked_add(context.words.checked_mul(size_of::<VALUE>())?)?;
        let used = end
            .checked_sub(context.top.addr())
            .filter(|_| context.top.addr() > context.stack)?;
        // The VM's walk leaves out the first frame of a stack, which is no call.
        let len = (used / size_of::<ControlFrame>()).checked_sub(1)?;
        used.is_multiple_of(size_of::<ControlFrame>())
            .then(|| Self {
                base: context.top.wrapping_add(len),
                len,
            })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The call at this index, and whether the VM's walk shows it.
    #[inline]
    pub fn get(&self, index: usize) -> Option<(Call, bool)> {
        let frame = self.frame(index)?;
        // SAFETY: the frame is on the stack, and its method's entry is alive while it is.
        unsafe {
            let call = Call {
                code: frame.code(),
                method: frame.method(),
            };
            Some((
                call,
                call.code[0] != 0
                    || (call.method != 0 && frames::c_function(call.method).is_some()),
            ))
        }
    }

    /// Whether `call` is at this index. Most frames hold their method's entry, so no object is read.
    #[inline]
    pub fn has(&self, index: usize, call: &Call) -> bool {
        // SAFETY: the frame is on the stack.
        self.frame(index).is_some_and(|frame| unsafe {
            frame.code() == call.code
                && ((call.method != 0 && *frame.environment.sub(2) == call.method)
                    || frame.method() == call.method)
        })
    }

    #[inline]
    fn frame(&self, index: usize) -> Option<&ControlFrame> {
        // SAFETY: these are the frames between the top and the end of the stack.
        (index < self.len).then(|| unsafe { &*self.base.sub(index + 1) })
    }
}

/// These read nothing but what the VM's walk reads of the frame, and are unsafe as that is.
impl ControlFrame {
    #[inline]
    unsafe fn code(&self) -> [VALUE; 2] {
        // SAFETY: every frame has an environment.
        let runs_ruby = unsafe { *self.environment } & C_FRAME == 0 && self.counter != 0;
        if runs_ruby {
            [self.counter, self.instructions]
        } else {
            [0; 2]
        }
    }

    /// A block's is that of the method around it.
    #[inline]
    unsafe fn method(&self) -> VALUE {
        let mut environment = self.environment;
        // SAFETY: each environment has its three words, and all but a local one have an outer one.
        unsafe {
            loop {
                let is_local = *environment & LOCAL != 0;
                let mut owner = *environment.sub(2);
                if is_local && frames::is_a(owner, Internal::SpecialVariables) {
                    // They take the entry's place once `$~` or `$_` is set, and keep it in their second word.
                    owner = *(owner as *const VALUE).add(1);
                }
                if frames::is_a(owner, Internal::MethodEntry) {
                    return owner;
                } else if is_local {
                    return 0;
                }
                environment = (*environment.sub(1) & !3) as *const VALUE;
            }
        }
    }
}
