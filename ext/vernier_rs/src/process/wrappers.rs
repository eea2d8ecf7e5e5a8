//! Stands in for Ruby's `trap`, `exec`, `exit!`, `Process.daemon`, `Process._fork` and
//! `Thread.list`.
//!
//! The first two can leave `SIGPROF` with its default action, which kills, while a tick is in
//! flight, so they run with no signals. The supervisor, in `lib/`, hears of forks and ways out.

use super::fork::LAST_CHILD;
use crate::sampler;
use crate::vm::{ractor, thread};
use magnus::rb_sys::{AsRawValue, FromRawValue, protect};
use magnus::value::{Opaque, Qfalse, Qtrue, ReprValue};
use magnus::{Error, IntoValue, RArray, Ruby, TryConvert, Value};
use std::sync::OnceLock;

/// An object that is set once, and lives as long as the VM.
pub struct Global(OnceLock<Opaque<Value>>);

impl Global {
    const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub fn set(&self, ruby: &Ruby, value: Value) {
        ruby.gc_register_mark_object(value);
        self.0.get_or_init(|| value.into());
    }

    fn get(&self, ruby: &Ruby) -> Option<Value> {
        self.0.get().map(|&value| ruby.get_inner(value))
    }
}

// The `Method`s that the wrappers replaced.
pub static TRAP: Global = Global::new();
pub static EXEC: Global = Global::new();
pub static EXIT: Global = Global::new();
pub static DAEMON: Global = Global::new();
pub static FORK: Global = Global::new();
pub static LIST: Global = Global::new();

static SUPERVISOR: Global = Global::new();

pub fn set_supervisor(ruby: &Ruby, supervisor: Value) {
    ractor::note_main(ruby);
    SUPERVISOR.set(ruby, supervisor);
}

fn supervisor(ruby: &Ruby) -> Option<Value> {
    SUPERVISOR.get(ruby).filter(|_| ractor::is_main(ruby))
}

pub fn trap(ruby: &Ruby, arguments: &[Value]) -> Result<Value, Error> {
    sampler::without_signals(|| call(ruby, &TRAP, arguments))
}

pub fn exec(ruby: &Ruby, arguments: &[Value]) -> Result<Value, Error> {
    replacing_process(ruby, || {
        sampler::without_signals(|| call(ruby, &EXEC, arguments))
    })
}

pub fn daemon(ruby: &Ruby, arguments: &[Value]) -> Result<Value, Error> {
    replacing_process(ruby, || call(ruby, &DAEMON, arguments))
}

pub fn exit(ruby: &Ruby, arguments: &[Value]) -> Result<Value, Error> {
    // With a bad argument, Ruby's own method raises.
    let (Some(supervisor), Some(status)) = (supervisor(ruby), exit_status(arguments)) else {
        return call(ruby, &EXIT, arguments);
    };
    // No exception, `throw` or `Thread#kill` may cancel the exit.
    let _: Result<Value, _> = supervisor.funcall("before_exit_bang", (status,));
    call(ruby, &EXIT, &[status.into_value_with(ruby)])
}

pub fn fork(ruby: &Ruby, arguments: &[Value]) -> Result<Value, Error> {
    if let Some(supervisor) = supervisor(ruby) {
        supervisor.funcall::<_, _, Value>("before_fork", ())?;
    }
    let pid = call(ruby, &FORK, arguments)?;
    match (u64::try_convert(pid), supervisor(ruby)) {
        (Ok(0), Some(supervisor)) => _ = supervisor.funcall::<_, _, Value>("after_fork", ())?,
        (Ok(child), _) => LAST_CHILD.set(child),
        (Err(_), _) => {}
    }
    Ok(pid)
}

/// Leaves out the gem's threads, which a program must not join, count or kill. A sink finds its own
/// thread, and so does a child that the sink forked.
pub fn list(ruby: &Ruby, arguments: &[Value]) -> Result<Value, Error> {
    let all = RArray::try_convert(call(ruby, &LIST, arguments)?)?;
    let always = [ruby.thread_current(), ruby.thread_main()].map(AsRawValue::as_raw);
    let is_shown = |&each: &Value| always.contains(&each.as_raw()) || !thread::is_own(ruby, each);
    let shown = ruby.ary_from_iter(all.into_iter().filter(is_shown));
    Ok(shown.as_value())
}

fn exit_status(arguments: &[Value]) -> Option<i32> {
    match *arguments {
        [] => Some(libc::EXIT_FAILURE),
        [status] if Qfalse::from_value(status).is_some() => Some(libc::EXIT_FAILURE),
        [status] if Qtrue::from_value(status).is_some() => Some(libc::EXIT_SUCCESS),
        [status] => i32::try_convert(status).ok(),
        _ => None,
    }
}

/// An exception from another thread that comes while the profiles are saved doesn't cancel the
/// call. If the call comes back, it is raised then. A signal's does, since it would have ended the
/// new program too.
fn replacing_process(
    ruby: &Ruby,
    replace: impl FnOnce() -> Result<Value, Error>,
) -> Result<Value, Error> {
    let Some(supervisor) = supervisor(ruby) else {
        return replace();
    };
    let stopped = ruby.ary_new();
    let interrupt = match supervisor.funcall::<_, _, Value>("before_replace", (stopped,)) {
        // A `throw` or a kill can't be kept for later: the next exception would overwrite its
        // state.
        Err(jump) if jump.value().is_none() => return Err(jump),
        outcome => outcome,
    };
    let ends_process = |interrupt: &Error| {
        interrupt.is_kind_of(ruby.exception_signal())
            || interrupt.is_kind_of(ruby.exception_system_exit())
    };
    let outcome = match &interrupt {
        Err(interrupt) if ends_process(interrupt) => Err(interrupt.clone()),
        _ => replace(),
    };
    let resumed = supervisor.funcall::<_, _, Value>("exit_cancelled", (stopped,));
    interrupt.and(resumed).and(outcome)
}

fn call(ruby: &Ruby, original: &Global, arguments: &[Value]) -> Result<Value, Error> {
    let nil = ruby.qnil().as_value();
    let method = original.get(ruby).unwrap_or(nil).as_raw();
    let block = if ruby.block_given() {
        ruby.block_proc()?.as_value()
    } else {
        nil
    };
    let (count, first) = (arguments.len() as i32, arguments.as_ptr().cast());
    // SAFETY: a `Value` is a `VALUE`, and the arguments outlive the call. Unlike `Method#call`,
    // this adds no frame to a backtrace.
    let invoke =
        || unsafe { rb_sys::rb_method_call_with_block(count, first, method, block.as_raw()) };
    // SAFETY: the method returned an object.
    protect(invoke).map(|value| unsafe { Value::from_raw(value) })
}
