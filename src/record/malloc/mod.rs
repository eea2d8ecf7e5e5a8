//! Samples what C code takes from `malloc` and `mmap`.
//!
//! A hook asks the [`ByteStream`] whether its block is sampled. If so, it enters the block in the
//! [`SampledBlocks`] or [`SampledMappings`], and queues a [`Sampled`] event. A hook on a free takes
//! the block out again. Each collector's [`BlockLog`] keeps the events, and asks those tables which
//! blocks are still live.

mod block_log;
mod byte_stream;
mod live;
mod sampled;

pub use block_log::{BlockLog, Blocks};
pub use byte_stream::ByteStream;
pub use live::{SampledBlocks, SampledMappings};
pub use sampled::Sampled;
