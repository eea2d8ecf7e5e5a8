//! Tells from a file's path whose code it is.

use super::{Program, is_scripts_top};
use crate::stack_table::{C_FUNCTION_FILE, Func, NATIVE_FILE};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;

const RAILS_GEMS: [&str; 13] = [
    "actioncable",
    "actionmailbox",
    "actionmailer",
    "actionpack",
    "actiontext",
    "actionview",
    "activejob",
    "activemodel",
    "activerecord",
    "activestorage",
    "activesupport",
    "rails",
    "railties",
];

/// The folders that code was loaded from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Roots {
    /// The working directory at the start, if there was one.
    pub app: Option<String>,
    /// `Gem.path`.
    pub gems: Vec<String>,
    pub stdlib: String,
    pub ruby_version: String,
    /// The gem whose executable was run. No file keeps it.
    #[serde(skip)]
    pub program: Option<Program>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    App,
    Gem,
    Rails,
    Stdlib,
    CFunction,
    /// Machine code that an unwind found.
    #[serde(rename = "machine_code")]
    Native,
    /// One of the profiler's placeholders, which have no file.
    Profiler,
}

impl Roots {
    /// A function's origin and file. A native one's file is its source, or else its library.
    pub fn locate_func<'a>(&self, func: &'a Func) -> (Origin, Cow<'a, str>) {
        let (origin, file) = self.locate(func.filename());
        match func.absolute_path.strip_prefix(NATIVE_FILE) {
            Some(library) if func.path.ends_with(library) => (Origin::Native, library.into()),
            Some(_) => (Origin::Native, file),
            None => (origin, file),
        }
    }

    /// A file's origin, and a short name for it that leaves out where things are installed.
    pub fn locate<'a>(&self, path: &'a str) -> (Origin, Cow<'a, str>) {
        if let Some((folder, file)) = self.in_gem(path) {
            return (
                self.gem_origin(folder),
                format!("gem:{folder}:{file}").into(),
            );
        }
        if let Some(file) = below(&self.stdlib, path) {
            return (
                Origin::Stdlib,
                format!("rubylib:{}:{file}", self.ruby_version).into(),
            );
        }
        // Not every gem is in a gem's folder: Debian installs some as plain files, and Bundler
        // takes a path.
        if let Some((_, file)) = path
            .split_once("/vendor_ruby/")
            .or_else(|| path.split_once("/site_ruby/"))
        {
            return (
                Origin::Stdlib,
                format!("rubylib:{}:{file}", self.ruby_version).into(),
            );
        }
        if let Some((version, file)) = in_any_stdlib(path).filter(|_| !path.starts_with('<')) {
            return (Origin::Stdlib, format!("rubylib:{version}:{file}").into());
        }
        if let Some(at) = path
            .find("/lib/vernier_rs/")
            .or_else(|| path.find("/lib/vernier_rs.rb"))
        {
            return (
                Origin::Gem,
                format!(
                    "gem:vernier_rs-{}:{}",
                    env!("CARGO_PKG_VERSION"),
                    &path[at + 1..]
                )
                .into(),
            );
        }
        let origin = match path {
            "" => Origin::Profiler,
            C_FUNCTION_FILE => Origin::CFunction,
            _ if path.starts_with("<internal:") || path.starts_with("rubylib:") => Origin::Stdlib,
            _ => gem_file(path).map_or(Origin::App, |(folder, _)| self.gem_origin(folder)),
        };
        (
            origin,
            self.app
                .as_ref()
                .and_then(|app| below(app, path))
                .unwrap_or(path)
                .into(),
        )
    }

    /// Whether the function only starts the program, as the top level of a binstub does. A script
    /// in the application's folder that starts no gem is the user's own work.
    pub fn is_launcher(&self, name: &str, path: &str) -> bool {
        let is_elsewhere = || path == "-e" || self.locate(path).1.starts_with('/');
        is_scripts_top(name, path) && (self.program.is_some() || is_elsewhere())
    }

    /// Takes another process's application and standard library, where this one has none.
    pub fn fill_in(&mut self, other: &Self) {
        self.app = self.app.take().or_else(|| other.app.clone());
        self.program = self.program.take().or_else(|| other.program.clone());
        if self.stdlib.is_empty() {
            (self.stdlib, self.ruby_version) = (other.stdlib.clone(), other.ruby_version.clone());
        }
    }

    fn gem_origin(&self, folder: &str) -> Origin {
        let name = gem_name(folder);
        match &self.program {
            Some(program) if program.is_application && program.gem == name => Origin::App,
            _ if RAILS_GEMS.contains(&name) => Origin::Rails,
            _ => Origin::Gem,
        }
    }

    /// The gem's folder, and the file's path within it.
    fn in_gem<'a>(&self, path: &'a str) -> Option<(&'a str, &'a str)> {
        let known = self.gems.iter().find_map(|home| {
            let rest = below(home, path)?;
            below("gems", rest)
                .or_else(|| below("bundler/gems", rest))?
                .split_once('/')
        });
        // A standalone bundle's gems aren't under `Gem.path`, and another tool's file has no such
        // list.
        known.or_else(|| {
            (path.rsplit_once("/gems/").map(|it| it.1))
                .or_else(|| below("gems", path))?
                .split_once('/')
                .filter(|(folder, _)| version_at(folder).is_some())
        })
    }
}

/// The version and the file, in a path such as `/usr/lib/ruby/3.4.0/set.rb`. Another tool's file
/// doesn't say where the standard library is.
fn in_any_stdlib(path: &str) -> Option<(&str, &str)> {
    let (version, file) = path.rsplit_once("/lib/ruby/")?.1.split_once('/')?;
    (version.starts_with(|c: char| c.is_ascii_digit())).then_some((version, file))
}

fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    path.strip_prefix(folder)
        .filter(|_| !folder.is_empty())?
        .strip_prefix('/')
}

/// The gem's folder and the path within it, from a short name that [`Roots::locate`] gave.
pub fn gem_file(short: &str) -> Option<(&str, &str)> {
    short.strip_prefix("gem:")?.split_once(':')
}

/// A folder is the gem's name, and then a version and a platform, or the commit that Bundler
/// checked out.
pub fn gem_name(folder: &str) -> &str {
    &folder[..version_at(folder)
        .or(folder.rfind('-'))
        .unwrap_or(folder.len())]
}

/// Where the dash before a version such as `7.2` is.
fn version_at(folder: &str) -> Option<usize> {
    let is_version = |rest: &str| {
        rest.split_once('.')
            .is_some_and(|(major, _)| major.parse::<u32>().is_ok())
    };
    folder
        .match_indices('-')
        .map(|(at, _)| at)
        .find(|&at| is_version(&folder[at + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_told_apart_and_shortened() {
        let roots = Roots {
            app: Some("/app".into()),
            gems: vec!["/app/vendor".into()],
            stdlib: "/ruby/3.4.0".into(),
            ruby_version: "3.4.8".into(),
            program: None,
        };
        for (path, origin, short) in [
            ("/app/lib/a.rb", Origin::App, "lib/a.rb"),
            ("/apple/a.rb", Origin::App, "/apple/a.rb"),
            (
                "/app/vendor/gems/rails-i18n-7.0/a.rb",
                Origin::Gem,
                "gem:rails-i18n-7.0:a.rb",
            ),
            (
                "/app/vendor/gems/actionview-7.2/a/b.rb",
                Origin::Rails,
                "gem:actionview-7.2:a/b.rb",
            ),
            (
                "/app/vendor/bundler/gems/rails-ab12/a.rb",
                Origin::Rails,
                "gem:rails-ab12:a.rb",
            ),
            ("/srv/gems/rack-3.1/a.rb", Origin::Gem, "gem:rack-3.1:a.rb"),
            (
                "/app/gems/my-engine/a.rb",
                Origin::App,
                "gems/my-engine/a.rb",
            ),
            ("/ruby/3.4.0/set.rb", Origin::Stdlib, "rubylib:3.4.8:set.rb"),
            (
                "/usr/lib/ruby/vendor_ruby/a.rb",
                Origin::Stdlib,
                "rubylib:3.4.8:a.rb",
            ),
            ("<internal:kernel>", Origin::Stdlib, "<internal:kernel>"),
            ("<cfunc>", Origin::CFunction, "<cfunc>"),
            (
                "gem:railties-7.2-x86_64-linux:a.rb",
                Origin::Rails,
                "gem:railties-7.2-x86_64-linux:a.rb",
            ),
        ] {
            assert_eq!(roots.locate(path), (origin, short.into()));
        }
    }
}
