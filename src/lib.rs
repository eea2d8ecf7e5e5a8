//! The parts of the vernier_rs profiler that know nothing of Ruby.
//!
//! Data moves one way. The extension turns what happens in the VM into events, which [`record`]
//! queues and folds into samples and markers, with their stacks in a [`stack_table`]. The result is
//! a [`profile::Profile`], the one model that every [`analysis`], [`report`] and [`format`] reads,
//! and that a file is read back into.

#[cfg(not(target_pointer_width = "64"))]
compile_error!("vernier_rs needs a 64-bit platform");

pub mod analysis;
pub mod atomic_file;
pub mod format;
pub mod heap_graph;
pub mod live;
pub mod memory;
pub mod native;
pub mod os;
pub mod panic;
pub mod profile;
pub mod query;
pub mod record;
pub mod remote;
pub mod report;
pub mod retention;
pub mod rows;
mod sort;
pub mod stack_table;

/// A duration, or a reading of the monotonic clock, in nanoseconds.
pub type Nanos = u64;

pub const MILLISECOND: Nanos = 1_000_000;
pub const SECOND: Nanos = 1000 * MILLISECOND;
