//! The layouts of a thread, a fiber and its execution context (`vm_core.h`, `cont.c`).
//!
//! The VM may be writing these at any time, so fields are read through raw pointers.

use crate::vm::VALUE;
use libc::pthread_mutex_t;
use std::ffi::c_void;

/// The start of `struct rb_thread_struct`, which is `rb_thread_t`.
///
/// Later fields move between builds, so the self-test finds their offsets. They are a
/// [`ThreadControl`]; `locking_mutex` and `keeping_mutexes`; and `scheduler`, with `name` two words
/// after it.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct ThreadStruct {
    pub _lt_node: [VALUE; 2],
    pub self_: VALUE,
    pub ractor: usize,
    pub vm: *const c_void,
    pub nt: *const u32,
    pub ec: *const ExecutionContext,
    pub _sched_node_ubf: [VALUE; 2],
    /// `sched.node.readyq.next`, which points to itself or is null while the thread isn't queued.
    pub readyq: usize,
}

/// The part of `rb_thread_t` that begins with `status`.
#[repr(C)]
pub struct ThreadControl {
    /// The low two bits are `status`.
    pub bit_fields: u64,
    pub blocking_region_buffer: usize,
    pub thgroup: VALUE,
    _value: VALUE,
    pub pending_interrupt_queue: VALUE,
    _pending_interrupt_mask_stack: VALUE,
    pub interrupt_lock: pthread_mutex_t,
    pub unblock_func: Option<unsafe extern "C" fn(*mut c_void)>,
    pub unblock_arg: *mut c_void,
}

/// The start of `rb_execution_context_t`. Control frames grow down from the end of `vm_stack`.
#[repr(C)]
pub struct ExecutionContext {
    pub vm_stack: usize,
    pub vm_stack_size: usize,
    pub cfp: *const VALUE,
    pub _tag: VALUE,
    pub interrupt_flag: u32,
    pub interrupt_mask: u32,
    pub fiber_ptr: *const RbFiber,
    pub thread_ptr: *const ThreadStruct,
    #[cfg(ruby_gte_4_0)]
    pub serial: u64,
    #[cfg(ruby_gte_4_0)]
    pub _ractor_id: u64,
    pub _local_storage: [VALUE; 3],
    pub storage: VALUE,
    #[cfg(ruby_lt_3_4)]
    pub _root_lep_to_ensure_list: [VALUE; 3],
    #[cfg(ruby_lt_3_4)]
    pub trace_arg: *mut TraceArg,
}

/// The start of `rb_fiber_t`.
#[repr(C)]
pub struct RbFiber {
    _type_argc_and_kw_splat: [i32; 3],
    /// Zero in a root fiber, until something asks for the `Fiber`.
    pub self_: VALUE,
}

/// The start of `rb_trace_arg_t`.
#[repr(C)]
pub struct TraceArg {
    pub event: rb_sys::rb_event_flag_t,
    pub ec: *const ExecutionContext,
}
