//! Listening, and `VernierRs::Native::Session`, which is one client of it.

use crate::listener::{self, Session};
use crate::ruby_api::datum;
use crate::vm::text::to_bytes;
use crate::vm::{contain, error};
use magnus::value::ReprValue;
use magnus::{
    Error, Module, Object, RModule, RString, Ruby, StaticSymbol, Value, function, method,
};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use vernier_rs_core::os;
use vernier_rs_core::profile::Datum;
use vernier_rs_core::remote::{Turn, folder};

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("socket_folder", function!(socket_folder, 0))?;
    native.define_singleton_method("serve_with", function!(Session::set_server, 2))?;
    native.define_singleton_method("listen", function!(listen, 2))?;
    native.define_singleton_method("stop_listening", function!(listener::stop, 0))?;
    native.define_singleton_method("refuse_sessions", function!(listener::refuse_sessions, 0))?;

    let ruby = Ruby::get_with(native);
    let class = crate::ruby_api::define_class::<Session>(&ruby, native, "Session")?;
    class.define_method("request", method!(request, 0))?;
    class.define_method("wait", method!(wait, 1))?;
    class.define_method("say", method!(say, 2))?;
    class.define_method("send_dump", method!(send_dump, 0))?;
    class.define_method("hurry", method!(Session::hurry, 0))?;
    class.define_method("close", method!(Session::close, 0))
}

fn socket_folder(ruby: &Ruby) -> RString {
    ruby.str_from_slice(folder::own().as_os_str().as_bytes())
}

fn listen(ruby: &Ruby, folder: RString, roots: Value) -> Result<(), Error> {
    let roots = datum::parse(ruby, roots)?;
    contain(ruby, || {
        listener::start(ruby, OsStr::from_bytes(&to_bytes(folder)).as_ref(), roots)
    })
}

fn request(ruby: &Ruby, this: &Session) -> Result<Value, Error> {
    let copy = serde_json::to_value(&this.request).and_then(serde_json::from_value::<Datum>);
    datum::to_ruby(ruby, &copy.map_err(|cause| error(ruby, cause))?)
}

/// `:elapsed`, `:stop` or `:gone`. Nil seconds are for ever.
fn wait(ruby: &Ruby, this: &Session, seconds: Option<f64>) -> Result<StaticSymbol, Error> {
    let end = seconds.map_or(u64::MAX, |it| os::now().saturating_add((it * 1e9) as u64));
    Ok(
        ruby.sym_new(match this.talk(ruby, |client| client.wait_until(end))? {
            Some(Turn::Elapsed) => "elapsed",
            Some(Turn::Stop) => "stop",
            Some(Turn::Gone) | None => "gone",
        }),
    )
}

/// A client that has gone is found by the next wait.
fn say(ruby: &Ruby, this: &Session, kind: StaticSymbol, text: Value) -> Result<(), Error> {
    let (kind, text) = (kind.name()?, datum::describe(ruby, text.as_value())?);
    this.talk(ruby, |client| _ = client.send(kind, text.as_bytes()))
        .map(drop)
}

fn send_dump(ruby: &Ruby, this: &Session) -> Result<(), Error> {
    contain(ruby, || {
        let dump = listener::dump(ruby, false);
        this.talk(ruby, |client| _ = client.send_dump(dump))
            .map(drop)
    })
}
