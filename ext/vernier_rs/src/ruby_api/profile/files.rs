//! Reads and writes a profile in any format.

use super::{Profile, without_gvl};
use crate::ruby_api::{datum, rescuing_panics};
use crate::vm::nogvl;
use magnus::{Class, Error, Module, Object, RClass, RString, Ruby, Value, function, method};
use std::fs::File;
use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use vernier_rs_core::format::{self, Format, markdown};
use vernier_rs_core::profile::Annotations;

pub fn define(class: RClass) -> Result<(), Error> {
    class.define_singleton_method("read", function!(read, 2))?;
    class.define_singleton_method("unpack_json", function!(unpack_json, 2))?;
    class.define_method("render", method!(render, 3))?;
    class.define_method("markdown", method!(render_markdown, 3))?;
    class.define_method("write", method!(write, 4))
}

/// From a Hash of `metadata` and `options`.
pub fn annotations(ruby: &Ruby, hash: Value) -> Result<Annotations, Error> {
    let hash = datum::from_ruby(ruby, hash)?;
    let field = |key| hash.get(key).cloned().unwrap_or_default();
    Ok(Annotations {
        metadata: field("metadata"),
        options: field("options"),
    })
}

/// Another thread may change the string once the GVL is let go.
pub fn copied(string: RString) -> Vec<u8> {
    // SAFETY: nothing calls Ruby while the bytes are borrowed.
    unsafe { string.as_slice() }.to_vec()
}

/// The profile, its metadata and its options.
fn read(ruby: &Ruby, bytes: RString, limit: u64) -> Result<(Profile, Value, Value), Error> {
    let bytes = copied(bytes);
    let (profile, annotations) = without_gvl(ruby, || format::read(&bytes, limit))?;
    Ok((
        profile.into(),
        datum::to_ruby(ruby, &annotations.metadata)?,
        datum::to_ruby(ruby, &annotations.options)?,
    ))
}

/// A file's text, if it is JSON.
fn unpack_json(ruby: &Ruby, bytes: RString, limit: u64) -> Result<Option<String>, Error> {
    let bytes = copied(bytes);
    without_gvl(ruby, || format::json_in(&bytes, limit))
}

fn render(
    ruby: &Ruby,
    this: &Profile,
    format: Value,
    annotations: Value,
    gzip: bool,
) -> Result<RString, Error> {
    let mut bytes = Vec::new();
    stream(ruby, this, format, annotations, gzip, &mut bytes)?;
    Ok(ruby.enc_str_new(
        bytes,
        if gzip {
            ruby.ascii8bit_encoding()
        } else {
            ruby.utf8_encoding()
        },
    ))
}

fn render_markdown(
    ruby: &Ruby,
    this: &Profile,
    notes: Value,
    top: usize,
    lines_per_file: usize,
) -> Result<RString, Error> {
    let (mut text, profile, annotations) = (Vec::new(), this.get(), annotations(ruby, notes)?);
    without_gvl(ruby, || {
        markdown::write(
            &profile,
            &annotations,
            markdown::Limits {
                top,
                lines_per_file,
            },
            &mut text,
        )
    })?;
    Ok(ruby.enc_str_new(text, ruby.utf8_encoding()))
}

fn write(
    ruby: &Ruby,
    this: &Profile,
    descriptor: RawFd,
    format: Value,
    annotations: Value,
    gzip: bool,
) -> Result<(), Error> {
    // SAFETY: the caller opened this file, shares it with nobody, and closes it afterwards.
    let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
    stream(ruby, this, format, annotations, gzip, &*file)
}

fn stream(
    ruby: &Ruby,
    this: &Profile,
    format: Value,
    notes: Value,
    gzip: bool,
    out: impl Write + Send,
) -> Result<(), Error> {
    rescuing_panics(ruby, || {
        let format: Format = datum::parse(ruby, format)?;
        let (profile, annotations) = (this.get(), annotations(ruby, notes)?);
        let written = nogvl::run(ruby, || {
            format::write(&profile, &annotations, format, gzip, out)
        })?;
        written.or_else(|cause| Err(exception_for(ruby, &cause)?))
    })
}

/// An error from the system becomes its `Errno` exception.
pub fn exception_for(ruby: &Ruby, cause: &io::Error) -> Result<Error, Error> {
    Ok(match cause.raw_os_error() {
        Some(number) => ruby
            .exception_system_call_error()
            .new_instance((number,))?
            .into(),
        None => Error::new(ruby.exception_io_error(), cause.to_string()),
    })
}
