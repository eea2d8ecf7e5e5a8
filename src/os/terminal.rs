//! The streams on which the profiler talks to its user.

use super::signal::without_write_signals;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use std::io;
use std::os::fd::{BorrowedFd, RawFd};

/// How long a stream may take no bytes before the rest of a message is dropped.
const STALL_TIMEOUT_MS: u16 = 200;

/// A pipe that polls as writable takes this much without blocking, on any POSIX system.
const CHUNK: usize = 512;

const CLOSED: PollFlags = PollFlags::POLLHUP.union(PollFlags::POLLERR);

nix::ioctl_read_bad!(window_size, libc::TIOCGWINSZ, libc::winsize);

/// How many columns the terminal on this descriptor has, if it is one and knows.
pub fn width(descriptor: RawFd) -> Option<u16> {
    let mut size = libc::winsize {
        ws_row: 0,
        ws_col: 0,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    // SAFETY: this request writes one `winsize`, or fails.
    unsafe { window_size(descriptor, &raw mut size) }.ok()?;
    (size.ws_col > 0).then_some(size.ws_col)
}

/// Writes a message, and gives up on a stream that is full. `O_NONBLOCK` won't do for that, since
/// other processes share the flag.
pub fn write_unless_stalled(stream: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    without_write_signals(|| {
        while !bytes.is_empty() {
            let mut streams = [PollFd::new(stream, PollFlags::POLLOUT)];
            let written = poll(&mut streams, STALL_TIMEOUT_MS).and_then(|ready| match ready {
                0 => Err(Errno::ETIMEDOUT),
                // On macOS the write's signal would go to another thread, which doesn't block it.
                _ if streams[0].revents().is_some_and(|it| it.intersects(CLOSED)) => {
                    Err(Errno::EPIPE)
                }
                _ => nix::unistd::write(stream, &bytes[..bytes.len().min(CHUNK)]),
            });
            match written {
                Ok(count) => bytes = &bytes[count..],
                Err(Errno::EINTR) => {}
                Err(cause) => return Err(cause.into()),
            }
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::io::{ErrorKind, Read};
    use std::os::fd::AsFd;

    #[test]
    fn a_full_pipe_gets_what_fits_and_a_closed_one_is_an_error() {
        let (mut reader, writer) = io::pipe().unwrap();
        let write = |bytes: &[u8]| {
            write_unless_stalled(writer.as_fd(), bytes).map_err(|cause| cause.kind())
        };
        assert_eq!(write(&vec![7; 8 << 20]), Err(ErrorKind::TimedOut));
        let mut start = [0; 3 * CHUNK];
        reader.read_exact(&mut start).unwrap();
        assert_eq!(start, [7; 3 * CHUNK]);
        drop(reader);
        assert_eq!(write(b"more"), Err(ErrorKind::BrokenPipe));
    }
}
