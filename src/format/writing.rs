//! What several writers share.

use crate::memory;
use crate::profile::{Profile, Thread};
use flate2::Compression;
use flate2::write::GzEncoder;
use std::io::Write;

/// About how many times its own size it takes to escape a text, through a few growing copies.
pub const ESCAPING_GROWTH: usize = 6;

/// More than zlib's state takes. It panics if it can't allocate that.
pub const ZLIB_MEMORY: usize = 2 << 20;

pub const QUICK: Compression = Compression::new(2);
pub const SMALL: Compression = Compression::new(6);

pub fn gzip_encoder<W: Write>(out: W, level: Compression) -> GzEncoder<W> {
    memory::require(ZLIB_MEMORY);
    GzEncoder::new(out, level)
}

/// For a format without threads: the frame to put a thread's stacks under, if there are several.
pub fn thread_heading(profile: &Profile, thread: &Thread) -> Option<String> {
    (profile.threads.len() > 1).then(|| format!("(thread {})", thread.identity.name))
}
