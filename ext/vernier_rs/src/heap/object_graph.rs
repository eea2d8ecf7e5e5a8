//! Ruby's heap, as the core's analysis asks about it.
//!
//! Runs in the child of a heap snapshot, where the GC is off and nothing else runs, so every object
//! stays where it is. It runs none of the program's Ruby code.

use super::roots::{self, ProgramRoots};
use crate::vm::internals::finalizers::FinalizerTable;
use crate::vm::internals::imemo::{ImemoType, imemo_type_p};
use crate::vm::internals::objspace;
use crate::vm::object::{self, text_of, typed_data};
use crate::vm::{VALUE, variables};
use magnus::rb_sys::FromRawValue;
use magnus::{Ruby, Value};
use rb_sys::ruby_value_type::*;
use rustc_hash::FxHashMap;
use std::ffi::CStr;
use vernier_rs_core::heap_graph::{Heap, Kind, Object, Roots};
use vernier_rs_core::profile;
use vernier_rs_core::rows::Rows;

/// The profiler's root object, whose references are only pins.
const OWN_ROOT: &CStr = c"VernierRs::Native::Root";

pub struct ObjectGraph<'a> {
    ruby: &'a Ruby,
    folders: &'a profile::Roots,
    /// The living threads, and their names.
    threads: FxHashMap<VALUE, String>,
    classes: Rows<String>,
    class_indexes: FxHashMap<VALUE, u32>,
    /// The name of each reference, by the object that has it. The roots' are under zero.
    names: FxHashMap<VALUE, FxHashMap<VALUE, String>>,
    roots: ProgramRoots,
    /// The bytes of the slots that the objects so far are in.
    pub slot_bytes: u64,
}

impl<'a> ObjectGraph<'a> {
    /// Silences the program's hooks.
    ///
    /// # Safety
    ///
    /// No collection may begin, and no other Ruby code run, while the result is used.
    pub unsafe fn new(
        ruby: &'a Ruby,
        folders: &'a profile::Roots,
        threads: FxHashMap<VALUE, String>,
        finalizers: FinalizerTable,
    ) -> Self {
        // SAFETY: the threads are alive, and the caller has turned the GC off.
        let roots = unsafe {
            let is_programs = |&thread: &VALUE| !is_own(&class_name(object::class_of(thread)));
            let threads = threads.keys().copied().filter(is_programs).collect();
            roots::find(ruby, threads, finalizers)
        };
        Self {
            ruby,
            folders,
            threads,
            classes: Rows::default(),
            class_indexes: FxHashMap::default(),
            names: FxHashMap::default(),
            roots,
            slot_bytes: 0,
        }
    }

    unsafe fn kind(&self, object: VALUE, class: VALUE) -> Kind {
        // SAFETY: the object is alive, and each call is for the type that it was found to be.
        unsafe {
            match rb_sys::RB_TYPE(object) {
                RUBY_T_IMEMO if imemo_type_p(object, ImemoType::Env) => Kind::Hidden,
                RUBY_T_IMEMO | RUBY_T_ICLASS => Kind::Code,
                RUBY_T_DATA if self.threads.contains_key(&object) => Kind::Thread,
                RUBY_T_DATA => match object::data_type_name(object) {
                    Some(name) if name == c"fiber" => Kind::Fiber,
                    Some(name) if name == c"proc" => Kind::Container,
                    Some(name) if name == c"VM" || object == self.roots.ractor => Kind::Vm,
                    _ => Kind::Plain,
                },
                _ if class == 0 => Kind::Hidden,
                RUBY_T_ARRAY | RUBY_T_HASH => Kind::Container,
                RUBY_T_CLASS | RUBY_T_MODULE => match permanent_name(object) {
                    Some(name) if is_own(&name) => Kind::Profiler,
                    Some(_) => Kind::Module,
                    None => Kind::Plain,
                },
                _ => Kind::Plain,
            }
        }
    }

    fn look_up(&mut self, retainer: VALUE, child: VALUE) -> Option<String> {
        let (ruby, roots) = (self.ruby, &self.roots);
        let names = self.names.entry(retainer).or_insert_with(|| {
            // SAFETY: the retainer is alive, and is asked only what its type allows.
            let variables = unsafe {
                if retainer == 0 {
                    [variables::globals(ruby), roots.named.clone()].concat()
                } else {
                    let is_hash = rb_sys::RB_TYPE_P(retainer, RUBY_T_HASH);
                    let mut all = if is_hash {
                        variables::symbol_keys(retainer)
                    } else {
                        Vec::new()
                    };
                    if object::class_of(retainer) != 0 {
                        all.extend(variables::of(ruby, retainer, &roots.symbols));
                    }
                    all
                }
            };
            variables
                .into_iter()
                .rev()
                .map(|(name, value)| (value, name))
                .collect()
        });
        names.get(&child).cloned()
    }
}

impl Heap for ObjectGraph<'_> {
    fn roots(&mut self) -> Vec<Roots> {
        std::mem::take(&mut self.roots.groups)
    }

    #[inline]
    fn describe(&mut self, object: VALUE) -> Option<Object> {
        // SAFETY: the VM marked the address, so it is a heap slot, though perhaps a dead one.
        unsafe {
            let is_dead = matches!(
                rb_sys::RB_TYPE(object),
                RUBY_T_NONE | RUBY_T_ZOMBIE | RUBY_T_MOVED
            );
            if is_dead || typed_data::<()>(object, OWN_ROOT).is_some() {
                return None;
            }
            let ((class, bytes), classes) = (object::measure(object), &mut self.classes);
            let index = *self
                .class_indexes
                .entry(class)
                .or_insert_with(|| classes.index(class_name(class)));
            self.slot_bytes += objspace::slot_size(object) as u64;
            Some(Object {
                class: index,
                bytes,
                kind: self.kind(object, class),
            })
        }
    }

    #[inline]
    fn references(&self, object: VALUE, mut visit: impl FnMut(VALUE)) {
        // SAFETY: `describe` has found the object alive.
        unsafe {
            // Before Ruby 4.0, a table of the VM's keeps a Symbol's text for as long as the Symbol.
            if rb_sys::RB_TYPE_P(object, RUBY_T_SYMBOL) {
                visit(rb_sys::rb_sym2str(object));
            }
            objspace::each_reference(object, visit);
        }
    }

    fn classes(&self) -> &[String] {
        &self.classes
    }

    fn name(&mut self, owner: VALUE, parent: VALUE, child: VALUE) -> Option<String> {
        let name = self
            .look_up(owner, child)
            .or_else(|| self.look_up(parent, child));
        // SAFETY: the parent is alive, or zero, which is `false`.
        let is_fiber = unsafe { typed_data::<()>(parent, c"fiber") }.is_some();
        name.or_else(|| (is_fiber || self.threads.contains_key(&parent)).then(|| "stack".into()))
    }

    fn title(&mut self, object: VALUE) -> Option<String> {
        // SAFETY: the object is alive, and each call is for the type that it was found to be.
        let title = unsafe {
            match (rb_sys::RB_TYPE(object), object::data_type_name(object)) {
                (RUBY_T_CLASS | RUBY_T_MODULE, _) => permanent_name(object)?,
                _ if self.threads.contains_key(&object) => {
                    format!("thread {}", self.threads[&object])
                }
                (_, Some(name)) if name == c"proc" => {
                    let (file, line) = variables::source_location(Value::from_raw(object))?;
                    format!("block at {}:{line}", self.folders.locate(&file).1)
                }
                (_, Some(name)) if [0, rb_sys::rb_cObject].contains(&object::class_of(object)) => {
                    format!("C data {}", name.to_string_lossy())
                }
                _ => return None,
            }
        };
        // Brackets in a title would be taken for the end of a reference's name.
        Some(title.replace(" (", " ").replace(')', ""))
    }
}

/// Whether a module of this name is the profiler's.
fn is_own(name: &str) -> bool {
    name.split("::").next() == Some("VernierRs")
}

/// A name with an address in it differs from run to run.
unsafe fn permanent_name(module: VALUE) -> Option<String> {
    // SAFETY: the module is alive.
    unsafe { text_of(rb_sys::rb_mod_name(module)) }.filter(|name| !name.starts_with("#<"))
}

unsafe fn class_name(class: VALUE) -> String {
    if class == 0 {
        return "(internal)".into();
    }
    // SAFETY: the class is alive, and has a named ancestor.
    unsafe {
        permanent_name(class).unwrap_or_else(|| {
            let mut ancestors = std::iter::successors(Some(class), |&class| {
                Some(rb_sys::rb_class_superclass(class))
            });
            format!(
                "#<Class < {}>",
                ancestors
                    .find_map(|class| permanent_name(class))
                    .unwrap_or_default()
            )
        })
    }
}
