//! What a row of a report stands for: a method, a line, a file, a gem or a class.

use crate::memory;
use crate::profile::{Origin, Profile, gem_file, gem_name};
use crate::stack_table::{Frame, FrameId, Func, StackTable};
use serde::Deserialize;

/// The gem's methods that the application's lines set off, and that call none of its work.
const OWN_WORK: &[&str] = &[
    "VernierRs::Hooks::ActiveSupport::Subscriber#call",
    "VernierRs::Helpers::Queries.finish",
    "VernierRs::Helpers::Routes.start",
    "VernierRs::SequelHook#mark",
    "VernierRs::Labels.set",
    "VernierRs::Labels.report_switch",
    "VernierRs::Request#start",
    "VernierRs::Request#finish",
];

/// The time under these is another thread's work, which has lines of its own.
const JOINS: [&str; 2] = ["Thread#join", "Thread#value"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grouping {
    Method,
    Line,
    /// The application's innermost line. Time in the libraries that it calls is charged to it.
    App,
    File,
    Gem,
    /// An object's class, or the one that a method belongs to.
    Class,
    /// The innermost file that is being required.
    Require,
    /// The sample's set of labels.
    Label,
    /// A line of a file, where C functions are one file.
    Frame,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub name: String,
    /// The short name of its file, if that isn't in `name`.
    pub file: String,
    /// Zero if it isn't known.
    pub line: i32,
    /// Where its source was.
    pub path: String,
    pub origin: Origin,
}

impl Place {
    pub fn named(name: impl Into<String>, origin: Origin) -> Self {
        Self {
            name: name.into(),
            file: String::new(),
            line: 0,
            path: String::new(),
            origin,
        }
    }

    pub fn of_method(profile: &Profile, func: &Func) -> Self {
        // The place, and the copies that a table of places and a report make of it.
        memory::require(4 * (func.name.len() + 2 * func.filename().len()));
        let (origin, file) = profile.meta.roots.locate_func(func);
        let place = Self::named(&*func.name, origin);
        if matches!(origin, Origin::CFunction | Origin::Profiler) {
            return place;
        }
        Self {
            file: file.into(),
            line: func.first_line,
            path: func.filename().into(),
            ..place
        }
    }

    /// Whether it is the application's code, and not a launcher's.
    pub fn is_applications(&self, profile: &Profile) -> bool {
        self.origin == Origin::App && !profile.meta.roots.is_launcher(&self.name, &self.path)
    }

    /// `file:line`, or as much of it as is known.
    pub fn location(&self) -> String {
        if self.line > 0 && !self.file.is_empty() {
            format!("{}:{}", self.file, self.line)
        } else {
            self.file.clone()
        }
    }

    /// The name of its gem, or of its part of the standard library.
    pub fn library(&self) -> Option<&str> {
        let in_stdlib = || {
            self.file
                .strip_prefix("rubylib:")?
                .split([':', '/', '.'])
                .find(|part| part.starts_with(char::is_alphabetic))
        };
        gem_file(&self.file)
            .map(|(folder, _)| gem_name(folder))
            .or_else(in_stdlib)
    }

    /// The place without what changes between runs or releases: folders and versions.
    /// The line goes too, unless `keeps_line`.
    pub fn stable(&self, keeps_line: bool) -> Self {
        Self {
            name: without_version(&self.name),
            file: without_version(&self.file),
            line: if keeps_line { self.line } else { 0 },
            path: String::new(),
            origin: self.origin,
        }
    }
}

impl Grouping {
    /// The place for a stack in which [`Self::place`] is None for every frame.
    pub fn outside(self) -> Option<Place> {
        match self {
            Self::Require => None,
            Self::App => Some(Place::named(
                "(outside the application's code)",
                Origin::Profiler,
            )),
            _ => Some(Place::named("(C functions)", Origin::CFunction)),
        }
    }

    /// None if the frame's weight belongs to its caller's place, as a C function's does to its
    /// line.
    pub fn place(self, profile: &Profile, frame: Frame) -> Option<Place> {
        let func = &profile.stacks[frame.func];
        let method = Place::of_method(profile, func);
        let is_built_in = matches!(method.origin, Origin::CFunction | Origin::Native)
            || method.file.starts_with("<internal:");
        Some(match self {
            Self::Method | Self::Label => method,
            Self::Class if method.origin == Origin::Native => return None,
            Self::Class => Place::named(owner(&func.name), Origin::Profiler),
            Self::App if OWN_WORK.contains(&&*func.name) => {
                Place::named("(the profiler's hooks)", Origin::Profiler)
            }
            Self::App if JOINS.contains(&&*func.name) => {
                Place::named("(waiting for other threads)", Origin::Profiler)
            }
            Self::App if !method.is_applications(profile) => return None,
            Self::Frame => {
                let file = profile.meta.roots.locate(func.filename()).1.into();
                Place {
                    file,
                    line: frame.line,
                    ..Place::named("", method.origin)
                }
            }
            Self::Line if method.origin == Origin::Native && frame.line > 0 => Place {
                line: frame.line,
                ..method
            },
            _ if is_built_in => return None,
            _ if method.origin == Origin::Profiler => method,
            Self::Line | Self::App => Place {
                line: frame.line,
                ..method
            },
            Self::File | Self::Require => Place::named(method.file, method.origin),
            Self::Gem => Place::named(library(&method), method.origin),
        })
    }
}

/// By stack, its innermost frame that `is_wanted`.
pub fn innermost_frames(
    table: &StackTable,
    is_wanted: impl Fn(Frame) -> bool,
) -> Vec<Option<FrameId>> {
    let wanted = memory::collect(table.frames.iter().map(|&frame| is_wanted(frame)));
    let mut innermost = memory::filled(None, table.stacks.len());
    for (index, node) in table.stacks.iter().enumerate() {
        innermost[index] = if wanted[node.frame.index()] {
            Some(node.frame)
        } else {
            node.parent.and_then(|parent| innermost[parent.index()])
        };
    }
    innermost
}

fn library(method: &Place) -> &str {
    match gem_file(&method.file) {
        Some((folder, _)) => gem_name(folder),
        None if method.origin == Origin::Stdlib => "(standard library)",
        None => "(application)",
    }
}

fn owner(method: &str) -> &str {
    // An anonymous class's name has the separators in it too.
    let skipped = if method.starts_with("#<") {
        method.find('>').unwrap_or(0)
    } else {
        0
    };
    match method[skipped..].find(['#', '.']) {
        Some(at) => &method[..skipped + at],
        None if method.starts_with('(') => method,
        None => "(top level)",
    }
}

fn without_version(file: &str) -> String {
    if let Some((folder, path)) = gem_file(file) {
        return format!("gem:{}:{path}", gem_name(folder));
    }
    let in_stdlib = file
        .strip_prefix("rubylib:")
        .and_then(|rest| rest.split_once(':'));
    in_stdlib.map_or(file.into(), |(_, path)| format!("rubylib:{path}"))
}
