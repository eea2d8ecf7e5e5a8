//! Reads the pools of Active Record, Sequel and `connection_pool` from their instance variables. No
//! method of theirs is wrapped, so connections taken before the profile began are found too.
//!
//! Nothing here allocates a Ruby object, raises or runs Ruby code, but it isn't signal-safe.

use crate::vm::VALUE;
use crate::vm::internals::control_frame::ControlFrames;
use crate::vm::internals::fiber::Fiber;
use crate::vm::internals::mutex::may_wait_on_condition;
use crate::vm::object::data_type_name;
use crate::vm::peek::{entries, variable};
use magnus::Ruby;
use magnus::rb_sys::AsRawId;
use rb_sys::ID;
use rb_sys::ruby_value_type::{RUBY_T_ARRAY, RUBY_T_HASH};
use std::sync::OnceLock;

/// How far above a wait on a condition variable its pool is looked for.
const POOL_DEPTH: usize = 48;

struct Variables {
    available: ID,
    connections: ID,
    owner: ID,
    key: ID,
    size: ID,
    allocated: ID,
    max_size: ID,
    queues: ID,
    waiters: ID,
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
        allocated: id("@allocated"),
        max_size: id("@max_size"),
        queues: id("@queues"),
        waiters: id("@waiters"),
    };
    VARIABLES.get_or_init(|| variables);
}

/// A view of a pool, valid until Ruby code runs or a collection begins.
#[derive(Clone, Copy)]
#[expect(clippy::enum_variant_names, reason = "each is named for its gem")]
pub enum Pool {
    /// Each connection has its thread or fiber in `@owner`.
    ActiveRecord { connections: VALUE },
    /// A fiber has its connection in the fiber-local variable `key`.
    ConnectionPool { key: ID, size: u32 },
    /// `allocated` has each connection under its thread or fiber. A sharded pool has a Hash like
    /// that under each server, and `server` numbers those.
    Sequel {
        allocated: VALUE,
        size: u32,
        server: u64,
    },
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
            let number = |name| {
                let number = variable(object, name).filter(|&it| rb_sys::FIXNUM_P(it))?;
                u32::try_from(rb_sys::FIX2LONG(number)).ok()
            };
            if let Some(allocated) = variable(object, names.allocated) {
                let size = number(names.max_size)?;
                let is_table = rb_sys::RB_TYPE_P(allocated, RUBY_T_HASH);
                return is_table.then_some(Self::Sequel {
                    allocated,
                    size,
                    server: 0,
                });
            }
            variable(object, names.available)?;
            if let Some(connections) = variable(object, names.connections) {
                let is_list = rb_sys::RB_TYPE_P(connections, RUBY_T_ARRAY);
                return is_list.then_some(Self::ActiveRecord { connections });
            }
            let mut key = variable(object, names.key).filter(|&key| rb_sys::RB_SYMBOL_P(key))?;
            Some(Self::ConnectionPool {
                key: Some(rb_sys::rb_check_id(&raw mut key)).filter(|&id| id != 0)?,
                size: number(names.size)?,
            })
        }
    }

    /// The pool that a fiber is queued at, below its innermost `depth` frames, and its object.
    /// Sequel's newer pools pop a Queue themselves, and all the others wait on a condition variable.
    ///
    /// # Safety
    ///
    /// As for [`Self::of`], and the fiber must not run meanwhile.
    pub unsafe fn awaited_by(fiber: Fiber, depth: usize) -> Option<(VALUE, Self)> {
        // SAFETY: the fiber doesn't run, the GVL is held, and a frame keeps its receiver alive.
        let found = unsafe {
            let frames = ControlFrames::of(fiber)?;
            let mut receivers = frames.receivers().skip(depth).take(POOL_DEPTH);
            let primitive = receivers.next()?;
            let reach = match may_wait_on_condition(primitive) {
                true => POOL_DEPTH,
                false if data_type_name(primitive) == Some(c"queue") => 1,
                false => return None,
            };
            let (object, pool) = receivers
                .take(reach)
                .find_map(|object| Some((object, Self::of(object)?)))?;
            // A sharded pool has a queue or a condition variable for each server, in their order.
            let names = VARIABLES.get()?;
            let lines = variable(object, names.queues).or_else(|| variable(object, names.waiters));
            let is_awaited = |&(_, line): &(VALUE, VALUE)| {
                frames.receivers().skip(depth).take(2).any(|it| it == line)
            };
            let server = lines.and_then(|lines| entries(lines).iter().position(is_awaited));
            pool.servers()
                .nth(server.unwrap_or(0))
                .map(|pool| (object, pool))
        };
        // A fiber that has a connection is waiting for something else, inside the pool's block.
        found.filter(|(_, pool)| !pool.is_held_by(fiber, depth == 0))
    }

    /// The pool of each server of a sharded pool. Any other pool is its own.
    pub fn servers(self) -> impl Iterator<Item = Self> {
        let mut servers = Vec::new();
        if let Self::Sequel {
            allocated, size, ..
        } = self
        {
            // SAFETY: the Hash and its values are alive and unchanging while this view is valid.
            unsafe {
                let values = entries(allocated).into_iter().map(|(_, value)| value);
                let tables = values.filter(|&value| rb_sys::RB_TYPE_P(value, RUBY_T_HASH));
                servers.extend(tables.zip(0..).map(|(allocated, server)| Self::Sequel {
                    allocated,
                    size,
                    server,
                }));
            }
        }
        let own = servers.is_empty().then_some(self);
        servers.into_iter().chain(own)
    }

    /// A number that no other pool or lock has. An address has no bit set as high as a server's.
    pub fn id(self, object: VALUE) -> u64 {
        match self {
            Self::Sequel { server, .. } => object ^ (server << 48),
            _ => object,
        }
    }

    pub fn size(self) -> u32 {
        match self {
            // SAFETY: the array is alive while this view is valid.
            Self::ActiveRecord { connections } => unsafe { rb_sys::RARRAY_LEN(connections) as u32 },
            Self::ConnectionPool { size, .. } | Self::Sequel { size, .. } => size,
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
                Self::Sequel { allocated, .. } => {
                    entries(allocated).iter().any(|&(owner, _)| is_ours(owner))
                }
            }
        }
    }
}
