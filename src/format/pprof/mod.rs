//! pprof: a protocol buffer of stacks, each with a value for every sample type. It has no times.

mod columns;
mod decode;
mod instance;
mod labels;
mod messages;
pub mod pyroscope;
mod read;
mod wait_labels;
mod write;

pub use read::read;
pub use write::write;
