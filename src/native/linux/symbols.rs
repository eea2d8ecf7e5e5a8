//! Finds the functions at an address.

use super::elf::{self, DebugInfo, Symbols};
use super::library::Library;
use super::names;
use super::registry::{Interpreter, ReadGuard};
use crate::stack_table::Func;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

/// What is known of one address.
pub struct ResolvedAddress {
    pub library: Arc<Library>,
    /// Where the function starts, or else the address itself.
    start: u64,
    /// The function that was called, as opposed to any inlined into it.
    pub name: Option<Box<str>>,
    pub in_interpreter: bool,
    /// The functions and lines worth showing, leaf first.
    pub frames: Vec<(Arc<Func>, i32)>,
}

impl ResolvedAddress {
    pub fn is_in_library_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.library, &other.library)
    }

    /// Names count too, since a compiler may split a function into parts.
    pub fn is_in_function_of(&self, other: &Self) -> bool {
        self.is_in_library_of(other)
            && (self.start == other.start || (self.name.is_some() && self.name == other.name))
    }

    pub fn is_interpreter(&self, kind: fn(&str) -> bool) -> bool {
        self.in_interpreter && self.name.as_deref().is_some_and(kind)
    }
}

/// A library, and its file's contents once an address has needed them.
struct Source {
    library: Arc<Library>,
    contents: Option<(Symbols, Option<DebugInfo>)>,
}

#[derive(Default)]
pub struct Symbolizer {
    generation: u64,
    interpreter: Option<Arc<Interpreter>>,
    /// If several hold an address, the most recently loaded comes first.
    sources: Vec<Source>,
    places: FxHashMap<u64, Option<Arc<ResolvedAddress>>>,
    funcs: FxHashSet<Arc<Func>>,
}

impl Symbolizer {
    /// Switches to the latest list of libraries. It takes no lock, so a fork can't leave one held.
    pub fn refresh(&mut self) {
        let guard = ReadGuard::begin();
        let Some(snapshot) = guard
            .snapshot()
            .filter(|new| new.generation != self.generation)
        else {
            return;
        };
        let mut old = std::mem::take(&mut self.sources);
        self.sources.extend(snapshot.known.iter().map(|library| {
            let kept = old
                .iter_mut()
                .find(|source| Arc::ptr_eq(&source.library, library));
            Source {
                library: library.clone(),
                contents: kept.and_then(|source| source.contents.take()),
            }
        }));
        self.generation = snapshot.generation;
        self.interpreter = Some(snapshot.interpreter.clone());
        self.places.clear();
    }

    pub fn has_loop_symbols(&self) -> bool {
        self.interpreter
            .as_ref()
            .is_some_and(|interpreter| !interpreter.loops.is_empty())
    }

    /// None if no library ever held the address.
    pub fn place(&mut self, address: u64) -> Option<Arc<ResolvedAddress>> {
        if let Some(known) = self.places.get(&address) {
            return known.clone();
        }
        let place = self.look_up(address).map(Arc::new);
        self.places.insert(address, place.clone());
        place
    }

    fn look_up(&mut self, address: u64) -> Option<ResolvedAddress> {
        let source = self
            .sources
            .iter_mut()
            .find(|source| source.library.code.contains(&address))?;
        let library = source.library.clone();
        let (symbols, debug_info) = source.contents.get_or_insert_with(|| {
            (
                Symbols::matching(&library, |_| true).unwrap_or_default(),
                elf::debug_info(&library),
            )
        });
        let in_file = |address: u64| address.wrapping_sub(library.bias);
        let symbol = symbols.covering(address);
        let start = symbol
            .map(|symbol| symbol.range.start)
            .or(library.function_start(address))
            .unwrap_or(address);

        let mut levels = debug_info
            .as_ref()
            .map(|info| levels(info, in_file(address)))
            .unwrap_or_default();
        let mut called = levels.pop().unwrap_or_default();
        called.name = symbol
            .map(|symbol| names::readable(&symbol.name))
            .or(called.name);
        let name = called.name.clone();
        levels.retain(|inlined| inlined.name.is_some());
        levels.push(called);

        let in_interpreter = self
            .interpreter
            .as_ref()
            .is_some_and(|own| Arc::ptr_eq(&own.library, &library));
        if name.as_deref().is_some_and(names::is_start_up) {
            levels.clear();
        } else if in_interpreter {
            // A function that was inlined into the VM's glue is hidden with it.
            let folded = levels
                .iter()
                .rposition(|level| level.name.as_deref().is_none_or(names::is_vm_glue));
            levels.drain(..folded.map_or(0, |last| last + 1));
        }

        let file_name = library.file_name();
        let frames = levels.into_iter().map(|level| {
            let func = Func {
                name: level
                    .name
                    .unwrap_or_else(|| format!("{file_name}+{:#x}", in_file(start)).into()),
                path: level
                    .file
                    .unwrap_or_else(|| library.path.to_string_lossy().into()),
                absolute_path: format!("<native>{file_name}").into(),
                first_line: 0,
            };
            (self.share(func), level.line)
        });
        Some(ResolvedAddress {
            frames: frames.collect(),
            library,
            start,
            name,
            in_interpreter,
        })
    }

    fn share(&mut self, func: Func) -> Arc<Func> {
        let shared = self
            .funcs
            .get(&func)
            .cloned()
            .unwrap_or_else(|| Arc::new(func));
        self.funcs.insert(shared.clone());
        shared
    }
}

/// One of the functions at an address. Inlining makes several.
#[derive(Default)]
struct Level {
    name: Option<Box<str>>,
    file: Option<Box<str>>,
    line: i32,
}

/// Innermost first.
fn levels(info: &DebugInfo, address: u64) -> Vec<Level> {
    let Ok(mut frames) = info.find_frames(address).skip_all_loads() else {
        return Vec::new();
    };
    let level = |frame: addr2line::Frame<_>| Level {
        name: frame
            .function
            .and_then(|function| Some(names::readable(&function.raw_name().ok()?))),
        file: frame
            .location
            .as_ref()
            .and_then(|location| location.file)
            .map(Box::from),
        line: frame
            .location
            .and_then(|location| location.line?.try_into().ok())
            .unwrap_or(0),
    };
    std::iter::from_fn(|| frames.next().ok().flatten())
        .map(level)
        .collect()
}
