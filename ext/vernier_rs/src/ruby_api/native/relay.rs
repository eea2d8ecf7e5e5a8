//! Signals, for `vernier-rs run`.

use magnus::{Error, Object, RModule, Ruby, function};
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use vernier_rs_core::os::relay;

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("take_signals", function!(relay::take, 0))?;
    native.define_singleton_method("witness_signals", function!(witness_signals, 1))?;
    native.define_singleton_method("start_relay", function!(start_relay, 3))?;
    native.define_singleton_method("finish_relay", function!(relay::finish, 0))?;
    native.define_singleton_method("stop_with", function!(relay::stop_with, 1))?;
    native.define_singleton_method("die_of", function!(relay::die_of, 1))
}

fn witness_signals(ruby: &Ruby, socket: RawFd) -> Result<(), Error> {
    with_socket(ruby, socket, relay::serve_as_witness)
}

fn start_relay(ruby: &Ruby, command: i32, witness: i32, socket: RawFd) -> Result<(), Error> {
    with_socket(ruby, socket, |it| relay::start(command, witness, it))
}

fn with_socket(
    ruby: &Ruby,
    socket: RawFd,
    work: impl FnOnce(BorrowedFd) -> io::Result<()>,
) -> Result<(), Error> {
    // SAFETY: the descriptor is that of an open IO, which the caller keeps open.
    work(unsafe { BorrowedFd::borrow_raw(socket) }).map_err(|error| {
        let message = format!("can't pass signals on: {error}");
        Error::new(ruby.exception_io_error(), message)
    })
}
