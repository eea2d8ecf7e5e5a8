//! Hashes of the ids of a file's requests, traces and spans, which let its header rule a request out.
//!
//! The index is Base64 of the first three bytes of each id's CRC-32, little-endian. An id is hashed
//! as reports shorten it, so that both forms find it. A trace's or a span's has no leading zeros.

use crate::analysis::requests::short_id;
use crate::memory;
use crate::profile::{Profile, parse_trace_or_span_id};
use base64::prelude::{BASE64_STANDARD, Engine};

pub fn of(profile: &Profile) -> String {
    let requests = profile.threads.iter().flat_map(|thread| &thread.requests);
    let ids = requests.clone().filter_map(|request| request.id.as_deref());
    let traces = requests.filter_map(|it| parse_trace_or_span_id(it.trace_id.as_deref()?));
    let parts = profile.threads.iter().flat_map(|thread| &thread.traced);
    let numbers = traces.chain(parts.flat_map(|it| [it.ids.trace, it.ids.span.into()]));
    let mut hashes = memory::collect(ids.map(hash).chain(numbers.map(hash_number)));
    hashes.sort_unstable();
    hashes.dedup();
    memory::require(4 * size_of_val(&*hashes));
    BASE64_STANDARD.encode(hashes.as_flattened())
}

/// A damaged index rules nothing out.
pub fn rules_out(index: &str, id: &str) -> bool {
    let bytes = BASE64_STANDARD.decode(index);
    let wanted = [Some(hash(id)), parse_trace_or_span_id(id).map(hash_number)];
    bytes.is_ok_and(|bytes| !(bytes.as_chunks().0.iter()).any(|&it| wanted.contains(&Some(it))))
}

fn hash_number(number: u128) -> [u8; 3] {
    hash(&format!("{number:x}"))
}

fn hash(id: &str) -> [u8; 3] {
    let mut crc = flate2::Crc::new();
    crc.update(short_id(id).as_bytes());
    let [first, second, third, _] = crc.sum().to_le_bytes();
    [first, second, third]
}
