//! Forks and exits, for the supervisor.

use crate::process::{self, wrappers};
use crate::ruby_api::variadic;
use crate::sampler;
use crate::vm::{at_exit, nogvl};
use magnus::{Error, Module, Object, RClass, RModule, Ruby, TryConvert, Value, function};
use vernier_rs_core::os::{exit, spare_descriptor};

pub fn define(native: RModule) -> Result<(), Error> {
    native.define_singleton_method("supervisor=", function!(wrappers::set_supervisor, 1))?;
    native.define_singleton_method("wrap", function!(wrap, 5))?;
    native.define_singleton_method(
        "intermediate_process?",
        function!(process::is_intermediate, 0),
    )?;
    native.define_singleton_method("pending_at_exit", function!(at_exit::pending, 0))?;
    native.define_singleton_method(
        "seconds_since_fork",
        function!(process::seconds_since_fork, 0),
    )?;
    native.define_singleton_method("note_exit", function!(sampler::note_exit, 0))?;
    native.define_singleton_method("commit_to_exit", function!(exit::commit_to, 1))?;
    native.define_singleton_method("keep_gvl", function!(nogvl::keep_gvl, 1))?;
    native.define_singleton_method("park", function!(nogvl::park, 1))?;
    native.define_singleton_method(
        "reserve_descriptor",
        function!(spare_descriptor::reserve, 0),
    )
}

/// Defines the stand-in for the method `kind` under `name`. `original` is the `Method` that it
/// calls, whatever the receiver.
fn wrap(
    ruby: &Ruby,
    owner: Value,
    name: String,
    kind: String,
    original: Value,
    is_private: bool,
) -> Result<(), Error> {
    let (place, stand_in) = match &*kind {
        "trap" => (&wrappers::TRAP, variadic!(function, wrappers::trap)),
        "exec" => (&wrappers::EXEC, variadic!(function, wrappers::exec)),
        "daemon" => (&wrappers::DAEMON, variadic!(function, wrappers::daemon)),
        "_fork" => (&wrappers::FORK, variadic!(function, wrappers::fork)),
        "list" => (&wrappers::LIST, variadic!(function, wrappers::list)),
        _ => (&wrappers::EXIT, variadic!(function, wrappers::exit)),
    };
    place.set(ruby, original);
    match (RClass::from_value(owner), is_private) {
        (Some(class), false) => class.define_method(name, stand_in),
        (Some(class), true) => class.define_private_method(&name, stand_in),
        (None, false) => RModule::try_convert(owner)?.define_method(name, stand_in),
        (None, true) => RModule::try_convert(owner)?.define_private_method(&name, stand_in),
    }
}
