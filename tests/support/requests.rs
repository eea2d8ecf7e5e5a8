//! What must hold for any request to a listener. The property test and the fuzzer share it.

use vernier_rs_core::remote::{PROTOCOL_VERSION, Request};

pub fn parse_and_check(bytes: &[u8]) {
    match Request::parse(bytes) {
        Ok(request) => {
            assert!(bytes.len() <= Request::LIMIT && request.version == PROTOCOL_VERSION);
            let again = serde_json::to_vec(&request).unwrap();
            assert_eq!(serde_json::from_slice::<Request>(&again).unwrap(), request);
        }
        Err(cause) => assert!((8..8 * Request::LIMIT).contains(&cause.len()), "{cause}"),
    }
}
