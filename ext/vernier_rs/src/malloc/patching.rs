//! Puts the hooks in every library. They are never taken out: without a tracker they only pass on.

use super::{hooks, sample};
use crate::sampler::LOADER;
use crate::vm::error;
use magnus::{Error, Ruby};
use std::sync::{MutexGuard, OnceLock, TryLockError};
use std::time::Duration;
use vernier_rs_core::native::{self, Redirect};
use vernier_rs_core::os::{self, signal};
use vernier_rs_core::panic::{contain, lock};
use vernier_rs_core::record::{RelaxedBool, RelaxedU64};

static REDIRECTS: OnceLock<Vec<Redirect>> = OnceLock::new();
/// The loader's count of changes when every library was last patched.
static PATCHED_AT: RelaxedU64 = RelaxedU64::new(0);
/// Some tracker needs new libraries to be patched.
pub static IS_WANTED: RelaxedBool = RelaxedBool::new(false);

/// Patches the libraries that are loaded, and proves that Ruby's own calls reach the hooks.
pub fn start(ruby: &Ruby) -> Result<(), Error> {
    let refuse = |reason: &str| error(ruby, format!("can't sample malloc: {reason}"));
    let interpreter = rb_sys::rb_profile_thread_frames as *const () as u64;
    let listed = {
        let _loader = lock(&LOADER);
        native::prepare(interpreter)
    };
    listed.map_err(|cause| refuse(&cause))?;
    if REDIRECTS.get().is_none() {
        let all = redirects(interpreter)
            .ok_or_else(|| refuse("malloc and free aren't one shared library's"))?;
        sample::prepare(all[0].real);
        REDIRECTS.get_or_init(|| all);
    }
    catch_up();
    if !sample::knows_rubys_allocators() {
        probe(ruby);
    }
    match sample::knows_rubys_allocators() {
        true => Ok(()),
        false => Err(refuse("this Ruby's calls of malloc can't be redirected")),
    }
}

/// Patches the libraries that have been loaded since the last time.
pub fn catch_up() {
    let Some(all) = REDIRECTS.get() else { return };
    // Another thread may load a library meanwhile, but not for ever.
    for _ in 0..5 {
        let changes = loader().map(|_loader| native::library_changes());
        let Some(changes) = changes.filter(|&it| it != PATCHED_AT.get()) else {
            return;
        };
        // A library's constructor may fork, which takes the mutex. So this waits without it.
        native::await_loads();
        let Some(_loader) = loader() else { return };
        native::refresh();
        // SAFETY: each hook calls its real function, and Ruby never unloads an extension. The
        // loads have been awaited, and the mutex keeps other callers out.
        match unsafe { native::redirect(all, changes) } {
            Some(0) => return PATCHED_AT.set(changes),
            // A thread that was binding a lazy slot may yet undo its change, so the next call looks again.
            Some(_) => return,
            None => {}
        }
    }
}

/// The caller may be the program's own `dlsym`, under any lock. So this gives up after 0.1 s.
fn loader() -> Option<MutexGuard<'static, ()>> {
    (0..100).find_map(|_| match LOADER.try_lock() {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(TryLockError::WouldBlock) => {
            std::thread::sleep(Duration::from_millis(1));
            None
        }
    })
}

/// Whoever loads a library looks up a function in it before calling any. A hook on `dlopen` would
/// change whose search path it uses.
extern "C" fn before_lookup() {
    if IS_WANTED.get() {
        let _ = signal::preserving_errno(|| signal::with_signals_blocked(|| contain(catch_up)));
    }
}

/// `malloc`'s is first. None unless one library, and not Ruby's, has the four basic functions.
fn redirects(interpreter: u64) -> Option<Vec<Redirect>> {
    // SAFETY: only the address is used.
    let find = |name| unsafe { os::function::<u64>(name) };
    let malloc = find("malloc")?;
    let allocator = native::code_of_library(malloc);
    let is_allocators = |name| find(name).is_some_and(|it| allocator.contains(&it));
    let is_whole = ["calloc", "realloc", "free"].into_iter().all(is_allocators);
    (is_whole && !allocator.contains(&interpreter)).then_some(())?;

    let redirect = |hook: hooks::Hook, spared| {
        let (name, real) = (hook.name, find(hook.name)?);
        hook.real.set(real);
        Some(Redirect {
            name,
            real,
            hook: hook.address,
            spared,
        })
    };
    let of_allocator = hooks::of_allocator()
        .into_iter()
        .filter(|hook| is_allocators(hook.name));
    let mut all = Vec::from_iter(of_allocator.filter_map(|hook| redirect(hook, Vec::new())));
    // The allocator's mappings are its blocks, and Ruby's are its heap, its stacks and its JIT's code.
    let of_mappings = hooks::of_mappings().into_iter();
    all.extend(of_mappings.filter_map(|hook| redirect(hook, vec![malloc, interpreter])));
    all.extend(find("dlsym").map(|real| Redirect {
        name: "dlsym",
        real,
        hook: native::lookup_hook(real, before_lookup),
        spared: Vec::new(),
    }));
    Some(all)
}

/// Calls each of Ruby's allocating functions, so that the hook learns the frames which they leave.
/// Those tell an extension's `ruby_xmalloc` from one that Ruby makes for an object.
fn probe(_ruby: &Ruby) {
    use rb_sys::{
        ruby_xcalloc, ruby_xfree, ruby_xmalloc, ruby_xmalloc2, ruby_xrealloc, ruby_xrealloc2,
    };
    let size = sample::PROBE_SIZE;
    sample::PROBING_THREAD.set(os::thread_handle());
    let calls: [&dyn Fn() -> *mut libc::c_void; 5] = [
        // SAFETY: the GVL is held, and the block is freed below.
        &|| unsafe { ruby_xmalloc(size) },
        // SAFETY: likewise.
        &|| unsafe { ruby_xmalloc2(1, size) },
        // SAFETY: likewise.
        &|| unsafe { ruby_xcalloc(1, size) },
        // SAFETY: likewise, and the smaller block is Ruby's too.
        &|| unsafe { ruby_xrealloc(ruby_xmalloc(1), size) },
        // SAFETY: likewise.
        &|| unsafe { ruby_xrealloc2(ruby_xmalloc(1), 1, size) },
    ];
    for call in calls {
        sample::plan(size);
        // The result is used after the call, so the call keeps a frame in this library.
        let block = magnus::rb_sys::protect(|| std::hint::black_box(call()) as _);
        // SAFETY: the block is Ruby's, and nothing else has its address.
        block
            .into_iter()
            .for_each(|block| unsafe { ruby_xfree(block as _) });
    }
    sample::plan(0);
    sample::PROBING_THREAD.set(0);
}
