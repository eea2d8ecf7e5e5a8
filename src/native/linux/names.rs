//! What a function's name says about it.

/// What compilers add to the name of a part or a copy of a function, and linkers to a version.
const SUFFIXES: &[&str] = &[
    ".cold",
    ".constprop.",
    ".isra.",
    ".llvm.",
    ".localalias",
    ".lto_priv.",
    ".part.",
    "@",
];

const LOOPS: &[&str] = &[
    "vm_exec",
    "vm_exec_core",
    "vm_exec_loop",
    "rb_vm_exec",
    "jit_exec",
    "jit_exec_exception",
];

/// Prefixes of the functions that call a C method.
const DISPATCH: &[&str] = &[
    "call_cfunc",
    "ractor_safe_call_cfunc",
    "vm_call0_cfunc",
    "vm_call_cfunc",
];

/// Prefixes of the VM's other functions that only dispatch, yield or set up a call.
const VM_GLUE: &[&str] = &[
    "call_thread_start_func",
    "co_start",
    "coroutine_",
    "fiber_entry",
    "invoke_block",
    "invoke_iseq_block",
    "nt_start_func",
    "rb_block_call",
    "rb_call0",
    "rb_call_super",
    "rb_catch",
    "rb_check_funcall",
    "rb_ec_",
    "rb_ensure",
    "rb_fiber_start",
    "rb_funcall",
    "rb_iterate",
    "rb_lambda_call",
    "rb_nogvl",
    "rb_proc_call",
    "rb_protect",
    "rb_rescue",
    "rb_thread_call_with",
    "rb_thread_io_blocking",
    "rb_vm_",
    "rb_vrescue",
    "rb_yield",
    "ruby_run_node",
    "send_internal",
    "thread_do_start",
    "thread_start_func",
    "vm_",
    "yield_under",
];

const START_UP: &[&str] = &[
    "main",
    "start_thread",
    "thread_start",
    "clone",
    "clone3",
    "libc_start_main",
    "libc_start_call_main",
    "libc_start_main_impl",
];

/// The name as a programmer would write it.
pub fn readable(symbol: &str) -> Box<str> {
    let name = without_suffixes(symbol);
    let is_mangled = name.starts_with("_Z") || name.starts_with("_R");
    if is_mangled {
        addr2line::demangle_auto(name.into(), None).into()
    } else {
        name.into()
    }
}

fn without_suffixes(symbol: &str) -> &str {
    // In a Rust symbol `..` separates the parts of a path, so `..cold` is no suffix.
    let is_suffix = |&at: &usize| {
        !symbol[..at].ends_with('.')
            && SUFFIXES
                .iter()
                .any(|suffix| symbol[at..].starts_with(suffix))
    };
    &symbol[..symbol
        .match_indices(['.', '@'])
        .map(|(at, _)| at)
        .find(is_suffix)
        .unwrap_or(symbol.len())]
}

/// Whether this symbol of the interpreter is a function that runs Ruby code, or a part of one.
pub fn is_loop(symbol: &str) -> bool {
    LOOPS.iter().any(|name| {
        symbol
            .strip_prefix(name)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    })
}

pub fn is_dispatch(name: &str) -> bool {
    DISPATCH.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether this function of the interpreter says nothing that the Ruby frames don't.
pub fn is_vm_glue(name: &str) -> bool {
    is_dispatch(name) || name == "rb_call" || VM_GLUE.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether a function of this name only passes on its caller's request for memory.
pub fn is_allocator(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let last = name
        .split(['(', '<'])
        .next()
        .unwrap_or_default()
        .rsplit("::")
        .next();
    let is_wrapper = |word: &&str| last.is_some_and(|last| last.contains(word));
    ["alloc", "dup", "operator new"].iter().any(is_wrapper)
        || name.contains("alloc::")
        || name.contains("allocator")
}

/// Whether a process or a thread begins in this function.
pub fn is_start_up(name: &str) -> bool {
    name == "_start" || START_UP.contains(&name.trim_start_matches('_'))
}
