//! Installs a signal handler for a test.

use libc::{c_int, c_void, siginfo_t};
use std::{mem, ptr};

pub fn handle(
    signal: c_int,
    flags: c_int,
    handler: extern "C" fn(c_int, *mut siginfo_t, *mut c_void),
) {
    // SAFETY: all zeros is a valid action, and the handler fits the flags.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        (action.sa_sigaction, action.sa_flags) = (handler as usize, libc::SA_SIGINFO | flags);
        libc::sigaction(signal, &action, ptr::null_mut());
    }
}
