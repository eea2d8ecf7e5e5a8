//! What becomes of a profile's periods: they are joined, written to a series of files, or pushed.

use super::{Profile, files, without_gvl};
use crate::ruby_api::{datum, rescuing_panics};
use crate::vm::nogvl;
use magnus::{
    Error, Module, Object, RArray, RClass, RString, Ruby, TryConvert, Value, function, method,
};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use vernier_rs_core::format::{self, Format, pyroscope};
use vernier_rs_core::profile::{self as core, LabelSet};
use vernier_rs_core::{Nanos, publish};

pub fn define(class: RClass) -> Result<(), Error> {
    class.define_singleton_method("join", function!(join, 3))?;
    class.define_method("publish", method!(publish, 5))?;
    class.define_method("pyroscope_requests", method!(pyroscope_requests, 1))
}

/// What one collector's periods, oldest first, have between two times. The last has all the counters.
fn join(ruby: &Ruby, list: RArray, from: Nanos, until: Nanos) -> Result<Profile, Error> {
    let (mut periods, mut used_safepoints, mut failure) = (Vec::new(), false, None);
    for period in list {
        let period = <&Profile>::try_convert(period)?;
        periods.push(period.get());
        used_safepoints |= period.used_safepoints;
        failure = failure.or(period.failure.clone());
    }
    let joined = without_gvl(ruby, || {
        let mut joined =
            core::merge_periods(&Vec::from_iter(periods.iter().map(|period| &**period)))?;
        let (counters, kept) = (
            &mut joined.meta.counters,
            periods.last().map_or(0, |last| last.meta.counters.len()),
        );
        counters.drain(..counters.len() - kept);
        joined.clip(from..until);
        Ok::<_, String>(joined)
    })?;
    Ok(Profile::recorded(ruby, joined, used_safepoints, failure))
}

/// Writes a file and then removes the expired one, if any. Returns the file's path.
fn publish(
    ruby: &Ruby,
    this: &Profile,
    (stem, extension, replaces): (RString, RString, bool),
    expired: Option<RString>,
    format: Value,
    notes: Value,
    gzip: bool,
) -> Result<RString, Error> {
    rescuing_panics(ruby, || {
        let path = |string| OsString::from_vec(files::copied(string));
        let (name, expired) = (
            publish::Name {
                stem: path(stem),
                extension: path(extension),
                replaces,
            },
            expired.map(path),
        );
        let (format, annotations): (Format, _) = (
            datum::parse(ruby, format)?,
            files::annotations(ruby, notes)?,
        );
        let profile = this.get();
        let written = nogvl::run(ruby, || {
            let path = publish::publish(&name, |file| {
                format::write(&profile, &annotations, format, gzip, file)
            })?;
            // Somebody may have moved it away already.
            let _ = expired
                .filter(|expired| *expired != *path)
                .map(std::fs::remove_file);
            Ok(path)
        })?;
        let path = written.or_else(|cause| Err(files::exception_for(ruby, &cause)?))?;
        Ok(ruby.str_from_slice(path.as_os_str().as_bytes()))
    })
}

fn pyroscope_requests(ruby: &Ruby, this: &Profile, tags: LabelSet) -> Result<RArray, Error> {
    let profile = this.get();
    let bodies = without_gvl(ruby, || pyroscope::requests(&profile, &tags))?;
    Ok(ruby.ary_from_iter(bodies.iter().map(|body| ruby.str_from_slice(body))))
}
