//! Ruby threads.

use super::VALUE;
use magnus::rb_sys::{AsRawValue, FromRawValue};
use magnus::{Ruby, Value};

/// A `Thread` that is alive and won't move. Only its address may be used without the GVL: compaction
/// makes the page unreadable, even for a pinned object.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RubyThread(VALUE);

impl RubyThread {
    /// # Safety
    ///
    /// `value` must be a started `Thread`, which is living or pinned for as long as this is used.
    pub unsafe fn from_raw(value: VALUE) -> Self {
        Self(value)
    }

    pub fn current(ruby: &Ruby) -> Self {
        Self(ruby.thread_current().as_raw())
    }

    pub fn value(self) -> VALUE {
        self.0
    }

    pub fn object(self, _ruby: &Ruby) -> Value {
        // SAFETY: the thread is alive, by this type's contract.
        unsafe { Value::from_raw(self.0) }
    }
}
