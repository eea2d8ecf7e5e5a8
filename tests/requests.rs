//! Properties of the listener's request parser.
#![cfg(not(loom))]

#[path = "support/requests.rs"]
mod requests;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use vernier_rs_core::remote::Request;

const VALID: &str = r#"{"version":1,"command":"record","recording":{"duration":2.5,
    "flush_interval":1,"with_dumps":true,"options":{"mode":"cpu","interval":500,
    "max_objects":9,"native":false,"hooks":["rails"]}}}"#;

const PIECES: &[&str] = &[
    "",
    "0",
    "-",
    "1e999",
    "null",
    "[[[[",
    "\"",
    "\\ud800",
    "\0",
    "}",
    ",",
    "\"out\":1,",
];

#[test]
fn the_request_that_the_others_come_from_is_valid() {
    assert!(Request::parse(VALID.as_bytes()).is_ok());
}

proptest! {
    #![proptest_config(Config {
        cases: 5_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn a_damaged_request_is_refused_or_still_makes_sense(
        changes in vec((any::<Index>(), 0..4usize, select(PIECES)), 1..4),
    ) {
        let mut bytes = VALID.as_bytes().to_vec();
        for (place, length, piece) in changes {
            let start = place.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + length), piece.bytes());
        }
        requests::parse_and_check(&bytes);
    }
}
