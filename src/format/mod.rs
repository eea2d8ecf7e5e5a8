//! Writes and reads profiles: one module a format.

mod collapsed;
mod cpuprofile;
mod firefox;
pub mod html;
mod import;
mod input;
mod json;
mod list;
pub mod markdown;
mod outline;
mod pprof;
mod speedscope;
mod stackprof;

pub use firefox::FORMAT_VERSION;
pub use input::{ReadError, json_in, may_have_request, outline, read, read_sample_type};
pub use outline::Outline;
pub use pprof::pyroscope;
pub use stackprof::data as stackprof_data;

use crate::memory;
use crate::profile::{Annotations, Profile, Thread};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Deserialize;
use std::io::{self, BufWriter, Write};

const BUFFER_SIZE: usize = 64 * 1024;

/// About how many times its own size it takes to escape a text, through a few growing copies.
const ESCAPING_GROWTH: usize = 6;

/// More than zlib's state takes. It panics if it can't allocate that.
const ZLIB_MEMORY: usize = 2 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Firefox,
    Cpuprofile,
    Markdown,
    Pprof,
    Collapsed,
    Html,
}

/// Streams the profile into `out`, through gzip if asked.
pub fn write(
    profile: &Profile,
    annotations: &Annotations,
    format: Format,
    gzip: bool,
    mut out: impl Write,
) -> io::Result<()> {
    let buffered = |sink: &mut dyn Write| {
        let mut out = BufWriter::with_capacity(BUFFER_SIZE, sink);
        match format {
            Format::Firefox => firefox::write(profile, annotations, &mut out),
            Format::Cpuprofile => cpuprofile::write(profile, &mut out),
            Format::Markdown => {
                markdown::write(profile, annotations, markdown::Limits::default(), &mut out)
            }
            Format::Pprof => pprof::write(profile, annotations, &mut out),
            Format::Collapsed => collapsed::write(profile, &mut out),
            Format::Html => html::write(profile, annotations, &mut out),
        }?;
        out.into_inner()
            .map(drop)
            .map_err(|error| error.into_error())
    };
    if !gzip {
        return buffered(&mut out);
    }
    let mut encoder = gzip_encoder(out);
    buffered(&mut encoder)?;
    encoder.try_finish()
}

fn gzip_encoder<W: Write>(out: W) -> GzEncoder<W> {
    memory::require(ZLIB_MEMORY);
    GzEncoder::new(out, Compression::new(2))
}

/// For a format without threads: the frame to put a thread's stacks under, if there are several.
fn thread_heading(profile: &Profile, thread: &Thread) -> Option<String> {
    (profile.threads.len() > 1).then(|| format!("(thread {})", thread.identity.name))
}
