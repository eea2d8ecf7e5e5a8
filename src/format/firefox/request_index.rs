//! Hashes of a file's request ids, which let its header rule a request out.
//!
//! The index is Base64 of the first three bytes of each id's CRC-32, little-endian. An id is hashed
//! as reports shorten it, so that both forms find it.

use crate::analysis::requests::short_id;
use crate::memory;
use crate::profile::Profile;
use base64::prelude::{BASE64_STANDARD, Engine};

pub fn of(profile: &Profile) -> String {
    let requests = profile.threads.iter().flat_map(|thread| &thread.requests);
    let ids = requests.filter_map(|request| request.id.as_deref());
    let mut hashes = memory::collect(ids.map(hash));
    hashes.sort_unstable();
    hashes.dedup();
    memory::require(4 * size_of_val(&*hashes));
    BASE64_STANDARD.encode(hashes.as_flattened())
}

/// A damaged index rules nothing out.
pub fn rules_out(index: &str, id: &str) -> bool {
    let bytes = BASE64_STANDARD.decode(index);
    bytes.is_ok_and(|bytes| !bytes.as_chunks().0.contains(&hash(id)))
}

fn hash(id: &str) -> [u8; 3] {
    let mut crc = flate2::Crc::new();
    crc.update(short_id(id).as_bytes());
    let [first, second, third, _] = crc.sum().to_le_bytes();
    [first, second, third]
}
