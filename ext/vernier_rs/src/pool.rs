//! Reads Active Record's and `connection_pool`'s pools from their instance variables. No method of
//! theirs is wrapped, so connections taken before the profile began are found too.
//!
//! Nothing here allocates, raises or runs Ruby code, but it isn't signal-safe.

use crate::vm::VALUE;
use crate::vm::internals::control_frame::ControlFrames;
use crate::vm::internals::fiber::Fiber;
use crate::vm::internals::mutex::may_wait_on_condition;
use crate::vm::peek::variable;
use magnus::Ruby;
use magnus::rb_sys::AsRawId;
use rb_sys::ID;
use rb_sys::ruby_value_type::RUBY_T_ARRAY;
use std::sync::OnceLock;

/// How far above a wait on a condition variable its pool is looked for.
const POOL_DEPTH: usize = 48;

struct Variables {
    available: ID,
    connections: ID,
    owner: ID,
    key: ID,
    size: ID,
}

static VARIABLES: OnceLock<Variables> = OnceLock::new();

/// Call before the first use.
pub fn prepare(ruby: &Ruby) {
    let id = |name| ruby.intern(name).as_raw();
    let variables = Variables {
        available: id("@available"),
        connections: id("@connections"),
        owner: id("@owner"),
        key: id("@key"),
        size: id("@size"),
    };
    VARIABLES.get_or_init(|| variables);
}

/// A view of a pool, valid until Ruby code runs or a collection begins.
#[derive(Clone, Copy)]
pub enum Pool {
    /// Each connection has its thread or fiber in `@owner`.
    ActiveRecord { connections: VALUE },
    /// A fiber has its connection in the fiber-local variable `key`.
    ConnectionPool { key: ID, size: u32 },
}

impl Pool {
    /// # Safety
    ///
    /// The caller must hold the main Ractor's GVL, outside a collection, and `object` be alive.
    pub unsafe fn of(object: VALUE) -> Option<Self> {
        let names = VARIABLES.get()?;
        // SAFETY: the object is alive, the GVL is held, and each value's type is checked before
        // use.
        unsafe {
            variable(object, names.available)?;
            if let Some(connections) = variable(object, names.connections) {
                let is_list = rb_sys::RB_TYPE_P(connections, RUBY_T_ARRAY);
                return is_list.then_some(Self::ActiveRecord { connections });
            }
            let mut key = variable(object, names.key).filter(|&key| rb_sys::RB_SYMBOL_P(key))?;
            let size = variable(object, names.size).filter(|&size| rb_sys::FIXNUM_P(size))?;
            Some(Self::ConnectionPool {
                key: Some(rb_sys::rb_check_id(&raw mut key)).filter(|&id| id != 0)?,
                size: rb_sys::FIX2LONG(size).try_into().ok()?,
            })
        }
    }

    /// The pool that a fiber is queued at, below its innermost `depth` frames, and its object. Both
    /// kinds wait on a condition variable.
    ///
    /// # Safety
    ///
    /// As for [`Self::of`], and the fiber must not run meanwhile.
    pub unsafe fn awaited_by(fiber: Fiber, depth: usize) -> Option<(VALUE, Self)> {
        // SAFETY: the fiber doesn't run, the GVL is held, and a frame keeps its receiver alive.
        let found = unsafe {
            let frames = ControlFrames::of(fiber)?;
            let mut receivers = frames.receivers().skip(depth).take(POOL_DEPTH);
            receivers
                .next()
                .filter(|&object| may_wait_on_condition(object))?;
            receivers.find_map(|object| Some((object, Self::of(object)?)))
        };
        // A fiber that has a connection is waiting for something else, inside the pool's block.
        found.filter(|(_, pool)| !pool.is_held_by(fiber, depth == 0))
    }

    pub fn size(self) -> u32 {
        match self {
            // SAFETY: the array is alive while this view is valid.
            Self::ActiveRecord { connections } => unsafe { rb_sys::RARRAY_LEN(connections) as u32 },
            Self::ConnectionPool { size, .. } => size,
        }
    }

    /// A connection that a whole thread owns counts only if `for_thread`.
    pub fn is_held_by(self, fiber: Fiber, for_thread: bool) -> bool {
        let is_ours = |owner| owner == fiber.object() || (for_thread && owner == fiber.thread());
        // SAFETY: the objects are alive, by this type's contract, and the indexes are in the array.
        // Looking up a fiber-local variable reads only a thread's `ec`.
        unsafe {
            match self {
                Self::ActiveRecord { connections } => (0..self.size())
                    .map(|index| rb_sys::RARRAY_AREF(connections, index as isize))
                    .filter_map(|connection| variable(connection, VARIABLES.get()?.owner))
                    .any(is_ours),
                Self::ConnectionPool { key, .. } => rb_sys::TEST(
                    fiber.as_thread(|thread| rb_sys::rb_thread_local_aref(thread, key)),
                ),
            }
        }
    }
}
