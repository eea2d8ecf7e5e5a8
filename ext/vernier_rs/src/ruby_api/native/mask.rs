//! Masks paths and cache keys, for the middleware and the Rails hook.

use magnus::{Error, Object, RModule, RString, function};
use vernier_rs_core::record::mask;

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("mask_path", function!(|text| apply(mask::path, text), 1))?;
    native.define_singleton_method("mask_key", function!(|text| apply(mask::key, text), 1))
}

fn apply(mask: fn(&[u8]) -> String, text: RString) -> String {
    // SAFETY: no Ruby code runs while the bytes are borrowed.
    mask(unsafe { text.as_slice() })
}
