//! What forked workers have of their own: their private memory, and the files that they loaded.

use super::{Cell, Limits, Line, Schema, Table};
use crate::analysis::{Place, Unit};
use crate::os::unshared::{Part, Private};
use crate::profile::{LateFile, Origin, Profile};
use crate::rows::Sums;
use crate::sort;
use serde_json::json;

/// A part with less of the private memory than this isn't shown.
const LEAST_PART: f64 = 0.01;

/// The files of one gem, or of the application, that were loaded after the fork.
#[derive(Default)]
pub struct LateLibrary {
    pub name: String,
    /// Each with its short name.
    pub files: Vec<(String, LateFile)>,
    pub bytes: f64,
}

/// Largest first.
pub fn late_libraries(profile: &Profile) -> Vec<LateLibrary> {
    let mut libraries = Sums::<String, LateLibrary>::default();
    for (path, &late) in profile.meta.workers.iter().flat_map(|it| &it.late_files) {
        let (origin, file) = profile.meta.roots.locate(path);
        let place = Place {
            file: file.into(),
            ..Place::named("", origin)
        };
        let library = libraries.at(place.library().unwrap_or(APPLICATION).into());
        library.bytes += late.bytes as f64;
        library.files.push((place.file, late));
    }
    let mut all = Vec::from_iter(
        libraries
            .into_rows()
            .map(|(name, it)| LateLibrary { name, ..it }),
    );
    sort::descending(&mut all, |library| library.bytes);
    all
}

pub const APPLICATION: &str = "(application)";

pub fn tables(profile: &Profile, limits: Limits) -> [Table; 2] {
    [private_parts(profile), late_files(profile, limits)]
}

fn private_parts(profile: &Profile) -> Table {
    let size = |(_, bytes): &(Part, Private)| bytes.copied as f64 + bytes.added as f64;
    let mut parts = Vec::from_iter(
        profile
            .meta
            .workers
            .iter()
            .flat_map(|it| it.private.clone()),
    );
    let whole: f64 = parts.iter().map(size).sum();
    parts.retain(|part| size(part) >= LEAST_PART * whole);
    sort::descending(&mut parts, size);
    let bytes = |amount: u64| Cell::Amount(amount as f64, Unit::Bytes);
    Schema::<(Part, Private)>::new("unshared", "private memory of the forked workers")
        .column("copied", "unshared", move |row| bytes(row.1.copied))
        .column("added", "new", move |row| bytes(row.1.added))
        .table(parts, |(part, _)| {
            Line::about(Place::named(name_of(part), Origin::Profiler))
        })
}

fn name_of(part: Part) -> &'static str {
    match part {
        Part::RubysHeap => "Ruby's heap",
        Part::Malloc => "malloc: code, strings, tables and C's memory",
        Part::HeapAndMalloc => "Ruby's heap and malloc",
        Part::Jit => "JIT code",
        Part::Stacks => "stacks",
        Part::LibrariesData => "libraries' data",
    }
}

fn late_files(profile: &Profile, limits: Limits) -> Table {
    let title = match profile
        .meta
        .workers
        .as_ref()
        .is_some_and(|it| it.lacks_early_files)
    {
        true => "loaded after the fork, beside what came before the profiler",
        false => "loaded after the fork",
    };
    let most_workers = |library: &LateLibrary| library.files.iter().map(|it| it.1.workers).max();
    let rows = late_libraries(profile).into_iter().take(limits.rows);
    Schema::<LateLibrary>::new("late_files", title)
        .column("source", "source", |it| Cell::Amount(it.bytes, Unit::Bytes))
        .column("count", "files", |it| Cell::count(it.files.len() as f64))
        .column("workers", "workers", move |it| {
            Cell::count(most_workers(it).unwrap_or(0) as f64)
        })
        .table(rows, |library| {
            let largest = library.files.iter().max_by_key(|it| it.1.bytes);
            let place = Place {
                file: largest.map(|it| it.0.clone()).unwrap_or_default(),
                ..Place::named(library.name, Origin::Profiler)
            };
            let files = library
                .files
                .iter()
                .map(|(file, late)| (file.clone(), json!(late.workers)));
            Line {
                tags: vec![("files", files.collect::<serde_json::Map<_, _>>().into())],
                ..Line::about(place)
            }
        })
}
