//! Ruby threads.

use super::VALUE;
use super::text::to_text;
use magnus::rb_sys::{AsRawValue, FromRawValue};
use magnus::value::{Opaque, ReprValue};
use magnus::{Error, RArray, RClass, RString, Ruby, Value};
use std::sync::OnceLock;
use vernier_rs_core::profile::Identity;

/// `VernierRs::Threads`, which asks a thread about itself whatever its class has overridden.
static INSPECTOR: OnceLock<Opaque<Value>> = OnceLock::new();

pub fn set_inspector(ruby: &Ruby, inspector: Value) {
    ruby.gc_register_mark_object(inspector);
    INSPECTOR.get_or_init(|| inspector.into());
}

fn inspector(ruby: &Ruby) -> Value {
    INSPECTOR
        .get()
        .map_or(ruby.qnil().as_value(), |&inspector| {
            ruby.get_inner(inspector)
        })
}

/// `VernierRs::BackgroundThread`.
static OWN_CLASS: OnceLock<Opaque<RClass>> = OnceLock::new();

pub fn set_own_class(ruby: &Ruby, class: RClass) {
    ruby.gc_register_mark_object(class);
    OWN_CLASS.get_or_init(|| class.into());
}

/// Whether the thread is one of the gem's. Runs no Ruby code and doesn't allocate, so any hook that
/// has the GVL may ask.
pub fn is_own(ruby: &Ruby, thread: impl ReprValue) -> bool {
    OWN_CLASS
        .get()
        .is_some_and(|&class| thread.is_kind_of(ruby.get_inner(class)))
}

#[derive(Clone)]
pub struct Description {
    pub identity: Identity,
    pub native_id: Option<u64>,
    /// The thread is one of the gem's own.
    pub is_own: bool,
}

/// What a living thread is doing.
pub struct Status {
    /// The thread has the GVL, or is waiting for it.
    pub is_runnable: bool,
    pub native_id: Option<u64>,
}

/// A `Thread` that is alive and won't move. Only its address may be used without the GVL:
/// compaction makes the page unreadable, even for a pinned object.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RubyThread(VALUE);

impl RubyThread {
    /// # Safety
    ///
    /// `value` must be a started `Thread`, which is living or pinned for as long as this is used.
    pub unsafe fn from_raw(value: VALUE) -> Self {
        Self(value)
    }

    #[inline]
    pub fn current(ruby: &Ruby) -> Self {
        Self(ruby.thread_current().as_raw())
    }

    /// Calls `work` with each thread of the main Ractor, the gem's included. Runs Ruby code.
    pub fn each(ruby: &Ruby, mut work: impl FnMut(Self) -> Result<(), Error>) -> Result<(), Error> {
        let list: RArray = inspector(ruby).funcall("all", ())?;
        for index in 0..list.len() {
            let thread: magnus::Thread = list.entry(index as isize)?;
            work(Self(thread.as_raw()))?;
            // This keeps it on the machine stack, and so pinned, until the work is done.
            std::hint::black_box(thread);
        }
        Ok(())
    }

    #[inline]
    pub fn value(self) -> VALUE {
        self.0
    }

    /// None once the thread has ended. Runs Ruby code.
    pub fn status(self, ruby: &Ruby) -> Result<Option<Status>, Error> {
        let status: Option<_> = inspector(ruby).funcall("status", (self.object(),))?;
        Ok(status.map(|(is_runnable, native_id)| Status {
            is_runnable,
            native_id,
        }))
    }

    /// Runs Ruby code.
    pub fn describe(self, ruby: &Ruby) -> Result<Description, Error> {
        let (object_id, name, is_main, native_id, is_own): (_, RString, _, _, _) =
            inspector(ruby).funcall("describe", (self.object(),))?;
        let identity = Identity {
            object_id,
            name: to_text(ruby, name)?,
            is_main,
        };
        Ok(Description {
            identity,
            native_id,
            is_own,
        })
    }

    fn object(self) -> Value {
        // SAFETY: the thread is alive, by this type's contract.
        unsafe { Value::from_raw(self.0) }
    }
}
