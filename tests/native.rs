//! Unwinds real signal contexts, through a small interpreter and extensions written in C.

#![cfg(all(target_os = "linux", not(loom)))]

#[path = "support/signal.rs"]
mod signal;

use libc::{c_int, c_void, siginfo_t};
use signal::handle;
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::ffi::CString;
use std::hint::black_box;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{LazyLock, Mutex, MutexGuard};
use std::{fs, mem, ptr};
use vernier_rs_core::native::{self, BOUNDARY, RubyFrame, Scratch, Weaver, Woven};
use vernier_rs_core::panic;
use vernier_rs_core::stack_table::Func;

/// Each function takes a list of functions, and calls the first with the rest.
const PRELUDE: &str = "
typedef void (*step)(void **);
#define NEXT ((step)*rest)(rest + 1)
#define STEP(name) __attribute__((noinline)) void name(void **rest) \\
    { NEXT; __asm__ volatile(\"nop\"); }
";
const INTERPRETER: &str = "
STEP(vm_exec_core) STEP(vm_call_cfunc) STEP(rb_yield)
STEP(rb_funcallv) STEP(rb_ary_each) STEP(match_at)
";
const EXTENSION: &str = "
STEP(ext_each) STEP(ext_parse) STEP(helper) STEP(_ZN6parser4scanEi)
void ext_tail(void **rest) { NEXT; }
static inline __attribute__((always_inline))
void inlined(void **rest) { NEXT; __asm__ volatile(\"nop\"); }
void ext_inlining(void **rest) { inlined(rest); }
static STEP(hidden)
void ext_hiding(void **rest) { hidden(rest); __asm__ volatile(\"nop\"); }
";

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    static SCRATCH: RefCell<Box<Scratch>> = RefCell::new(Scratch::new());
    static TAKEN: RefCell<Taken> = const {
        RefCell::new(Taken { addresses: [0; 512], length: 0, allocations: 0, top: 0 })
    };
}

struct Taken {
    addresses: [u64; 512],
    length: usize,
    allocations: usize,
    /// An address in the handler's frame.
    top: usize,
}

struct Counting;

// SAFETY: it passes every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the block came from the system's allocator, with this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

struct Fixture {
    handle: usize,
    path: PathBuf,
}

impl Fixture {
    fn load(name: &str, source: &str, flag: &str) -> Self {
        let directory = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("native");
        let (file, path) = (
            directory.join(format!("{name}.c")),
            directory.join(format!("{name}.so")),
        );
        fs::create_dir_all(&directory).unwrap();
        fs::write(&file, [PRELUDE, source].concat()).unwrap();
        let flags = [
            "-O2",
            "-shared",
            "-fPIC",
            "-fomit-frame-pointer",
            flag,
            "-o",
        ];
        assert!(
            Command::new("cc")
                .args(flags)
                .arg(&path)
                .arg(&file)
                .status()
                .unwrap()
                .success()
        );
        let name = CString::new(path.to_str().unwrap()).unwrap();
        // SAFETY: the library has no initialisers.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_NOW) } as usize;
        assert_ne!(handle, 0);
        Self { handle, path }
    }

    fn find(&self, name: &str) -> Option<u64> {
        let name = CString::new(name).unwrap();
        // SAFETY: the library is still open.
        Some(unsafe { libc::dlsym(self.handle as *mut c_void, name.as_ptr()) } as u64)
            .filter(|&at| at != 0)
    }
}

static RUBY: LazyLock<Fixture> = LazyLock::new(|| Fixture::load("ruby", INTERPRETER, "-g"));
static EXT: LazyLock<Fixture> = LazyLock::new(|| Fixture::load("ext", EXTENSION, "-g"));
/// Shared, because reading this executable's debug information is slow.
static WEAVER: LazyLock<Mutex<Weaver>> = LazyLock::new(Mutex::default);

fn address(name: &str) -> u64 {
    RUBY.find(name).or_else(|| EXT.find(name)).unwrap()
}

/// The list of libraries is global, so tests take turns.
fn prepared() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = panic::lock(&TURN);
    LazyLock::force(&EXT);
    native::prepare(address("rb_yield")).unwrap();
    SCRATCH.with(|_| ());
    handle(libc::SIGUSR1, 0, take_stack);
    turn
}

fn read_word(address: u64) -> Option<u64> {
    // SAFETY: the stacks that it is used on are intact, and end in a frame that says so.
    Some(unsafe { (address as *const u64).read() })
}

extern "C" fn take_stack(_: c_int, _: *mut siginfo_t, context: *mut c_void) {
    TAKEN.with_borrow_mut(|taken| {
        SCRATCH.with_borrow_mut(|scratch| {
            let before = ALLOCATIONS.get();
            taken.top = black_box(&raw const before) as usize;
            // SAFETY: the context is the kernel's.
            taken.length =
                unsafe { native::unwind(scratch, context, &mut read_word, &mut taken.addresses) };
            taken.allocations = ALLOCATIONS.get() - before;
        })
    });
}

#[inline(never)]
extern "C" fn sample(_: *const u64) {
    // SAFETY: the signal has a handler.
    black_box(unsafe { libc::raise(libc::SIGUSR1) });
}

fn taken() -> Vec<u64> {
    TAKEN.with_borrow(|taken| {
        assert_eq!(taken.allocations, 0);
        taken.addresses[..taken.length].to_vec()
    })
}

/// Has these functions call each other, root first. The stack starts at the last of them.
fn stack_through(functions: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let steps: Vec<u64> = functions
        .into_iter()
        .chain([sample as *const () as u64])
        .collect();
    // SAFETY: every step has this signature, and the last calls no other.
    unsafe { mem::transmute::<u64, extern "C" fn(*const u64)>(steps[0])(steps[1..].as_ptr()) };
    let (stack, mut weaver) = (taken(), panic::lock(&WEAVER));
    let own = stack
        .iter()
        .position(|&at| labels(&[], weaver.weave(&[], &[at])).contains(&"native::sample".into()));
    stack[own.unwrap() + 1..].to_vec()
}

fn stack_of(names: &str) -> Vec<u64> {
    stack_through(names.split_whitespace().map(address))
}

fn labels(ruby: &[&str], woven: Vec<Woven>) -> Vec<String> {
    let label = |frame| match frame {
        Woven::Ruby(index) => format!("[{}]", ruby[index]),
        Woven::Native(func, _) => func.name.to_string(),
    };
    woven.into_iter().map(label).collect()
}

/// Root first. A Ruby frame is `rb`, or the name of a C method's function.
fn weave(ruby: &str, native: &[u64]) -> String {
    let names: Vec<_> = ruby.split_whitespace().rev().collect();
    let frames: Vec<_> = names
        .iter()
        .map(|&name| RubyFrame {
            entry: (name != "rb").then(|| address(name)),
        })
        .collect();
    let mut labels = labels(&names, panic::lock(&WEAVER).weave(&frames, native));
    labels.reverse();
    labels.join(" ")
}

fn native_frames(stack: &[u64]) -> Vec<(Func, i32)> {
    let frame = |woven: Woven| {
        if let Woven::Native(func, line) = woven {
            Some((Func::clone(&func), line))
        } else {
            None
        }
    };
    panic::lock(&WEAVER)
        .weave(&[], stack)
        .into_iter()
        .filter_map(frame)
        .collect()
}

#[test]
fn rust_frames_are_found_on_both_sides_of_libc() {
    extern "C" fn compare(_: *const c_void, _: *const c_void) -> c_int {
        sample(ptr::null());
        black_box(0)
    }
    #[inline(never)]
    fn sort() {
        let mut numbers = [2u8, 1];
        // SAFETY: the sizes are the array's.
        unsafe { libc::qsort(numbers.as_mut_ptr().cast(), 2, 1, Some(compare)) };
        black_box(numbers);
    }
    let _turn = prepared();
    sort();
    let frames = native_frames(&taken());
    let at = |name: &str| {
        frames
            .iter()
            .position(|(func, _)| func.name.ends_with(name))
            .expect(name)
    };
    assert!(at("native::sample") < at("::compare") && at("::compare") + 1 < at("::sort"));
    assert!(
        frames[at("::compare") + 1]
            .0
            .absolute_path
            .starts_with("<native>libc.so")
    );
    assert!(
        !frames
            .last()
            .unwrap()
            .0
            .absolute_path
            .starts_with("<native>libc.so"),
        "start-up frames stay"
    );
}

#[test]
fn calls_between_ruby_and_c_keep_their_order() {
    let _turn = prepared();
    let stack = stack_of(
        "vm_exec_core vm_call_cfunc ext_each helper rb_yield
         vm_exec_core vm_call_cfunc rb_ary_each rb_yield
         vm_exec_core vm_call_cfunc ext_parse match_at",
    );
    assert!(!stack.windows(2).any(|pair| pair == [BOUNDARY; 2]));
    let ruby = "rb ext_each rb rb_ary_each rb ext_parse";
    let inner = "[rb] [rb_ary_each] [rb] [ext_parse] ext_parse match_at";
    assert_eq!(
        weave(ruby, &stack),
        format!("[rb] [ext_each] ext_each helper {inner}")
    );
    assert_eq!(
        weave(ruby, &stack[..4]),
        format!("[rb] [ext_each] {inner}"),
        "when cut off"
    );
    assert_eq!(weave("rb ext_each", &[]), "[rb] [ext_each]");
    assert_eq!(
        weave("rb ext_each", &[BOUNDARY, 7, u64::MAX]),
        "[rb] [ext_each]"
    );
}

#[test]
fn c_methods_that_call_each_other_are_split_at_their_functions() {
    let _turn = prepared();
    let calls = "vm_exec_core ext_each ext_each rb_funcallv vm_call_cfunc ext_parse helper";
    let expected = "[rb] [ext_each] ext_each ext_each [ext_parse] ext_parse helper";
    assert_eq!(weave("rb ext_each ext_parse", &stack_of(calls)), expected);
    let deeper = stack_of(&format!("{calls} rb_yield vm_exec_core match_at"));
    assert_eq!(
        weave("rb ext_each ext_parse rb", &deeper),
        format!("{expected} [rb] match_at")
    );
}

#[test]
fn frames_after_a_tail_call_stay_with_their_method() {
    let _turn = prepared();
    let stack = stack_of(
        "vm_exec_core vm_call_cfunc ext_tail helper rb_yield
         vm_exec_core vm_call_cfunc ext_tail helper",
    );
    assert_eq!(
        weave("rb ext_tail rb ext_tail", &stack),
        "[rb] [ext_tail] helper [rb] [ext_tail] helper"
    );
}

#[test]
fn inlined_and_mangled_functions_have_names_and_lines() {
    let _turn = prepared();
    let stack = stack_of("vm_exec_core ext_inlining _ZN6parser4scanEi");
    assert_eq!(
        weave("rb", &stack),
        "[rb] ext_inlining inlined parser::scan(int)"
    );
    let (func, line) = &native_frames(&stack)[1];
    assert!(func.path.ends_with("/ext.c"));
    assert_eq!(&*func.absolute_path, "<native>ext.so");
    let source = [PRELUDE, EXTENSION].concat();
    assert!(
        source
            .lines()
            .nth(*line as usize - 1)
            .unwrap()
            .contains("void inlined(")
    );
}

#[test]
fn a_stripped_library_loaded_later_is_unwound_and_remembered() {
    let _turn = prepared();
    let late = Fixture::load("late", EXTENSION, "-s");
    native::refresh();
    let stack = stack_through([address("vm_exec_core"), late.find("ext_hiding").unwrap()]);
    // SAFETY: nothing of the library is used again.
    unsafe { libc::dlclose(late.handle as *mut c_void) };
    native::refresh();
    let woven = weave("rb", &stack);
    assert!(woven.starts_with("[rb] ext_hiding late.so+0x"), "{woven}");
    fs::copy(&RUBY.path, &late.path).unwrap();
    let afresh = || labels(&[], Weaver::new().weave(&[], &stack[..2])).join(" ");
    assert_eq!(
        afresh().matches("late.so+0x").count(),
        2,
        "a changed file gives no names"
    );
    fs::remove_file(&late.path).unwrap();
    assert_eq!(afresh().matches("late.so+0x").count(), 2);
}

#[test]
fn an_interpreter_with_no_symbol_for_its_loop_still_weaves() {
    let _turn = prepared();
    let bare = Fixture::load(
        "bare",
        "static STEP(loop) void *run(void) { return loop; }",
        "-s",
    );
    // SAFETY: that is the function's signature.
    let run = unsafe { mem::transmute::<u64, extern "C" fn() -> u64>(bare.find("run").unwrap())() };
    native::prepare(run).unwrap();
    for depth in [1, 50] {
        let calls = [
            vec![run, address("ext_each")],
            vec![run; depth],
            vec![address("ext_parse")],
        ];
        let woven = weave("rb ext_each rb ext_parse", &stack_through(calls.concat()));
        assert_eq!(woven, "[rb] [ext_each] ext_each [rb] [ext_parse] ext_parse");
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn generated_code_is_a_boundary_that_the_walk_gets_past() {
    // push r13; push r12; push rbx; mov rax, [rdi]; add rdi, 8; call rax; pop rbx; pop r12; pop
    // r13; ret
    let code = b"\x41\x55\x41\x54\x53\x48\x8b\x07\x48\x83\xc7\x08\xff\xd0\x5b\x41\x5c\x41\x5d\xc3";
    let _turn = prepared();
    // SAFETY: the page is new, and larger than the code.
    let jit = unsafe {
        let page = libc::mmap(
            ptr::null_mut(),
            4096,
            libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
            -1,
            0,
        );
        ptr::copy(code.as_ptr(), page.cast(), code.len());
        assert_eq!(
            libc::mprotect(page, 4096, libc::PROT_READ | libc::PROT_EXEC),
            0
        );
        page as u64
    };
    let outer = ["vm_exec_core", "ext_each", "rb_yield", "vm_exec_core"].map(address);
    let stack = stack_through(outer.into_iter().chain([jit, address("ext_parse")]));
    assert_eq!(
        weave("rb ext_each rb ext_parse", &stack),
        "[rb] [ext_each] ext_each [rb] [ext_parse] ext_parse"
    );
}

#[test]
fn a_garbage_context_reads_only_near_its_stack_pointer() {
    let _turn = prepared();
    let (mut scratch, mut random) = (Scratch::new(), fastrand::Rng::with_seed(1));
    let code = [
        address("helper"),
        address("rb_yield"),
        libc::qsort as *const () as u64,
    ];
    let mut word = || match random.u8(..5) {
        0 => random.u64(..),
        1 => random.u64(..64).wrapping_sub(32),
        2 => 0x7000_0000 + random.u64(..64) * 8,
        _ => code[random.usize(..3)] + random.u64(..4096),
    };
    for _ in 0..20_000 {
        // SAFETY: the structure is integers and raw pointers.
        let mut context: libc::ucontext_t = unsafe { mem::zeroed() };
        let (pc, sp, fp, machine) = (word(), word(), word(), &mut context.uc_mcontext);
        #[cfg(target_arch = "x86_64")]
        for (register, value) in [
            (libc::REG_RIP, pc),
            (libc::REG_RSP, sp),
            (libc::REG_RBP, fp),
        ] {
            machine.gregs[register as usize] = value as i64;
        }
        #[cfg(target_arch = "aarch64")]
        {
            (machine.pc, machine.sp, machine.regs[29]) = (pc, sp, fp);
        }
        let mut read = |at: u64| {
            assert!(at & 7 == 0 && at >= sp.saturating_sub(128) && at < sp.saturating_add(8 << 20));
            Some(word())
        };
        // SAFETY: it is a `ucontext_t`.
        let depth = unsafe {
            native::unwind(
                &mut scratch,
                (&raw mut context).cast(),
                &mut read,
                &mut [0; 16],
            )
        };
        assert!(depth <= 16);
    }
    assert!(native::prepare(1).unwrap_err().contains("0x1"));
}

#[test]
fn unwinding_fits_on_a_small_signal_stack() {
    const PAINT: u8 = 0xa5;
    let _turn = prepared();
    handle(libc::SIGUSR1, libc::SA_ONSTACK, take_stack);
    let mut memory = vec![PAINT; 256 << 10];
    let ours = libc::stack_t {
        ss_sp: memory.as_mut_ptr().cast(),
        ss_flags: 0,
        ss_size: memory.len(),
    };
    let mut before = ours;
    // SAFETY: the memory outlives its use, which ends at the second call.
    unsafe {
        libc::sigaltstack(&ours, &mut before);
        stack_of("vm_exec_core ext_each");
        libc::sigaltstack(&before, ptr::null_mut());
    }
    let lowest = memory.as_ptr() as usize + memory.iter().position(|&byte| byte != PAINT).unwrap();
    let used = TAKEN.with_borrow(|taken| taken.top) - lowest;
    println!("unwind used {used} bytes of stack");
    assert!(
        used < if cfg!(debug_assertions) {
            32 << 10
        } else {
            5 << 10
        },
        "{used} bytes"
    );
}

#[test]
fn the_types_can_cross_threads() {
    fn sendable<T: Send>() {}
    sendable::<(Scratch, Weaver)>();
}
