//! What this process has of its own, if it is a forked worker.

use crate::vm::capabilities::Premise;
use crate::vm::foreign::VmGuard;
use crate::vm::internals::objspace;
use crate::vm::{gc, nogvl, text};
use magnus::value::Opaque;
use magnus::{Error, RArray, RString, Ruby};
use rustc_hash::FxHashSet;
use std::sync::OnceLock;
use vernier_rs_core::os::unshared::{self, HEAP_PAGE};
use vernier_rs_core::profile::{LateFile, Workers};
use vernier_rs_core::record::{RelaxedBool, RelaxedU64};

/// `$LOADED_FEATURES`, which is always the same Array.
static FEATURES: OnceLock<Opaque<RArray>> = OnceLock::new();
/// How many files had been required at the last fork, or if none was seen, as the gem loaded.
static EARLY_FILES: RelaxedU64 = RelaxedU64::new(0);
static HAS_SEEN_FORK: RelaxedBool = RelaxedBool::new(false);

/// Call as the extension loads.
pub fn watch_features(ruby: &Ruby) -> Result<(), Error> {
    let features: RArray = ruby.eval("$LOADED_FEATURES")?;
    ruby.gc_register_mark_object(features);
    FEATURES.get_or_init(|| features.into());
    EARLY_FILES.set(features.len() as u64);
    Ok(())
}

/// Call in a forked child. Calls nothing of the VM's that could allocate or raise.
pub fn note_fork() {
    // A collection, in a parent that forked without the GVL, may have protected the Array's page.
    let vm = VmGuard::acquire().filter(|_| !gc::is_running());
    if let Some((_vm, &features)) = vm.zip(FEATURES.get()) {
        // SAFETY: the VM is up, the Array is pinned, and no other thread is left to change it.
        EARLY_FILES.set(unsafe { Ruby::get_unchecked() }.get_inner(features).len() as u64);
        HAS_SEEN_FORK.set(true);
    }
}

/// None unless the process is a worker. With `finds_heap`, tells Ruby's heap from malloc's, which
/// finishes any collection that is under way. Runs Ruby code, and lets go of the GVL.
pub fn read(ruby: &Ruby, finds_heap: bool) -> Result<Option<Workers>, Error> {
    let (Some(in_cluster), Some(features)) = (
        nogvl::run(ruby, unshared::worker_count)?,
        FEATURES.get().map(|&it| ruby.get_inner(it)),
    ) else {
        return Ok(None);
    };
    let late = (EARLY_FILES.get() as usize..features.len())
        .filter_map(|at| features.entry::<RString>(at as isize).ok());
    let paths: Vec<_> = late
        .map(|path| text::to_text(ruby, path))
        .collect::<Result<_, _>>()?;
    let mut heap_pages = FxHashSet::default();
    if finds_heap && Premise::KnownRuby.holds() {
        objspace::each_page(ruby, |slots, _| {
            _ = heap_pages.insert(slots.start / HEAP_PAGE * HEAP_PAGE)
        });
    }
    let mut workers = Workers {
        count: 1,
        in_cluster,
        all_files: features.len() as u64,
        lacks_early_files: !HAS_SEEN_FORK.get(),
        is_compacted: gc::statistic(ruby, "compact_count") > 0,
        ..Workers::default()
    };
    nogvl::run(ruby, || {
        if unshared::each_private_page(&heap_pages, |part, bytes| workers.add_private(part, bytes))
            .is_none()
        {
            workers.private.clear();
        }
        for path in paths {
            let source = path
                .ends_with(".rb")
                .then(|| std::fs::metadata(&path).ok())
                .flatten();
            let bytes = source.map_or(0, |file| file.len());
            workers
                .late_files
                .insert(path, LateFile { workers: 1, bytes });
        }
        Some(workers)
    })
}
