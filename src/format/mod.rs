//! Writes profiles: one module a format.

pub mod firefox;
pub mod summary;

use flate2::Compression;
use flate2::write::GzEncoder;
use std::io::{self, BufWriter, Write};

const BUFFER_SIZE: usize = 64 * 1024;

/// Gives `write` a buffer that empties into `out`, through gzip if asked.
pub fn stream(
    mut out: impl Write,
    gzip: bool,
    write: impl FnOnce(&mut BufWriter<&mut dyn Write>) -> io::Result<()>,
) -> io::Result<()> {
    let buffered = |sink: &mut dyn Write| {
        let mut buffer = BufWriter::with_capacity(BUFFER_SIZE, sink);
        write(&mut buffer)?;
        buffer.into_inner().map(drop).map_err(|error| error.into_error())
    };
    if !gzip {
        return buffered(&mut out);
    }
    let mut encoder = GzEncoder::new(out, Compression::new(2));
    buffered(&mut encoder)?;
    encoder.try_finish()
}
