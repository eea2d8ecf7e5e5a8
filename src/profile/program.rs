//! Finds the gem whose executable a process runs, and whether that gem is the application.

use super::{Origin, Profile, gem_file, gem_name};
use crate::memory;
use crate::stack_table::Func;

/// Gems and executables that exist to run the user's code, even if a profile shows none of it.
const HOSTS: &[&str] = &[
    "cucumber",
    "delayed_job",
    "falcon",
    "good_job",
    "irb",
    "jobs",
    "minitest",
    "passenger",
    "pitchfork",
    "pry",
    "puma",
    "rack",
    "rackup",
    "rails",
    "railties",
    "rake",
    "resque",
    "rspec",
    "rspec-core",
    "sidekiq",
    "spring",
    "unicorn",
];

/// Any other gem is a host if the user's code is on the stack for this share of the time on a CPU.
const LEAST_HOSTED: f64 = 0.1;

/// How many scripts may pass a command on, as `bin/bundle` does to `bin/rails`.
const MOST_SCRIPTS: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub gem: String,
    /// The gem does the work itself, as RuboCop does. Puma and RSpec run the user's code instead.
    pub is_application: bool,
}

impl Profile {
    /// Sets [`super::Roots::program`] from the stacks, so any tool's file has it.
    pub fn find_program(&mut self) {
        self.meta.roots.program = None;
        self.meta.roots.program = self.launched_gem().map(|gem| Program {
            is_application: !HOSTS.contains(&&*gem) && !self.runs_users_code(),
            gem,
        });
    }

    /// The gem that has the executable, or that a script is named after. `bundle exec` only passes
    /// the command on.
    fn launched_gem(&self) -> Option<String> {
        let gem_of = |func: &Func| {
            let file = self.meta.roots.locate(func.filename()).1;
            Some(gem_name(gem_file(&file)?.0).to_owned())
        };
        let funcs = || self.stacks.funcs.iter();
        let scripts = || funcs().filter(|func| is_executables_top(&func.name, func.filename()));
        let in_gem = scripts().filter_map(gem_of).find(|gem| gem != "bundler");
        in_gem.or_else(|| {
            let names = scripts().filter_map(|func| func.filename().rsplit('/').next());
            let is_gem = |name: &str| funcs().filter_map(gem_of).any(|gem| gem == name);
            let mut names = names.take(MOST_SCRIPTS);
            names
                .find(|name| HOSTS.contains(name) || is_gem(name))
                .map(String::from)
        })
    }

    fn runs_users_code(&self) -> bool {
        let table = &*self.stacks;
        let is_users = memory::collect(table.funcs.iter().map(|func| {
            self.meta.roots.locate_func(func).0 == Origin::App
                && !is_scripts_top(&func.name, func.filename())
        }));
        let mut has_users = memory::filled(false, table.stacks.len());
        for (index, node) in table.stacks.iter().enumerate() {
            has_users[index] = is_users[table[node.frame].func.index()]
                || node.parent.is_some_and(|up| has_users[up.index()]);
        }
        let samples = self.threads.iter().flat_map(|thread| &thread.samples);
        let (mut hosted, mut all) = (0.0, 0.0);
        for sample in samples.filter(|sample| sample.state.uses_cpu()) {
            all += sample.weight as f64;
            hosted += f64::from(has_users[sample.stack.index()]) * sample.weight as f64;
        }
        hosted > LEAST_HOSTED * all
    }
}

/// Whether the function is the top level of an executable or of `ruby -e`.
pub fn is_scripts_top(name: &str, path: &str) -> bool {
    is_executables_top(name, path) || (name, path) == ("<main>", "-e")
}

/// The top level of a file such as `bin/puma`, whose path may be a short name.
fn is_executables_top(name: &str, path: &str) -> bool {
    let mut parts = path.rsplit(['/', ':']);
    matches!(name, "<main>" | "<top (required)>" | "<compiled>")
        && parts.next().is_some_and(|file| !file.contains('.'))
        && matches!(parts.next(), Some("bin" | "exe" | "libexec"))
}
