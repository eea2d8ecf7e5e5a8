//! Reads and writes a result in any format.

use super::{RubyResult, annotations, create};
use crate::ruby_api::{datum, without_gvl};
use crate::vm::text::{large_string, to_bytes};
use crate::vm::{contain, io_error, nogvl};
use magnus::typed_data::Obj;
use magnus::{
    Error, Module, Object, RArray, RClass, RModule, RString, Ruby, Value, function, method,
};
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::LazyLock;
use vernier_rs_core::atomic_file::{self, Target};
use vernier_rs_core::format::pyroscope::Instance;
use vernier_rs_core::format::{self, Format, markdown, pyroscope};
use vernier_rs_core::memory::Buffer;
use vernier_rs_core::profile::LabelSet;
use vernier_rs_core::retention::{Bound, Pattern};

/// The fields of a [`Target`].
type TargetFields = (RString, RString, bool, bool, bool);

/// The fields of a [`Bound`], with each pattern's stem and extension, and then a file that has
/// expired whatever the bound.
type PruningFields = (RArray, u64, bool, Option<RString>);

/// Made as the extension loads, so that all later forks share it.
static INSTANCE: LazyLock<io::Result<Instance>> = LazyLock::new(Instance::new);

pub fn define(class: RClass, native: RModule) -> Result<(), Error> {
    LazyLock::force(&INSTANCE);
    class.define_private_method("markdown", method!(render_markdown, 2))?;
    native.define_singleton_method("parse", function!(parse, 3))?;
    native.define_singleton_method("unpack_json", function!(unpack_json, 2))?;
    native.define_singleton_method("stackprof_data", function!(stackprof_data, 1))?;
    native.define_singleton_method("render", function!(render, 3))?;
    native.define_singleton_method("write_result", function!(write_result, 5))?;
    native.define_singleton_method("write_text", function!(write_text, 2))?;
    native.define_singleton_method("process_of", function!(process_of, 1))?;
    native.define_singleton_method("pyroscope_instance", function!(pyroscope_instance, 0))?;
    native.define_singleton_method("pyroscope_requests", function!(pyroscope_requests, 2))
}

fn parse(
    ruby: &Ruby,
    bytes: RString,
    limit: u64,
    sample_type: Option<String>,
) -> Result<Value, Error> {
    let bytes = contain(ruby, || Ok(to_bytes(bytes)))?;
    let (profile, annotations) = without_gvl(ruby, move || {
        format::read_sample_type(&bytes, limit, sample_type.as_deref())
    })?;
    let fields = [&annotations.metadata, &annotations.options];
    let arguments =
        ruby.ary_try_from_iter(fields.iter().map(|field| datum::to_ruby(ruby, field)))?;
    create(ruby, profile.into(), arguments)
}

/// A file's text, if it is in the Firefox Profiler's format.
fn unpack_json(ruby: &Ruby, bytes: RString, limit: u64) -> Result<Option<Value>, Error> {
    let bytes = contain(ruby, || Ok(to_bytes(bytes)))?;
    let text = without_gvl(ruby, move || format::json_in(&bytes, limit))?;
    text.map(|text| large_string(ruby, text.as_bytes(), true))
        .transpose()
}

fn stackprof_data(ruby: &Ruby, bytes: RString) -> Result<Value, Error> {
    let bytes = contain(ruby, || Ok(to_bytes(bytes)))?;
    datum::to_ruby(
        ruby,
        &without_gvl(ruby, move || format::stackprof_data(&bytes))?,
    )
}

/// Runs `work` while other threads go on. Its error becomes an `Errno` exception.
fn io_without_gvl<T: Send>(
    ruby: &Ruby,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> Result<T, Error> {
    contain(ruby, || nogvl::run(ruby, work))?.map_err(|cause| io_error(ruby, &cause))
}

fn render(ruby: &Ruby, result: Obj<RubyResult>, format: Value, gzip: bool) -> Result<Value, Error> {
    let format: Format = datum::parse(ruby, format)?;
    let (annotations, profile, mut out) = (
        annotations(ruby, result)?,
        result.profile(),
        Buffer::default(),
    );
    io_without_gvl(ruby, || {
        format::write(&profile, &annotations, format, gzip, &mut out)
    })?;
    large_string(ruby, &out.0, !gzip)
}

fn render_markdown(
    ruby: &Ruby,
    result: Obj<RubyResult>,
    top: usize,
    lines_per_file: usize,
) -> Result<Value, Error> {
    let (annotations, profile, mut out) = (
        annotations(ruby, result)?,
        result.profile(),
        Buffer::default(),
    );
    let limits = markdown::Limits {
        top,
        lines_per_file,
    };
    io_without_gvl(ruby, || {
        markdown::write(&profile, &annotations, limits, &mut out)
    })?;
    large_string(ruby, &out.0, true)
}

pub fn to_path(ruby: &Ruby, string: RString) -> Result<OsString, Error> {
    contain(ruby, || Ok(OsString::from_vec(to_bytes(string))))
}

fn to_target(
    ruby: &Ruby,
    (stem, extension, replaces, creates_folders, is_private): TargetFields,
) -> Result<Target, Error> {
    Ok(Target {
        stem: to_path(ruby, stem)?,
        extension: to_path(ruby, extension)?,
        replaces,
        creates_folders,
        is_private,
    })
}

fn to_pruning(
    ruby: &Ruby,
    (patterns, bytes, is_thorough, expired): PruningFields,
) -> Result<(Bound, Option<OsString>), Error> {
    let pattern = |index| {
        let (stem, extension) = patterns.entry(index as isize)?;
        let (stem, extension) = (to_path(ruby, stem)?, to_path(ruby, extension)?);
        Ok(Pattern::new(stem.as_bytes(), extension.as_bytes()))
    };
    let bound = Bound {
        patterns: (0..patterns.len())
            .map(pattern)
            .collect::<Result<_, Error>>()?,
        bytes,
        is_thorough,
    };
    Ok((bound, expired.map(|path| to_path(ruby, path)).transpose()?))
}

/// Writes a file, and prunes older ones. Returns the file's path.
fn write_result(
    ruby: &Ruby,
    result: Obj<RubyResult>,
    target: TargetFields,
    format: Value,
    gzip: bool,
    pruning: Option<PruningFields>,
) -> Result<RString, Error> {
    let (target, format): (_, Format) = (to_target(ruby, target)?, datum::parse(ruby, format)?);
    let pruning = pruning.map(|it| to_pruning(ruby, it)).transpose()?;
    let (annotations, profile) = (annotations(ruby, result)?, result.profile());
    let fill = |file: &File| format::write(&profile, &annotations, format, gzip, file);
    let path = io_without_gvl(ruby, || {
        let outcome = atomic_file::write(&target, fill);
        // After a failure too, since pruning may make room on a full disk.
        if let Some((bound, expired)) = pruning {
            let written = outcome.as_deref().ok();
            if let Some((expired, _)) = expired.zip(written).filter(|(old, new)| old != new) {
                bound.remove(expired.as_ref());
            }
            bound.enforce(written);
        }
        outcome
    })?;
    Ok(ruby.str_from_slice(path.as_os_str().as_bytes()))
}

fn write_text(ruby: &Ruby, text: RString, target: TargetFields) -> Result<(), Error> {
    let (target, bytes) = (
        to_target(ruby, target)?,
        contain(ruby, || Ok(to_bytes(text)))?,
    );
    io_without_gvl(ruby, || {
        atomic_file::write(&target, |mut file| file.write_all(&bytes))
    })
    .map(drop)
}

/// A key that the results of one process share: its first thread's pid and process id.
fn process_of(result: &RubyResult) -> Option<(u32, u64)> {
    let process = result.profile().threads.first()?.process();
    Some((process.pid, process.id))
}

fn instance(ruby: &Ruby) -> Result<&'static Instance, Error> {
    INSTANCE.as_ref().map_err(|cause| io_error(ruby, cause))
}

fn pyroscope_instance(ruby: &Ruby) -> Result<String, Error> {
    Ok(format!("{:014x}", instance(ruby)?.id))
}

fn pyroscope_requests(ruby: &Ruby, result: &RubyResult, tags: LabelSet) -> Result<RArray, Error> {
    let (profile, instance) = (result.profile(), instance(ruby)?);
    let bodies = without_gvl(ruby, || pyroscope::requests(&profile, &tags, instance))?;
    ruby.ary_try_from_iter(bodies.iter().map(|body| large_string(ruby, body, false)))
}
