//! The parts of the vernier_rs profiler that know nothing of Ruby.
//!
//! Data moves one way. The extension turns what happens in the VM into [`event::Event`]s and
//! queues them. A [`timeline::Timeline`] folds them into samples and markers, with their stacks in
//! a [`stack_table::StackTable`]. At the end it becomes a [`profile::Profile`], the one model that
//! every [`analysis`], [`report`] and [`format`] reads, and that a file is read back into.

#[cfg(not(target_pointer_width = "64"))]
compile_error!("vernier_rs needs a 64-bit platform");

pub mod analysis;
pub mod event;
pub mod format;
pub mod live_heap;
pub mod live_labels;
pub mod native;
pub mod os;
pub mod panic;
pub mod profile;
pub mod publish;
pub mod report;
pub mod rows;
pub mod rss_log;
pub mod sampling;
pub mod stack_table;
pub mod timeline;

/// A duration, or a reading of the monotonic clock, in nanoseconds.
pub type Nanos = u64;

pub const MILLISECOND: Nanos = 1_000_000;
