//! The one sampler of the process, which serves every running collector.
//!
//! Each Ruby thread has a `ThreadState`. The [`collector_thread`] signals the threads that hold a
//! GVL, or their [`cpu_timers`] do, and the [`handler`] walks their stacks. A thread that sleeps
//! with the GVL is read by the [`sleep_sampler`] instead. A thread that waits, or collects garbage,
//! is left alone and walks its own stack afterwards, in the [`gvl_hook`] or the [`gc_hook`]. All of
//! them put [`events`] in the ring, which the [`registry`] empties into each [`session`]. A sample
//! also has its thread's [`lock_state`], and a scheduler's [`fibers`] report their own waits.
//!
//! No file imports from a later group.

// State, and the ways to read and record it.
mod call_chain;
mod cpu_timers;
mod events;
mod fiber_waits;
mod fibers;
mod job_trigger;
mod labels;
mod lock_state;
mod parking;
mod registry;
pub mod requests;
mod session;
mod stack_sampler;
mod state;
mod suspensions;
mod threads;
mod traces;
mod unwinding;
mod wait_sites;

// Hooks: what the VM, the kernel or the collector thread calls.
mod adoption;
mod allocation_hook;
mod collector_thread;
mod deadlock_hook;
mod gc_hook;
mod gvl_hook;
mod handler;
mod marking;
mod raise_hook;
mod sleep_sampler;
mod thread_hook;

// Control: what turns the hooks on and off.
mod control;
pub mod deadlock;
mod finish;
mod fork;
mod job;
mod reconfigure;
mod signal_driver;

pub use adoption::{adopt_all, adopt_fiber, take_unknown_fibers};
pub use control::{abandon, disown_start, note_exit, shut_down, start, stop};
pub use finish::finish;
pub use fork::ForkGuard;
pub use labels::set_labels;
pub use marking::{mark, pins};
pub use session::{SessionId, Settings, ThreadFilter};
pub use signal_driver::without_signals;
pub use state::is_active;
pub use threads::{add_times, include_thread, with_thread_filter};
pub use traces::set_span;
pub use unwinding::LOADER;
