//! The record of a request while it runs: a Struct that `lib/` fills in, and that a meter and a dump
//! read. The members that both sides use are declared here alone.
//!
//! Reading a record allocates nothing, calls no method and needs no current thread.

use crate::vm::VALUE;
use magnus::rb_sys::AsRawValue;
use magnus::value::ReprValue;
use magnus::{Error, Module, RClass, Ruby, Value};
use std::sync::OnceLock;

/// The Struct's class, which is pinned.
static CLASS: OnceLock<VALUE> = OnceLock::new();

/// A record that is alive and in place for as long as this is used. An unset member is nil.
#[derive(Clone, Copy)]
pub struct RequestRecord(VALUE);

macro_rules! members {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        const MEMBERS: &[&str] = &[$(stringify!($name)),*];

        #[expect(non_camel_case_types, reason = "these are the members' names in Ruby")]
        enum Index { $($name),* }

        impl RequestRecord {
            $($(#[$doc])* pub fn $name(self) -> VALUE { self.member(Index::$name) })*
        }
    };
}

members! {
    /// Any object. A Rack request has none until it ends, unless the program names it.
    name,
    id,
    status,
    /// The class of what the request raised.
    exception,
    /// Seconds in a queue before the start.
    queued,
    /// Nil if nothing counts queries.
    queries,
    /// The id of the distributed trace that the request is a part of.
    trace_id,
    /// The thread that started the request, until the request ends.
    thread,
    /// The record of the request that this one runs inside.
    parent,
    /// The start in nanoseconds, if the process was listening then.
    began,
    /// The Rack environment. This and the rest are only for a Rack request.
    env,
    verb,
    /// Raw, like `path`, so it must be masked before it is shown.
    script_name,
    path,
    /// The route's label, once anything has needed it.
    route,
    /// Whether a framework's router is expected to find a pattern.
    awaits_pattern,
    /// The controller and its method.
    action,
    /// One of a bounded set of words, and never the client's own text.
    format,
    /// How many requests waited for one of the server's threads as this request began.
    backlog,
    /// This request's part of the nanoseconds in which the server had no free thread.
    all_busy,
}

/// Makes the Struct's class. `own_members` are the Symbols of those that only Ruby code uses.
pub fn define_struct(ruby: &Ruby, own_members: &[Value]) -> Result<RClass, Error> {
    let shared = MEMBERS.iter().map(|name| ruby.sym_new(*name).as_value());
    let members = Vec::from_iter(shared.chain(own_members.iter().copied()));
    let base: RClass = ruby.class_object().const_get("Struct")?;
    let class: RClass = base.funcall("new", members.as_slice())?;
    ruby.gc_register_mark_object(class);
    CLASS.get_or_init(|| class.as_raw());
    Ok(class)
}

impl RequestRecord {
    /// None for any other object.
    ///
    /// # Safety
    ///
    /// `object` must be alive, and stay in place while the result is used.
    pub unsafe fn of(object: VALUE) -> Option<Self> {
        // SAFETY: the object is alive, and the test only compares its ancestors with a class.
        let is_record = unsafe {
            rb_sys::RB_TYPE_P(object, rb_sys::ruby_value_type::RUBY_T_STRUCT)
                && rb_sys::TEST(rb_sys::rb_obj_is_kind_of(object, *CLASS.get()?))
        };
        is_record.then_some(Self(object))
    }

    fn member(self, index: Index) -> VALUE {
        // SAFETY: the record is alive, and its class has every member, so the call can't raise.
        unsafe { rb_sys::rb_struct_aref(self.0, rb_sys::LONG2FIX(index as _)) }
    }
}
