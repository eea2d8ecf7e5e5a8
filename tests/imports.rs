//! The files of `src/report/` import one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// A module's path below `crate`.
type Module = Vec<String>;

fn read_modules(path: &Path, module: Module, sources: &mut BTreeMap<Module, String>) {
    for entry in fs::read_dir(path).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_string_lossy().into_owned();
        let mut module = module.clone();
        module.extend((name != "mod").then_some(name));
        if path.is_dir() {
            read_modules(&path, module, sources);
        } else {
            sources.insert(module, fs::read_to_string(path).unwrap());
        }
    }
}

/// Every path in a file's code, with the braces of `use` multiplied out. Its tests are left out.
fn paths_in(source: &str) -> Vec<Module> {
    let code = source.split("#[cfg(test)]").next().unwrap().lines();
    let code = Vec::from_iter(code.filter(|line| !line.trim_start().starts_with("//"))).join(" ");
    let (mut paths, mut prefixes) = (Vec::new(), vec![String::new()]);
    for token in code.split_inclusive(|c: char| !c.is_alphanumeric() && !"_:".contains(c)) {
        let word = token.trim_end_matches(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
        let path = prefixes.last().unwrap().clone() + word;
        if token.ends_with("::{") {
            prefixes.push(path);
            continue;
        }
        if !word.is_empty() && path.contains("::") {
            paths.push(path.split("::").map(String::from).collect());
        }
        if token.ends_with('}') && prefixes.len() > 1 {
            prefixes.pop();
        }
    }
    paths
}

#[test]
fn the_reports_have_no_import_cycle() {
    let mut sources = BTreeMap::new();
    read_modules(Path::new("src/report"), vec!["report".into()], &mut sources);
    let imports_of = |(module, source): (&Module, &String)| {
        let files = paths_in(source).into_iter().filter_map(|path| {
            let mut target = match &*path[0] {
                "crate" => path[1..].to_vec(),
                "super" => [&module[..module.len() - 1], &path[1..]].concat(),
                _ => [&module[..], &path].concat(),
            };
            while !sources.contains_key(&target) {
                target.pop()?;
            }
            Some(target).filter(|target| target != module)
        });
        (module.clone(), BTreeSet::from_iter(files))
    };
    let mut left = BTreeMap::from_iter(sources.iter().map(imports_of));
    assert!(left.values().flatten().count() > sources.len());

    // What remains after the files that import none of the rest are gone is a cycle, or imports one.
    let is_free =
        |left: &BTreeMap<_, _>, files: &BTreeSet<_>| !files.iter().any(|it| left.contains_key(it));
    while let Some((free, _)) = left.iter().find(|(_, files)| is_free(&left, files)) {
        left.remove(&free.clone());
    }
    assert_eq!(Vec::from_iter(left.keys().map(|it| it.join("::"))), [""; 0]);
}
