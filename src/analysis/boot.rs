//! Tells from stacks which file was being loaded, and for which gem or initializer.

use super::{Place, Selection};
use crate::memory;
use crate::profile::{LabelsId, Origin, Profile, Sample, Thread};
use crate::stack_table::{Func, FuncId, StackId, StackTable};

const INITIALIZER_RUN: &str = "Rails::Initializable::Initializer#run";
/// How many files deep one sample's loader is looked for.
const MOST_NESTED: usize = 100;

/// What a frame does towards loading code.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// `require`, or what RubyGems, Bundler, Bootsnap and Zeitwerk wrap it in.
    Require,
    Load,
    /// A loaded file's own code. From cached bytecode, it has the name of a script's.
    File,
    Other,
}

pub struct Loads<'a> {
    profile: &'a Profile,
    roles: Vec<Role>,
    /// By stack, the outermost wrapper of a loader that has yet to begin its file.
    pending: Vec<Option<StackId>>,
    /// By stack, its innermost file.
    files: Vec<Option<StackId>>,
}

/// Some of the boot's time, and the stacks that say whose it is.
pub struct BootPart {
    pub stack: StackId,
    /// The innermost file of the application's, or the one that began a gem's loading.
    pub owner: StackId,
    pub initializer: Option<StackId>,
    pub seconds: f64,
}

impl<'a> Loads<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let table = &*profile.stacks;
        let mut roles = memory::collect(table.funcs.iter().map(role_by_name));
        for node in &table.stacks {
            let func = table[node.frame].func;
            if node
                .parent
                .is_some_and(|up| roles[table.leaf(up).func.index()].is_loader())
                && matches!(&*table[func].name, "<main>" | "<compiled>")
            {
                roles[func.index()] = Role::File;
            }
        }
        let role = |stack| roles[table.leaf(stack).func.index()];
        let pending = inherited(table, |stack, above: Option<StackId>| match role(stack) {
            Role::Require | Role::Load => above.or(Some(stack)),
            Role::File => None,
            Role::Other => above,
        });
        let files = inherited(table, |stack, above| {
            (role(stack) == Role::File).then_some(stack).or(above)
        });
        Self {
            profile,
            roles,
            pending,
            files,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.roles.iter().all(|&role| role == Role::Other)
    }

    pub fn is_file(&self, func: FuncId) -> bool {
        self.roles[func.index()] == Role::File
    }

    /// Whether the stack is finding or compiling a file, and has yet to run it.
    pub fn is_preparing(&self, stack: StackId) -> bool {
        self.pending[stack.index()].is_some()
    }

    /// A stack doesn't say which file a loader is finding or parsing. So each such sample moves to
    /// the file that the same call is next seen to run, or if there is none, to the caller.
    pub fn moved_samples(&self, thread: &Thread) -> Vec<Sample> {
        let table = &*self.profile.stacks;
        let caller = |call: StackId| table[call].parent;
        let (mut moved, mut next) = (Vec::new(), None);
        for mut sample in thread.samples.iter().rev().copied() {
            if let Some(call) = self.pending[sample.stack.index()] {
                let outer_file = |&file: &StackId| self.files[table[file].parent?.index()];
                let innermost = next.and_then(|next: StackId| self.files[next.index()]);
                let is_its = |file: &StackId| {
                    let loader = table[*file].parent.and_then(|up| self.pending[up.index()]);
                    loader.is_some_and(|loader| caller(loader) == caller(call))
                };
                let file = std::iter::successors(innermost, outer_file)
                    .take(MOST_NESTED)
                    .find(is_its);
                sample.stack = file.or(caller(call)).unwrap_or(call);
                memory::push(&mut moved, sample);
            }
            next = Some(sample.stack);
        }
        moved.reverse();
        moved
    }

    /// The items that loaded code or ran an initializer, outside any request. A file has its own
    /// finding and parsing only if `of` has the stacks of [`Self::moved_samples`].
    pub fn boot(&self, of: &Selection) -> Vec<BootPart> {
        let table = &*self.profile.stacks;
        let func = |stack: StackId| &table[table.leaf(stack).func];
        let role = |stack: StackId| self.roles[table.leaf(stack).func.index()];
        let is_gem = |stack: StackId| {
            let place = Place::of_method(self.profile, func(stack));
            place.origin != Origin::App && place.library().is_some_and(|name| name != "bundler")
        };
        let initializers = inherited(table, |stack, above| {
            let mut callers = std::iter::successors(table[stack].parent, |&up| table[up].parent);
            let is_block = callers
                .nth(1)
                .is_some_and(|up| &*func(up).name == INITIALIZER_RUN);
            let is_file = role(stack) == Role::File && is_initializer(func(stack));
            (is_file || (is_block && table.leaf(stack).line > 0))
                .then_some(stack)
                .or(above)
        });
        let owners = inherited(table, |stack, above: Option<StackId>| {
            let is_required = || {
                table[stack]
                    .parent
                    .is_some_and(|up| role(up) == Role::Require)
            };
            match role(stack) {
                _ if initializers[stack.index()] == Some(stack) => Some(stack),
                Role::File if runs_program(func(stack)) => None,
                Role::File if above.is_none() && !is_required() => None,
                Role::File => {
                    let gem = above.filter(|&it| role(it) == Role::File && is_gem(it));
                    gem.filter(|_| is_gem(stack)).or(Some(stack))
                }
                _ => above,
            }
        });
        let unlabelled = of
            .items
            .iter()
            .filter(|item| item.labels == LabelsId::default());
        memory::collect(unlabelled.filter_map(|item| {
            Some(BootPart {
                stack: item.stack,
                owner: owners[item.stack.index()]?,
                initializer: initializers[item.stack.index()],
                seconds: item.tally.amount,
            })
        }))
    }
}

impl Role {
    fn is_loader(self) -> bool {
        matches!(self, Self::Require | Self::Load)
    }
}

/// By stack, what `step` makes of it and of its caller's value.
fn inherited(
    table: &StackTable,
    step: impl Fn(StackId, Option<StackId>) -> Option<StackId>,
) -> Vec<Option<StackId>> {
    let mut values = memory::filled(None, table.stacks.len());
    for (index, node) in table.stacks.iter().enumerate() {
        values[index] = step(
            StackId(index as u32),
            node.parent.and_then(|up| values[up.index()]),
        );
    }
    values
}

fn role_by_name(func: &Func) -> Role {
    match &*func.name {
        "<top (required)>" => Role::File,
        "Kernel#load" | "Kernel.load" => Role::Load,
        name if name.starts_with("Kernel") && name.contains("require") => Role::Require,
        name if name.ends_with("replace_require") => Role::Require,
        _ => Role::Other,
    }
}

/// Whether the function is an initializer, or the top of a file that ends before the program does.
pub(super) fn is_booting(func: &Func) -> bool {
    &*func.name == INITIALIZER_RUN
        || &*func.name == "Rails::Application#initialize!"
        || (role_by_name(func) == Role::File && !runs_program(func))
}

fn is_initializer(func: &Func) -> bool {
    func.filename().contains("config/initializers/")
}

/// Such a file is still being loaded when the program ends.
fn runs_program(func: &Func) -> bool {
    let mut parts = func.filename().rsplit('/');
    matches!(
        (parts.next(), parts.next()),
        (_, Some("bin" | "exe")) | (Some("commands.rb" | "cli.rb"), Some("rails"))
    )
}
