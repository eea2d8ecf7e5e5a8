//! A result on its way from a listening process, and the reports on such processes.

use super::{RubyResult, annotations};
use crate::listener::Session;
use crate::ruby_api::datum::parse;
use crate::ruby_api::without_gvl;
use crate::vm::text::to_bytes;
use crate::vm::{contain, error};
use magnus::typed_data::Obj;
use magnus::{Error, Object, RArray, RModule, RString, Ruby, Value, function};
use std::os::unix::ffi::OsStrExt;
use vernier_rs_core::live::{Answer, dump, processes, top};
use vernier_rs_core::remote::{PROTOCOL_VERSION, folder};

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("send_result", function!(send_result, 2))?;
    native.define_singleton_method("protocol_version", function!(|| PROTOCOL_VERSION, 0))?;
    native.define_singleton_method("socket_folders", function!(socket_folders, 0))?;
    native.define_singleton_method("render_processes", function!(render_processes, 3))?;
    native.define_singleton_method("render_dumps", function!(render_dumps, 4))?;
    native.define_singleton_method("render_top", function!(render_top, 3))
}

fn send_result(ruby: &Ruby, session: &Session, result: Obj<RubyResult>) -> Result<(), Error> {
    let (annotations, profile) = (annotations(ruby, result)?, result.profile());
    contain(ruby, || {
        let outcome = session.talk(ruby, |client| {
            _ = client.send_profile(&profile, &annotations)
        });
        outcome.map(drop)
    })
}

fn socket_folders(ruby: &Ruby) -> Result<RArray, Error> {
    let folders = folder::searched().map_err(|cause| error(ruby, cause))?;
    let bytes = folders.iter().map(|folder| folder.as_os_str().as_bytes());
    Ok(ruby.ary_from_iter(bytes.map(|bytes| ruby.str_from_slice(bytes))))
}

/// `json` is a list of them.
fn answers(ruby: &Ruby, json: RString) -> Result<Vec<Answer>, Error> {
    let json = contain(ruby, || Ok(to_bytes(json)))?;
    without_gvl(ruby, || Answer::parse_all(&json))
}

fn render_processes(
    ruby: &Ruby,
    json: RString,
    terminal: Value,
    as_json: bool,
) -> Result<String, Error> {
    let (answers, terminal) = (answers(ruby, json)?, parse(ruby, terminal)?);
    contain(ruby, || match as_json {
        true => Ok(processes::render_json(&answers)),
        false => Ok(processes::render(&answers, terminal)),
    })
}

fn render_dumps(
    ruby: &Ruby,
    json: RString,
    terminal: Value,
    as_json: bool,
    is_full: bool,
) -> Result<String, Error> {
    let (answers, terminal) = (answers(ruby, json)?, parse(ruby, terminal)?);
    let render = |answer| dump::render(answer, terminal, is_full);
    contain(ruby, || match as_json {
        true => Ok(dump::render_json(&answers)),
        false => Ok(Vec::from_iter(answers.iter().map(render)).join("\n")),
    })
}

/// The screen, and the threads and the routes that there are to pick from.
fn render_top(
    ruby: &Ruby,
    result: Option<&RubyResult>,
    json: RString,
    options: Value,
) -> Result<(String, Vec<String>, Vec<String>), Error> {
    let (answers, profile) = (answers(ruby, json)?, result.map(RubyResult::profile));
    let (terminal, options) = (parse(ruby, options)?, parse(ruby, options)?);
    contain(ruby, || {
        let screen = top::render(profile.as_deref(), &answers, &options, terminal);
        Ok((screen.text, screen.threads, screen.routes))
    })
}
