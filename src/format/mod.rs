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
mod reading;
mod speedscope;
mod stackprof;
mod unread;
mod writing;

pub use firefox::layout::FORMAT_VERSION;
pub use input::{json_in, may_have_request, outline, read, read_sample_type};
pub use outline::Outline;
pub use pprof::pyroscope;
pub use reading::ReadError;
pub use stackprof::data as stackprof_data;

use crate::profile::{Annotations, Profile};
use firefox::layout::Layout;
use serde::Deserialize;
use std::io::{self, BufWriter, Write};

const BUFFER_SIZE: usize = 64 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Firefox,
    /// The same with tables that all threads share, for files that pile up.
    #[serde(rename = "firefox_shared")]
    FirefoxShared,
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
            Format::Firefox => firefox::write(profile, annotations, Layout::PerThread, &mut out),
            Format::FirefoxShared => firefox::write(profile, annotations, Layout::Shared, &mut out),
            Format::Cpuprofile => cpuprofile::write(profile, &mut out),
            Format::Markdown => {
                markdown::write(profile, annotations, markdown::Limits::default(), &mut out)
            }
            Format::Pprof => pprof::write(profile, annotations, &mut out),
            Format::Collapsed => collapsed::write(profile, &mut out),
            Format::Html => html::Page::default().write(profile, annotations, &mut out),
        }?;
        out.into_inner()
            .map(drop)
            .map_err(|error| error.into_error())
    };
    if !gzip {
        return buffered(&mut out);
    }
    let level = match format {
        Format::FirefoxShared => writing::SMALL,
        _ => writing::QUICK,
    };
    let mut encoder = writing::gzip_encoder(out, level);
    buffered(&mut encoder)?;
    encoder.try_finish()
}
