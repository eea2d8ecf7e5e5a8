//! Publishes the list of loaded libraries.
//!
//! [`ReadGuard`] and [`Snapshot`] are used in signal handlers, and must not lock, allocate or
//! panic. The rest runs on ordinary threads, and never waits for a reader.

use super::cpu::{self, Section};
use super::elf::Symbols;
use super::library::{Library, each_mapped};
use super::names;
use crate::panic::lock;
use framehop::{Module, Unwinder};
use std::ops::{ControlFlow, Range};
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

static CURRENT: AtomicPtr<Snapshot> = AtomicPtr::new(ptr::null_mut());
/// If another thread is reading at a fork, the child's count never gets back to zero. The child
/// then keeps its old snapshots, which share their tables.
static READERS: AtomicUsize = AtomicUsize::new(0);
static REGISTRY: Mutex<Registry> = Mutex::new(Registry {
    changes: None,
    loaded: Vec::new(),
    current: None,
    retired: Vec::new(),
});

/// The library that holds Ruby.
pub struct Interpreter {
    pub library: Arc<Library>,
    /// The functions that run Ruby code. Empty if the library is stripped.
    pub loops: Vec<Range<u64>>,
}

/// The libraries at one moment. It never changes once published.
pub struct Snapshot {
    pub generation: u64,
    pub interpreter: Arc<Interpreter>,
    pub unwinder: cpu::Unwinder,
    /// The code of the loaded libraries, in order.
    code: Vec<Range<u64>>,
    /// The loaded libraries, and then the unloaded ones from the most recent.
    pub known: Vec<Arc<Library>>,
}

impl Snapshot {
    pub fn is_in_a_library(&self, address: u64) -> bool {
        let nearest = self.code.partition_point(|range| range.end <= address);
        self.code
            .get(nearest)
            .is_some_and(|range| range.contains(&address))
    }
}

/// Keeps snapshots from being freed.
pub struct ReadGuard(());

impl ReadGuard {
    pub fn begin() -> Self {
        READERS.fetch_add(1, SeqCst);
        Self(())
    }

    /// None before [`prepare`].
    pub fn snapshot(&self) -> Option<&Snapshot> {
        // SAFETY: a snapshot is freed only after it was replaced and then no reader was counted.
        // This reader was counted before the load, and stays so while the reference lives.
        unsafe { CURRENT.load(SeqCst).as_ref() }
    }
}

impl Drop for ReadGuard {
    fn drop(&mut self) {
        READERS.fetch_sub(1, SeqCst);
    }
}

/// Lists the libraries. The one that holds the function at `in_interpreter` is the interpreter.
pub fn prepare(in_interpreter: u64) -> Result<(), String> {
    let mut registry = lock(&REGISTRY);
    let has_changed = registry.rescan();
    let found = registry
        .loaded
        .iter()
        .find(|(library, _)| library.code.contains(&in_interpreter));
    let Some(library) = found.map(|(library, _)| library.clone()) else {
        // Forces the next call to scan again, and to publish what this scan found.
        registry.changes = None;
        return Err(format!(
            "native stacks need the interpreter's code, and no library holds {in_interpreter:#x}"
        ));
    };
    match registry
        .interpreter()
        .filter(|known| Arc::ptr_eq(&known.library, &library))
    {
        Some(known) if has_changed => registry.publish(known),
        Some(_) => {}
        None => registry.publish(Arc::new(Interpreter {
            loops: find_loops(&library),
            library,
        })),
    }
    registry.free_retired();
    Ok(())
}

/// Catches up with `dlopen` and `dlclose`. It makes no system call if there was neither.
pub fn refresh() {
    let mut registry = lock(&REGISTRY);
    let Some(interpreter) = registry.interpreter() else {
        return;
    };
    if registry.rescan() {
        registry.publish(interpreter);
    }
    registry.free_retired();
}

/// The code of the library that holds `address`. Empty if none does, or before [`prepare`].
pub fn code_of_library(address: u64) -> Range<u64> {
    let guard = ReadGuard::begin();
    let mut all = guard.snapshot().into_iter().flat_map(|it| &it.code);
    all.find(|code| code.contains(&address))
        .cloned()
        .unwrap_or_default()
}

fn find_loops(library: &Library) -> Vec<Range<u64>> {
    let Some(symbols) = Symbols::matching(library, names::is_loop) else {
        return Vec::new();
    };
    symbols.ranges().collect()
}

struct Registry {
    /// The loader's counts at the last scan.
    changes: Option<(u64, u64)>,
    loaded: Vec<(Arc<Library>, Module<Section>)>,
    /// Owns what [`CURRENT`] points to.
    current: Option<Arc<Snapshot>>,
    retired: Vec<Arc<Snapshot>>,
}

impl Registry {
    fn interpreter(&self) -> Option<Arc<Interpreter>> {
        self.current
            .as_ref()
            .map(|snapshot| snapshot.interpreter.clone())
    }

    /// False if nothing was loaded or unloaded since the last time.
    fn rescan(&mut self) -> bool {
        let (mut changes, mut loaded) = (self.changes, Vec::new());
        each_mapped(|mapped| {
            changes = Some(mapped.changes);
            if changes == self.changes {
                return ControlFlow::Break(());
            }
            let known = self
                .loaded
                .iter()
                .find(|(library, _)| mapped.is(library))
                .cloned();
            loaded.extend(known.or_else(|| {
                mapped
                    .copy()
                    .map(|(library, module)| (library.into(), module))
            }));
            ControlFlow::Continue(())
        });
        let has_changed = changes != self.changes;
        if has_changed {
            (self.changes, self.loaded) = (changes, loaded);
        }
        has_changed
    }

    fn publish(&mut self, interpreter: Arc<Interpreter>) {
        self.loaded.sort_by_key(|(library, _)| library.code.start);
        let mut unwinder = cpu::Unwinder::new();
        self.loaded
            .iter()
            .for_each(|(_, module)| unwinder.add_module(module.clone()));
        let mut known: Vec<_> = self
            .loaded
            .iter()
            .map(|(library, _)| library.clone())
            .collect();
        let code = known.iter().map(|library| library.code.clone()).collect();
        for old in self.current.iter().flat_map(|snapshot| &snapshot.known) {
            if !known
                .iter()
                .any(|new| new.code.start <= old.code.start && old.code.end <= new.code.end)
            {
                known.push(old.clone());
            }
        }
        let generation = self
            .current
            .as_ref()
            .map_or(1, |snapshot| snapshot.generation + 1);
        let snapshot = Arc::new(Snapshot {
            generation,
            interpreter,
            unwinder,
            code,
            known,
        });
        CURRENT.store(Arc::as_ptr(&snapshot).cast_mut(), SeqCst);
        self.retired.extend(self.current.replace(snapshot));
    }

    fn free_retired(&mut self) {
        if READERS.load(SeqCst) == 0 {
            self.retired.clear();
        }
    }
}
