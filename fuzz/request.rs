//! Any bytes are refused with a cause, or are a request that means the same when written again.
#![no_main]

#[path = "../tests/support/requests.rs"]
mod requests;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| requests::parse_and_check(bytes));
