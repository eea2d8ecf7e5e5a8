//! Chrome DevTools' `.cpuprofile`.

mod read;
mod write;

pub use read::read;
pub use write::write;
