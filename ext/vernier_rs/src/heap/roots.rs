//! Sorts the collector's roots by what the program did to make each.
//!
//! Runs in the child of a heap snapshot, where the GC is off and nothing else runs.

use crate::vm::VALUE;
use crate::vm::internals::finalizers::FinalizerTable;
use crate::vm::internals::objspace;
use crate::vm::object::{class_of, data_type_name};
use crate::vm::variables::{self, Variables};
use magnus::Ruby;
use magnus::rb_sys::{AsRawId, AsRawValue};
use rb_sys::ID;
use vernier_rs_core::heap_graph::{Roots, Tier, VM_HEADING};

pub struct ProgramRoots {
    pub groups: Vec<Roots>,
    pub ractor: VALUE,
    /// The roots that have a name, other than the global variables.
    pub named: Variables,
    /// Every Symbol that is never freed.
    pub symbols: Vec<ID>,
}

/// Also silences the program's hooks, once it has noted what they hold. `threads` are the
/// program's.
///
/// # Safety
///
/// The caller must be the child, with the GC off and no collection under way.
pub unsafe fn find(ruby: &Ruby, threads: Vec<VALUE>, finalizers: FinalizerTable) -> ProgramRoots {
    let all = objspace::roots(ruby);
    let of_kind = |kind: &std::ffi::CStr| {
        Vec::from_iter(all.iter().filter(|root| root.0 == kind).map(|root| root.1))
    };
    let of_vm = of_kind(c"vm");
    // SAFETY: this is the child, with the GC off, so the VM's own roots are alive and in place.
    let (ractor, of_ractor) = unsafe { main_ractor(&of_vm) };
    let trace_points = enabled_trace_points(ruby);
    variables::silence_hooks(ruby);

    let symbols = variables::symbols(ruby);
    // SAFETY: the Ractor is alive, and the only one.
    let mut named = unsafe { variables::ractor_locals(ractor, &symbols) };
    let stored = Vec::from_iter(named.iter().map(|local| local.1));
    // Every top-level block refers to `main`, and none of them should count as its retainer.
    let main = variables::main_object(ruby);
    named.extend(main.map(|main| ("main".into(), main)));
    // SAFETY: the GVL is held, each ID is a Symbol's, and the Ractor's references are alive.
    let (streams, names, trace_funcs) = unsafe {
        let name = |&id: &ID| [rb_sys::rb_id2sym(id), rb_sys::rb_id2str(id)];
        let is_trace_func =
            |object: &&VALUE| data_type_name(**object) == Some(c"proc") && !stored.contains(object);
        (
            vec![
                rb_sys::rb_ractor_stdin(),
                rb_sys::rb_ractor_stdout(),
                rb_sys::rb_ractor_stderr(),
            ],
            Vec::from_iter(symbols.iter().flat_map(name)),
            Vec::from_iter(of_ractor.iter().filter(is_trace_func).copied()),
        )
    };
    let rest = all.iter().filter(|root| root.0 != c"machine_context");
    let rest = rest.map(|root| root.1).collect();

    let group = |name: &str, tier, mut objects: Vec<VALUE>| {
        objects.retain(|&object| !rb_sys::SPECIAL_CONST_P(object));
        Roots {
            name: name.into(),
            tier,
            objects,
        }
    };
    let globals = [of_kind(c"global_tbl"), streams, Vec::from_iter(main)].concat();
    let finalizers = [of_kind(c"finalizers"), finalizers.lists(ruby)].concat();
    let hooks = [trace_points, trace_funcs].concat();
    let stack = of_kind(c"machine_context");
    let groups = vec![
        group(
            "(constants)",
            Tier::Names,
            vec![ruby.class_object().as_raw()],
        ),
        group("(global variables)", Tier::Names, globals),
        group("(Ractor storage)", Tier::Names, stored),
        group("(threads)", Tier::Threads, threads),
        group("(at_exit blocks)", Tier::Threads, of_kind(c"end_proc")),
        group("(finalizers)", Tier::Threads, finalizers),
        group(
            "(trap handlers)",
            Tier::Threads,
            trap_handlers(ruby, &of_vm),
        ),
        group("(TracePoints)", Tier::Threads, hooks),
        group("(permanent Symbols)", Tier::Code, names),
        group("(the main Ractor)", Tier::Code, of_ractor),
        group(VM_HEADING, Tier::Vm, rest),
        group("(the snapshot's machine stack)", Tier::Vm, stack),
    ];
    ProgramRoots {
        groups,
        ractor,
        named,
        symbols,
    }
}

/// The Ractor, which the VM marks before any other, and the objects that it refers to.
///
/// # Safety
///
/// `of_vm` must be the roots of the kind `vm`.
unsafe fn main_ractor(of_vm: &[VALUE]) -> (VALUE, Vec<VALUE>) {
    let mut references = Vec::new();
    // SAFETY: the VM's roots are alive.
    unsafe {
        let is_ractor = |&&root: &&VALUE| data_type_name(root) == Some(c"ractor");
        let ractor = *of_vm.iter().find(is_ractor).expect("a Ractor is running");
        objspace::each_reference(ractor, |child| references.push(child));
        (ractor, references)
    }
}

/// The VM keeps these in the Ractor, or in the method or block that is their target.
fn enabled_trace_points(ruby: &Ruby) -> Vec<VALUE> {
    let mut found = Vec::new();
    // SAFETY: each object is alive, and only a TracePoint is asked.
    objspace::each_object(ruby, |object| unsafe {
        if data_type_name(object) == Some(c"tracepoint")
            && rb_sys::TEST(rb_sys::rb_tracepoint_enabled_p(object))
        {
            found.push(object);
        }
    });
    found
}

/// `rb_vm_mark` (`vm.c`) marks what C extensions have registered, later `Process.argv0`, and then
/// the handlers. Nothing else that follows has a method `call`.
fn trap_handlers(ruby: &Ruby, of_vm: &[VALUE]) -> Vec<VALUE> {
    let (argv0, call) = (variables::argv0(ruby), ruby.intern("call").as_raw());
    let position = of_vm.iter().rposition(|&root| Some(root) == argv0);
    // SAFETY: the VM's roots are alive, and looking a method up runs no Ruby code.
    let is_callable = |&root: &VALUE| unsafe {
        class_of(root) != 0
            && rb_sys::rb_method_boundp((*(root as *const rb_sys::RBasic)).klass, call, 0) != 0
    };
    let later = position.map_or(&[][..], |position| &of_vm[position..]);
    later.iter().copied().filter(is_callable).collect()
}
