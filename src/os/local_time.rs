//! The time of day, in the process's own zone.

use crate::{MILLISECOND, Nanos};
use std::ffi::CStr;

/// `unix` is counted from the epoch, and `pattern` is for `strftime`.
pub fn format(unix: Nanos, pattern: &CStr) -> String {
    let (seconds, mut text) = ((unix / 1_000_000_000) as _, [0u8; 64]);
    // SAFETY: all zeros are a valid `tm`, and the second call writes no more than the buffer holds.
    let length = unsafe {
        let mut parts = std::mem::zeroed();
        libc::localtime_r(&seconds, &mut parts);
        libc::strftime(
            text.as_mut_ptr().cast(),
            text.len(),
            pattern.as_ptr(),
            &parts,
        )
    };
    String::from_utf8_lossy(&text[..length]).into()
}

/// As `10:42:10.250`.
pub fn clock(unix: Nanos) -> String {
    format!("{}.{:03}", format(unix, c"%T"), unix / MILLISECOND % 1000)
}

/// The seconds by which the zone is ahead of UTC at that time.
pub fn offset(unix: Nanos) -> i64 {
    let hours_and_minutes: i64 = format(unix, c"%z").parse().unwrap_or(0);
    hours_and_minutes / 100 * 3600 + hours_and_minutes % 100 * 60
}
