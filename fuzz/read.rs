//! Any bytes are refused in one line, or become a profile that every report and format can take.
#![no_main]

#[path = "../tests/support/exercise.rs"]
mod exercise;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| exercise::read_and_use(bytes));
