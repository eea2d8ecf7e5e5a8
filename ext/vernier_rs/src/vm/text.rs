//! Moves text between Ruby's strings, in any encoding, and readable UTF-8.

use super::error::out_of_memory;
use magnus::encoding::{Coderange, EncodingCapable};
use magnus::rb_sys::{AsRawValue, FromRawValue, protect};
use magnus::{Error, RString, Ruby, Value};
use std::fmt::Write;
use vernier_rs_core::memory::Grow;

/// A byte that isn't text, or is NUL, becomes an escape such as `\xFF`.
pub fn to_text(ruby: &Ruby, string: RString) -> Result<String, Error> {
    let string = if needs_converter(ruby, string) {
        transcode(ruby, string)?
    } else {
        string
    };
    let mut text = String::new();
    if text.try_reserve(string.len()).is_err() {
        return Err(out_of_memory(ruby));
    }
    // SAFETY: nothing calls Ruby while the bytes are borrowed.
    for chunk in unsafe { string.as_slice() }.utf8_chunks() {
        text.push_str(&chunk.valid().replace('\0', "\\x00"));
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02X}");
        }
    }
    Ok(text)
}

/// Like [`to_text`], where no Ruby code may run. Refuses a string whose converter may need loading.
pub fn to_text_unconverted(ruby: &Ruby, string: RString) -> Result<String, Error> {
    if needs_converter(ruby, string) {
        return Err(Error::new(
            ruby.exception_encoding_error(),
            "the text needs a converter",
        ));
    }
    to_text(ruby, string)
}

fn needs_converter(ruby: &Ruby, string: RString) -> bool {
    let needs_none = [
        ruby.utf8_encindex(),
        ruby.usascii_encindex(),
        ruby.ascii8bit_encindex(),
    ];
    !needs_none.contains(&string.enc_get()) && string.enc_coderange_scan() != Coderange::SevenBit
}

/// A copy of a string's bytes, which another thread may change once the GVL is released.
pub fn to_bytes(string: RString) -> Vec<u8> {
    let mut bytes = Vec::new();
    bytes.make_room(string.len());
    // SAFETY: nothing calls Ruby while the bytes are borrowed.
    bytes.extend_from_slice(unsafe { string.as_slice() });
    bytes
}

/// A string that may be large. Unlike magnus's, a `NoMemoryError` comes back as an error.
pub fn large_string(ruby: &Ruby, bytes: &[u8], is_text: bool) -> Result<Value, Error> {
    let encoding = if is_text {
        ruby.utf8_encoding()
    } else {
        ruby.ascii8bit_encoding()
    };
    let string = protect(|| ruby.enc_str_new(bytes, encoding).as_raw())?;
    // SAFETY: the call returned a string.
    Ok(unsafe { Value::from_raw(string) })
}

/// The one frozen string with this text.
pub fn interned(_ruby: &Ruby, text: &str) -> Value {
    // SAFETY: the GVL is held, the bytes are valid for the call, and it returns an object.
    unsafe {
        Value::from_raw(rb_sys::rb_enc_interned_str(
            text.as_ptr().cast(),
            text.len() as _,
            rb_sys::rb_utf8_encoding(),
        ))
    }
}

/// The string in UTF-8, or as it is if Ruby has no converter or can't load one.
fn transcode(ruby: &Ruby, string: RString) -> Result<RString, Error> {
    use rb_sys::ruby_econv_flag_type::{RUBY_ECONV_INVALID_REPLACE, RUBY_ECONV_UNDEF_REPLACE};
    let flags = RUBY_ECONV_INVALID_REPLACE as i32 | RUBY_ECONV_UNDEF_REPLACE as i32;
    // SAFETY: the GVL is held, and the arguments are a string, an encoding and no options.
    let converted = protect(|| unsafe {
        let utf8 = rb_sys::rb_enc_from_encoding(rb_sys::rb_utf8_encoding());
        rb_sys::rb_str_encode(string.as_raw(), utf8, flags, rb_sys::Qnil.into())
    });
    let excusable = [
        ruby.exception_encoding_error(),
        ruby.exception_load_error(),
        ruby.exception_thread_error(),
    ];
    match converted {
        // SAFETY: the call returned an object.
        Ok(value) => Ok(RString::from_value(unsafe { Value::from_raw(value) }).unwrap_or(string)),
        Err(error) if excusable.iter().any(|&class| error.is_kind_of(class)) => Ok(string),
        Err(error) => Err(error),
    }
}
