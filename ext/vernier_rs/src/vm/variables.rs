//! Lists the references that an object has names for. It allocates, and is for a process in which
//! the GC is off. After [`silence_hooks`], it runs none of the program's code.

use super::VALUE;
use super::internals::constant::constants;
use super::internals::fiber::Fiber;
use super::internals::objspace;
use super::object::{text_of, typed_data};
use super::thread::RubyThread;
use magnus::rb_sys::{AsRawId, AsRawValue, FromRawValue, protect};
use magnus::value::ReprValue;
use magnus::{ArgList, RArray, Ruby, TryConvert, Value};
use rb_sys::ruby_value_type::*;
use rb_sys::{ID, st_data_t};
use std::ffi::{CString, c_int};

/// A reference's name, and what it leads to. The first name of an object is the best.
pub type Variables = Vec<(String, VALUE)>;

const CONTINUE: c_int = rb_sys::st_retval::ST_CONTINUE as c_int;

/// Takes away every `TracePoint` and warning, for good.
pub fn silence_hooks(ruby: &Ruby) {
    // SAFETY: the GVL is held, no function stands for all of them, and the variables are the VM's.
    unsafe {
        rb_sys::rb_remove_event_hook(None);
        rb_sys::rb_thread_remove_event_hook(RubyThread::current(ruby).value(), None);
        *rb_sys::rb_ruby_verbose_ptr() = rb_sys::Qnil.into();
        *rb_sys::rb_ruby_debug_ptr() = rb_sys::Qfalse.into();
    }
}

/// An object's constants, members, locals, and instance and class variables.
///
/// # Safety
///
/// `object` must be alive, and one that Ruby code can see. `symbols` are all that there are.
pub unsafe fn of(ruby: &Ruby, object: VALUE, symbols: &[ID]) -> Variables {
    unsafe extern "C" fn visit(name: ID, value: VALUE, found: st_data_t) -> c_int {
        // SAFETY: this is the Vec below.
        unsafe { (*(found as *mut Vec<(ID, VALUE)>)).push((name, value)) };
        CONTINUE
    }
    // SAFETY: the object is alive and visible, and each call is for the type that it was found to
    // be.
    unsafe {
        let (value, mut own) = (Value::from_raw(object), Vec::<(ID, VALUE)>::new());
        let mut found = match rb_sys::RB_TYPE(object) {
            RUBY_T_CLASS | RUBY_T_MODULE => constants_of(object),
            RUBY_T_STRUCT => members(object),
            _ if typed_data::<()>(object, c"proc").is_some() => {
                closed_over(value).unwrap_or_default()
            }
            _ if typed_data::<()>(object, c"binding").is_some() => {
                locals(value).unwrap_or_default()
            }
            _ => Vec::new(),
        };
        let is_thread = value.is_kind_of(ruby.class_thread());
        rb_sys::rb_ivar_foreach(object, Some(visit), (&raw mut own) as st_data_t);
        for (name, child) in own {
            match text_of(rb_sys::rb_id2str(name)).filter(|name| name.starts_with('@')) {
                Some(name) => found.push((name, child)),
                // A thread has them in a variable that Ruby code can't name.
                None if is_thread && rb_sys::RB_TYPE_P(child, RUBY_T_HASH) => {
                    found.extend(
                        symbol_keys(child)
                            .into_iter()
                            .chain([("thread variables".into(), child)]),
                    );
                }
                None => {}
            }
        }
        let fiber = if is_thread {
            Fiber::running_in(RubyThread::from_raw(object))
        } else {
            Fiber::of(object)
        };
        if let Some(fiber) = fiber {
            found.extend([fiber_locals(fiber, symbols), fiber_storage(object, fiber)].concat());
        }
        found
    }
}

/// The values under a Hash's Symbol keys. No other key is ever read.
///
/// # Safety
///
/// `hash` must be a Hash that is alive. It may be hidden.
pub unsafe fn symbol_keys(hash: VALUE) -> Variables {
    unsafe extern "C" fn visit(key: VALUE, value: VALUE, found: VALUE) -> c_int {
        // SAFETY: the key is alive, and `found` is the Vec below.
        unsafe {
            let name = rb_sys::RB_SYMBOL_P(key)
                .then(|| text_of(rb_sys::rb_sym2str(key)))
                .flatten();
            (*(found as *mut Variables)).extend(name.map(|name| (format!("[:{name}]"), value)));
        }
        CONTINUE
    }
    let mut found = Vec::new();
    // SAFETY: the Hash is alive, and `visit` doesn't change it.
    unsafe { rb_sys::rb_hash_foreach(hash, Some(visit), (&raw mut found) as VALUE) };
    found
}

/// The global variables that begin with a letter. Reading `$FILENAME`, or some of the others, has
/// side effects.
pub fn globals(_ruby: &Ruby) -> Variables {
    let read = |name: String| {
        let is_plain =
            name[1..].starts_with(|c: char| c.is_alphabetic() || c == '_') && name != "$FILENAME";
        let c_name = CString::new(&*name).ok().filter(|_| is_plain)?;
        // SAFETY: the GVL is held, and the name is a C string.
        Some((
            name,
            protect(|| unsafe { rb_sys::rb_gv_get(c_name.as_ptr()) }).ok()?,
        ))
    };
    // SAFETY: the GVL is held, and the call gives an Array of Symbols.
    unsafe {
        elements(rb_sys::rb_f_global_variables())
            .filter_map(|name| read(text_of(rb_sys::rb_sym2str(name))?))
            .collect()
    }
}

/// What the Ractor has stored. Ruby can't list that, so every name is tried.
///
/// # Safety
///
/// `ractor` must be the current Ractor.
pub unsafe fn ractor_locals(ractor: VALUE, symbols: &[ID]) -> Variables {
    // SAFETY: the Ractor is alive, and the call gives a Method.
    let (ractor, reader) = unsafe {
        let name = Ruby::get_unchecked().sym_new("[]").as_raw();
        let reader = protect(|| rb_sys::rb_obj_method(ractor, name));
        (
            Value::from_raw(ractor),
            reader.map(|it| Value::from_raw(it)),
        )
    };
    // The VM doesn't count its own methods as built in if they are written in Ruby.
    let place = reader.ok().and_then(source_location);
    if place.is_none_or(|(file, _)| file != "<internal:ractor>") {
        return Vec::new();
    }
    // SAFETY: each ID is a Symbol's.
    let local = |&name: &ID| unsafe {
        let key = Value::from_raw(rb_sys::rb_id2sym(name));
        let value: Value = ractor.funcall("[]", (key,)).ok()?;
        let name = value
            .to_bool()
            .then(|| text_of(rb_sys::rb_id2str(name)))??;
        Some((format!("Ractor.current[:{name}]"), value.as_raw()))
    };
    symbols.iter().filter_map(local).collect()
}

/// The top level's `self`.
pub fn main_object(ruby: &Ruby) -> Option<VALUE> {
    // SAFETY: `Object` is a class that is alive, as are its constants' values.
    let binding = unsafe {
        let constants = constants_of(ruby.class_object().as_raw());
        let (_, binding) = constants.iter().find(|it| it.0 == "TOPLEVEL_BINDING")?;
        typed_data::<()>(*binding, c"binding").map(|_| Value::from_raw(*binding))?
    };
    call_built_in(binding, "receiver", ()).map(Value::as_raw)
}

/// `Process.argv0`, which is the VM's own String.
pub fn argv0(ruby: &Ruby) -> Option<VALUE> {
    call_built_in(ruby.module_process().as_value(), "argv0", ()).map(Value::as_raw)
}

/// Every name that a fiber-local or Ractor-local variable may have.
pub fn symbols(_ruby: &Ruby) -> Vec<ID> {
    // SAFETY: the GVL is held, and the call gives an Array of Symbols.
    unsafe {
        let ids = elements(rb_sys::rb_sym_all_symbols())
            .map(|mut symbol| rb_sys::rb_check_id(&raw mut symbol));
        ids.filter(|&id| id != 0).collect()
    }
}

unsafe fn constants_of(module: VALUE) -> Variables {
    // SAFETY: the module is alive.
    unsafe {
        let path = text_of(rb_sys::rb_mod_name(module)).filter(|_| module != rb_sys::rb_cObject);
        let prefix = path.map_or(String::new(), |path| path + "::");
        let named =
            |(name, value)| Some((prefix.clone() + &text_of(rb_sys::rb_id2str(name))?, value));
        constants(module).into_iter().filter_map(named).collect()
    }
}

unsafe fn members(record: VALUE) -> Variables {
    // SAFETY: the Struct or Data is alive, and each index is one of its members'.
    unsafe {
        let names = (0..).zip(elements(rb_sys::rb_struct_members(record)));
        let member = |(index, name)| {
            let value = rb_sys::rb_struct_aref(record, rb_sys::LONG2FIX(index));
            Some((format!(".{}", text_of(rb_sys::rb_sym2str(name))?), value))
        };
        names.filter_map(member).collect()
    }
}

/// Where a Proc or a Method was written, if that was in Ruby.
pub fn source_location(block: Value) -> Option<(String, i64)> {
    let place: RArray = call_built_in(block, "source_location", ())?;
    // SAFETY: the Array keeps the String alive.
    let file = unsafe { text_of(place.entry::<Value>(0).ok()?.as_raw()) }?;
    Some((file, place.entry(1).ok()?))
}

fn closed_over(block: Value) -> Option<Variables> {
    // These have no binding, and to raise would run the program's `Exception#initialize`.
    source_location(block).filter(|_| !block.is_frozen())?;
    locals(call_built_in(block, "binding", ())?)
}

fn locals(binding: Value) -> Option<Variables> {
    let names: RArray = call_built_in(binding, "local_variables", ())?;
    let local = |name: Value| {
        let value: Value = call_built_in(binding, "local_variable_get", (name,))?;
        // SAFETY: the Symbol is alive.
        Some((
            unsafe { text_of(rb_sys::rb_sym2str(name.as_raw())) }?,
            value.as_raw(),
        ))
    };
    let receiver: Value = call_built_in(binding, "receiver", ())?;
    let named = names.into_iter().filter_map(local);
    Some(named.chain([("self".into(), receiver.as_raw())]).collect())
}

/// Calls a core method. None if the program has replaced that method.
fn call_built_in<T: TryConvert>(receiver: Value, name: &str, arguments: impl ArgList) -> Option<T> {
    let id = Ruby::get_with(receiver).intern(name);
    // SAFETY: every caller's receiver is a living object on the heap, and so has a class.
    let is_built_in = unsafe {
        let class = (*(receiver.as_raw() as *const rb_sys::RBasic)).klass;
        rb_sys::rb_method_basic_definition_p(class, id.as_raw()) != 0
    };
    is_built_in.then(|| receiver.funcall(id, arguments).ok())?
}

/// A fiber's local variables. Only a running fiber can list its own, so every name is tried.
unsafe fn fiber_locals(fiber: Fiber, symbols: &[ID]) -> Variables {
    // SAFETY: the fiber is alive, and looking up such a variable reads only a thread's `ec`.
    unsafe {
        fiber.as_thread(|thread| {
            let values = symbols
                .iter()
                .map(|&name| (name, rb_sys::rb_thread_local_aref(thread, name)));
            let named =
                |(name, value)| Some((format!("[:{}]", text_of(rb_sys::rb_id2str(name))?), value));
            values
                .filter(|&(_, value)| rb_sys::TEST(value))
                .filter_map(named)
                .collect()
        })
    }
}

/// A fiber's storage. The values are named too, since a stale word on a stack may give a shorter
/// path to a value.
unsafe fn fiber_storage(owner: VALUE, fiber: Fiber) -> Variables {
    let (storage, mut is_marked) = (fiber.storage(), false);
    // SAFETY: the owner is alive, and the storage is read only if that or its fiber marks it.
    unsafe {
        for object in [owner, fiber.object()]
            .into_iter()
            .filter(|&object| object != 0)
        {
            objspace::each_reference(object, |child| is_marked |= child == storage);
        }
        if !(is_marked && rb_sys::RB_TYPE_P(storage, RUBY_T_HASH)) {
            return Vec::new();
        }
        [
            symbol_keys(storage),
            vec![("fiber storage".into(), storage)],
        ]
        .concat()
    }
}

unsafe fn elements(array: VALUE) -> impl Iterator<Item = VALUE> {
    // SAFETY: nothing frees or changes the Array.
    unsafe {
        (0..rb_sys::RARRAY_LEN(array) as isize).map(move |index| rb_sys::RARRAY_AREF(array, index))
    }
}
